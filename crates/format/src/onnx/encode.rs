//! Writes `ModelProto` and the messages inside it.

use sardonyx_graph::{
    Annotations, Attribute, AttributeValue, Function, Graph, Initializer, Model, Node, OpsetImport,
    SparseInitializer, ValueInfo, Weight,
};
use sardonyx_tensor::{DType, Result};

use super::packing::packed_len;
use super::schema::{self, ATTRIBUTE_FIELDS, AnnotationFields};
use super::types::write_type;
use crate::wire::Writer;

/// Smaller tensors stay in the model, where other tools' shape inference expects them.
const SMALLEST_EXTERNAL: u64 = 1 << 10;

/// Encodes a model, and lays out its data file if it has one.
#[derive(Default)]
pub(super) struct Encoder<'a> {
    /// The name of the data file.
    location: Option<&'a str>,
    /// The weights for the data file, each with its offset.
    pub external: Vec<(u64, Weight)>,
    external_len: u64,
}

impl<'a> Encoder<'a> {
    pub fn with_data_file(location: &'a str) -> Self {
        Self { location: Some(location), ..Self::default() }
    }

    pub fn model(&mut self, model: &Model) -> Result<Writer> {
        use schema::model::*;
        let mut writer = Writer::default();
        writer.int(IR_VERSION, model.ir_version);
        writer.text(PRODUCER_NAME, &model.producer_name);
        writer.text(PRODUCER_VERSION, &model.producer_version);
        writer.text(DOMAIN, &model.domain);
        if model.model_version != 0 {
            writer.int(MODEL_VERSION, model.model_version);
        }
        writer.message(GRAPH, |w| self.graph(w, &model.graph))?;
        opsets(&mut writer, OPSET_IMPORT, &model.opsets);
        each(&mut writer, FUNCTIONS, &model.functions, |w, function| self.function(w, function))?;
        annotations(&mut writer, AnnotationFields::MODEL, &model.annotations);
        Ok(writer)
    }

    fn function(&mut self, writer: &mut Writer, function: &Function) -> Result<()> {
        use schema::function::*;
        writer.text(NAME, &function.name);
        strings(writer, INPUT, &function.inputs);
        strings(writer, OUTPUT, &function.outputs);
        strings(writer, ATTRIBUTE, &function.attributes);
        each(writer, NODE, &function.nodes, |w, node| self.node(w, node))?;
        opsets(writer, OPSET_IMPORT, &function.opsets);
        writer.bytes(DOMAIN, &function.domain);
        each(writer, ATTRIBUTE_PROTO, &function.default_attributes, |w, default| self.attribute(w, default))?;
        value_infos(writer, VALUE_INFO, &function.value_infos);
        writer.text(OVERLOAD, &function.overload);
        annotations(writer, AnnotationFields::FUNCTION, &function.annotations);
        Ok(())
    }

    fn graph(&mut self, writer: &mut Writer, graph: &Graph) -> Result<()> {
        use schema::graph::*;
        each(writer, NODE, &graph.nodes, |w, node| self.node(w, node))?;
        writer.text(NAME, &graph.name);
        each(writer, INITIALIZER, &graph.initializers, |w, tensor| self.tensor(w, tensor))?;
        value_infos(writer, INPUT, &graph.inputs);
        value_infos(writer, OUTPUT, &graph.outputs);
        value_infos(writer, VALUE_INFO, &graph.value_infos);
        each(writer, SPARSE_INITIALIZER, &graph.sparse_initializers, sparse_tensor)?;
        annotations(writer, AnnotationFields::GRAPH, &graph.annotations);
        Ok(())
    }

    fn node(&mut self, writer: &mut Writer, node: &Node) -> Result<()> {
        use schema::node::*;
        strings(writer, INPUT, &node.inputs);
        strings(writer, OUTPUT, &node.outputs);
        writer.text(NAME, &node.name);
        writer.text(OP_TYPE, &node.op_type);
        each(writer, ATTRIBUTE, &node.attributes, |w, attribute| self.attribute(w, attribute))?;
        writer.text(DOMAIN, &node.domain);
        writer.text(OVERLOAD, &node.overload);
        annotations(writer, AnnotationFields::NODE, &node.annotations);
        Ok(())
    }

