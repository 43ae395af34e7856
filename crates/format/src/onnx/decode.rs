//! Reads `ModelProto` and the messages of its graphs.

use sardonyx_graph::{
    Annotations, Attribute, AttributeValue, Function, Graph, Model, Node, OpsetImport, ValueInfo,
};
use sardonyx_tensor::{Result, bail};

use super::schema::{self, ATTRIBUTE_FIELDS, AnnotationFields};
use super::tensors::Decoder;
use super::types::read_type;
use crate::wire::{Field, Reader};

impl Decoder {
    pub fn model(&mut self, reader: &mut Reader) -> Result<Model> {
        use schema::model::*;
        let (mut model, mut has_graph) = (Model::default(), false);
        while let Some(field) = reader.field()? {
            match field.number {
                IR_VERSION => model.ir_version = reader.int(field)?,
                PRODUCER_NAME => model.producer_name = reader.string(field)?,
                PRODUCER_VERSION => model.producer_version = reader.string(field)?,
                DOMAIN => model.domain = reader.string(field)?,
                MODEL_VERSION => model.model_version = reader.int(field)?,
                GRAPH => {
                    model.graph = reader.message(field, |r| self.graph(r, model.graph))?;
                    has_graph = true;
                }
                OPSET_IMPORT => model.opsets.push(reader.message(field, opset)?),
                FUNCTIONS => model.functions.push(reader.message(field, |r| self.function(r))?),
                _ => annotate(reader, field, AnnotationFields::MODEL, &mut model.annotations)?,
            }
        }
        if !has_graph {
            bail!(Format, "it has no graph, so it is cut off or is not an ONNX model");
        }
        Ok(model)
    }

    fn function(&mut self, reader: &mut Reader) -> Result<Function> {
        use schema::function::*;
        let mut function = Function::default();
        while let Some(field) = reader.field()? {
            match field.number {
                NAME => function.name = reader.string(field)?,
                DOMAIN => function.domain = reader.string(field)?,
                OVERLOAD => function.overload = reader.string(field)?,
                INPUT => function.inputs.push(reader.string(field)?),
                OUTPUT => function.outputs.push(reader.string(field)?),
                ATTRIBUTE => function.attributes.push(reader.string(field)?),
                ATTRIBUTE_PROTO => {
                    function.default_attributes.push(reader.message(field, |r| self.attribute(r))?)
                }
                NODE => function.nodes.push(reader.message(field, |r| self.node(r))?),
                OPSET_IMPORT => function.opsets.push(reader.message(field, opset)?),
                VALUE_INFO => function.value_infos.push(reader.message(field, value_info)?),
                _ => annotate(reader, field, AnnotationFields::FUNCTION, &mut function.annotations)?,
            }
        }
        Ok(function)
    }

    /// Adds to `graph`, as protobuf does with a message that comes in several parts.
    fn graph(&mut self, reader: &mut Reader, mut graph: Graph) -> Result<Graph> {
        use schema::graph::*;
        while let Some(field) = reader.field()? {
            match field.number {
                NODE => graph.nodes.push(reader.message(field, |r| self.node(r))?),
                NAME => graph.name = reader.string(field)?,
                INITIALIZER => graph.initializers.push(reader.message(field, |r| self.tensor(r))?),
                SPARSE_INITIALIZER => {
                    graph.sparse_initializers.push(reader.message(field, |r| self.sparse_tensor(r))?)
                }
                INPUT => graph.inputs.push(reader.message(field, value_info)?),
                OUTPUT => graph.outputs.push(reader.message(field, value_info)?),
                VALUE_INFO => graph.value_infos.push(reader.message(field, value_info)?),
                _ => annotate(reader, field, AnnotationFields::GRAPH, &mut graph.annotations)?,
            }
        }
        Ok(graph)
    }

    fn node(&mut self, reader: &mut Reader) -> Result<Node> {
        use schema::node::*;
        let mut node = Node::default();
        while let Some(field) = reader.field()? {
            match field.number {
                INPUT => node.inputs.push(reader.string(field)?),
                OUTPUT => node.outputs.push(reader.string(field)?),
                NAME => node.name = reader.string(field)?,
                OP_TYPE => node.op_type = reader.string(field)?,
                DOMAIN => node.domain = reader.string(field)?,
                OVERLOAD => node.overload = reader.string(field)?,
                ATTRIBUTE => node.attributes.push(reader.message(field, |r| self.attribute(r))?),
                _ => annotate(reader, field, AnnotationFields::NODE, &mut node.annotations)?,
            }
        }
        // A vector's first growth leaves room for four, which adds up over thousands of nodes.
        node.outputs.shrink_to_fit();
        node.attributes.shrink_to_fit();
        Ok(node)
    }

    fn attribute(&mut self, reader: &mut Reader) -> Result<Attribute> {
        use schema::attribute::*;
        let (mut name, mut reference, mut annotations) = <(String, String, Annotations)>::default();
        let mut type_code = 0;
        let mut found: Option<(u64, AttributeValue)> = None;
        while let Some(field) = reader.field()? {
            match (field.number, &mut found) {
                (number, Some((open, list))) if number == *open && is_list(number) => {
                    self.extend(reader, field, list)?
                }
                (NAME, _) => name = reader.string(field)?,
                (TYPE, _) => type_code = reader.int(field)?,
                (REF_ATTR_NAME, _) => reference = reader.string(field)?,
                (number, _) if ATTRIBUTE_FIELDS.contains(&number) => {
                    let value = self.attribute_value(reader, field)?;
                    // Some writers spell out the defaults of the fields that they do not use.
                    match &found {
                        Some(_) if is_default(number, &value) => {}
                        Some((other, old)) if *other != number && !is_default(*other, old) => {
                            bail!(
                                Format,
                                "attribute {name:?} holds {} and {}",
                                old.describe(),
                                value.describe()
                            )
                        }
                        _ => found = Some((number, value)),
                    }
                }
                _ => annotate(reader, field, AnnotationFields::ATTRIBUTE, &mut annotations)?,
            }
        }
        let value = match reference.as_str() {
            "" => settle(type_code, found).map_err(|error| error.at(format_args!("attribute {name:?}")))?,
            _ => AttributeValue::Reference { name: reference, type_code: type_code as i32 },
        };
        Ok(Attribute { name, value, annotations })
    }

    /// A single value, or the start of a list.
    fn attribute_value(&mut self, reader: &mut Reader, field: Field) -> Result<AttributeValue> {
        use schema::attribute::*;
        Ok(match field.number {
            F => AttributeValue::Float(reader.float(field)?),
            I => AttributeValue::Int(reader.int(field)?),
            S => AttributeValue::String(reader.bytes(field)?),
            T => AttributeValue::Tensor(reader.message(field, |r| self.tensor(r))?.into()),
            G => AttributeValue::Graph(reader.message(field, |r| self.graph(r, Graph::default()))?.into()),
            TP => AttributeValue::Type(reader.message(field, read_type)?.into()),
            SPARSE_TENSOR => {
                AttributeValue::SparseTensor(reader.message(field, |r| self.sparse_tensor(r))?.into())
            }
            number => {
                let mut list = default_value(number).unwrap_or(AttributeValue::Ints(Vec::new()));
                self.extend(reader, field, &mut list)?;
                list
            }
        })
    }

    #[inline]
    fn extend(&mut self, reader: &mut Reader, field: Field, list: &mut AttributeValue) -> Result<()> {
        match list {
            AttributeValue::Floats(list) => reader.floats(field, list)?,
            AttributeValue::Ints(list) => reader.ints(field, list)?,
            AttributeValue::Strings(list) => list.push(reader.bytes(field)?),
            AttributeValue::Tensors(list) => list.push(reader.message(field, |r| self.tensor(r))?),
            AttributeValue::SparseTensors(list) => {
                list.push(reader.message(field, |r| self.sparse_tensor(r))?)
            }
            AttributeValue::Graphs(list) => {
                list.push(reader.message(field, |r| self.graph(r, Graph::default()))?)
            }
            AttributeValue::Types(list) => list.push(reader.message(field, read_type)?),
            _ => _ = reader.skip(field)?,
        }
        Ok(())
    }
}