    fn attribute(&mut self, writer: &mut Writer, attribute: &Attribute) -> Result<()> {
        use AttributeValue as Is;
        use schema::attribute::*;
        writer.text(NAME, &attribute.name);
        let type_code = attribute.value.type_code();
        let number = match attribute.value {
            Is::Reference { .. } => REF_ATTR_NAME,
            _ => ATTRIBUTE_FIELDS[type_code as usize - 1],
        };
        match &attribute.value {
            Is::Float(value) => writer.float(number, *value),
            Is::Int(value) => writer.int(number, *value),
            Is::String(value) => writer.bytes(number, value),
            Is::Tensor(tensor) => writer.message(number, |w| self.tensor(w, tensor))?,
            Is::SparseTensor(tensor) => writer.message(number, |w| sparse_tensor(w, tensor))?,
            Is::Graph(graph) => writer.message(number, |w| self.graph(w, graph))?,
            Is::Type(ty) => writer.message(number, |w| write_type(w, ty)),
            Is::Floats(list) => list.iter().for_each(|value| writer.float(number, *value)),
            Is::Ints(list) => list.iter().for_each(|value| writer.int(number, *value)),
            Is::Strings(list) => strings(writer, number, list),
            Is::Tensors(list) => each(writer, number, list, |w, tensor| self.tensor(w, tensor))?,
            Is::SparseTensors(list) => each(writer, number, list, sparse_tensor)?,
            Is::Graphs(list) => each(writer, number, list, |w, graph| self.graph(w, graph))?,
            Is::Types(list) => list.iter().for_each(|ty| writer.message(number, |w| write_type(w, ty))),
            Is::Reference { name, .. } => {
                writer.int(TYPE, type_code.into());
                writer.bytes(number, name);
            }
        }
        if number != REF_ATTR_NAME {
            writer.int(TYPE, type_code.into());
        }
        annotations(writer, AnnotationFields::ATTRIBUTE, &attribute.annotations);
        Ok(())
    }

    pub fn tensor(&mut self, writer: &mut Writer, tensor: &Initializer) -> Result<()> {
        use schema::tensor::*;
        let weight = &tensor.weight;
        let len = packed_len(weight.dtype(), weight.len());
        weight.shape().iter().for_each(|&size| writer.int(DIMS, size as i64));
        writer.int(DATA_TYPE, weight.dtype().code().into());
        writer.text(NAME, &tensor.name);
        match self.location {
            _ if weight.dtype() == DType::String => {
                strings(writer, STRING_DATA, weight.tensor()?.as_strings()?)
            }
            Some(location) if len >= SMALLEST_EXTERNAL => {
                let offset = self.place(weight, len);
                entry(writer, EXTERNAL_DATA, "location", location);
                entry(writer, EXTERNAL_DATA, "offset", &offset.to_string());
                entry(writer, EXTERNAL_DATA, "length", &len.to_string());
                writer.int(DATA_LOCATION, 1);
            }
            _ => writer.weight(RAW_DATA, weight),
        }
        annotations(writer, AnnotationFields::TENSOR, &tensor.annotations);
        Ok(())
    }

    /// Assigns a weight its offset in the data file. A large one is page-aligned, for readers that map the file.
    fn place(&mut self, weight: &Weight, len: u64) -> u64 {
        let offset = self.external_len.next_multiple_of(if len >= 1 << 20 { 1 << 16 } else { 64 });
        self.external.push((offset, weight.clone()));
        self.external_len = offset + len;
        offset
    }
}

/// Always embedded, because the onnx package does not load external data for sparse tensors.
fn sparse_tensor(writer: &mut Writer, sparse: &SparseInitializer) -> Result<()> {
    use schema::sparse_tensor::*;
    writer.message(VALUES, |w| Encoder::default().tensor(w, &sparse.values))?;
    writer.message(INDICES, |w| Encoder::default().tensor(w, &sparse.indices))?;
    sparse.shape.iter().for_each(|&size| writer.int(DIMS, size as i64));
    Ok(())
}

fn value_infos(writer: &mut Writer, number: u64, infos: &[ValueInfo]) {
    for info in infos {
        writer.message(number, |writer| {
            writer.bytes(schema::value_info::NAME, &info.name);
            if let Some(ty) = &info.ty {
                writer.message(schema::value_info::TYPE, |writer| write_type(writer, ty));
            }
            annotations(writer, AnnotationFields::VALUE_INFO, &info.annotations);
        });
    }
}

fn opsets(writer: &mut Writer, number: u64, imports: &[OpsetImport]) {
    for import in imports {
        writer.message(number, |writer| {
            writer.bytes(schema::opset::DOMAIN, &import.domain);
            writer.int(schema::opset::VERSION, import.version);
        });
    }
}

fn annotations(writer: &mut Writer, fields: AnnotationFields, annotations: &Annotations) {
    writer.verbatim(&annotations.opaque);
    writer.text(fields.doc, &annotations.doc);
    if let Some(number) = fields.metadata {
        annotations.metadata.iter().for_each(|(key, value)| entry(writer, number, key, value));
    }
}

fn entry(writer: &mut Writer, number: u64, key: &str, value: &str) {
    writer.message(number, |writer| {
        writer.bytes(schema::entry::KEY, key);
        writer.bytes(schema::entry::VALUE, value);
    });
}

pub(super) fn strings(writer: &mut Writer, number: u64, strings: &[impl AsRef<[u8]>]) {
    strings.iter().for_each(|string| writer.bytes(number, string));
}

fn each<T>(
    writer: &mut Writer,
    number: u64,
    items: &[T],
    mut write: impl FnMut(&mut Writer, &T) -> Result<()>,
) -> Result<()> {
    items.iter().try_for_each(|item| writer.message(number, |writer| write(writer, item)))
}