/// Reconciles an attribute's declared type, which the oldest files lack, with the value that it holds.
fn settle(type_code: i64, found: Option<(u64, AttributeValue)>) -> Result<AttributeValue> {
    if type_code == 0 {
        return Ok(found.map_or(AttributeValue::Ints(Vec::new()), |(_, value)| value));
    }
    let Some(&declared) = usize::try_from(type_code).ok().and_then(|code| ATTRIBUTE_FIELDS.get(code - 1))
    else {
        bail!(Unsupported, "its type number {type_code} is unknown");
    };
    match (found, default_value(declared)) {
        (Some((number, value)), _) if number == declared => Ok(value),
        (Some((number, value)), _) if !is_default(number, &value) => {
            bail!(Format, "it holds {}, which is not its declared type", value.describe())
        }
        (_, Some(default)) => Ok(default),
        (_, None) => bail!(Format, "it has no value"),
    }
}

/// The default for an attribute whose value field is absent.
fn default_value(number: u64) -> Option<AttributeValue> {
    use schema::attribute::*;
    Some(match number {
        F => AttributeValue::Float(0.0),
        I => AttributeValue::Int(0),
        S => AttributeValue::String(Vec::new()),
        FLOATS => AttributeValue::Floats(Vec::new()),
        INTS => AttributeValue::Ints(Vec::new()),
        STRINGS => AttributeValue::Strings(Vec::new()),
        TENSORS => AttributeValue::Tensors(Vec::new()),
        SPARSE_TENSORS => AttributeValue::SparseTensors(Vec::new()),
        GRAPHS => AttributeValue::Graphs(Vec::new()),
        TYPE_PROTOS => AttributeValue::Types(Vec::new()),
        _ => return None,
    })
}

fn is_default(number: u64, value: &AttributeValue) -> bool {
    default_value(number).as_ref() == Some(value)
}

#[inline]
fn is_list(number: u64) -> bool {
    use schema::attribute::*;
    matches!(number, FLOATS | INTS | STRINGS | TENSORS | SPARSE_TENSORS | GRAPHS | TYPE_PROTOS)
}

fn value_info(reader: &mut Reader) -> Result<ValueInfo> {
    let mut info = ValueInfo::default();
    while let Some(field) = reader.field()? {
        match field.number {
            schema::value_info::NAME => info.name = reader.string(field)?,
            schema::value_info::TYPE => info.ty = Some(reader.message(field, read_type)?),
            _ => annotate(reader, field, AnnotationFields::VALUE_INFO, &mut info.annotations)?,
        }
    }
    Ok(info)
}

fn opset(reader: &mut Reader) -> Result<OpsetImport> {
    let mut import = OpsetImport::new("", 0);
    while let Some(field) = reader.field()? {
        match field.number {
            schema::opset::DOMAIN => import.domain = reader.string(field)?,
            schema::opset::VERSION => import.version = reader.int(field)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(import)
}

pub(super) fn entry(reader: &mut Reader) -> Result<(String, String)> {
    let (mut key, mut value) = Default::default();
    while let Some(field) = reader.field()? {
        match field.number {
            schema::entry::KEY => key = reader.string(field)?,
            schema::entry::VALUE => value = reader.string(field)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok((key, value))
}

/// Reads a field that does not affect what a model computes. An unknown field, or text that is not UTF-8, is kept as
/// raw bytes.
pub(super) fn annotate(
    reader: &mut Reader,
    field: Field,
    fields: AnnotationFields,
    annotations: &mut Annotations,
) -> Result<()> {
    if field.number == fields.doc
        && let Ok(doc) = reader.string(field)
    {
        annotations.doc = doc;
    } else if Some(field.number) == fields.metadata
        && let Ok(entry) = reader.message(field, entry)
    {
        annotations.metadata.push(entry);
    } else {
        reader.keep(field, &mut annotations.opaque)?;
    }
    Ok(())
}
