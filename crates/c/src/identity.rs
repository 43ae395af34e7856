//! Reads a model in ONNX Runtime's `.ort` format, if it is one Identity node. The `ort` crate clones a tensor by running
//! such a model. The format is FlatBuffers, and the numbers of the fields are those of its schema, `ort.fbs`.

use sardonyx::DType;
use sardonyx_graph::{Graph, Model, Node, OpsetImport, Type, ValueInfo};

/// A table, a vector or a string, by its place in the file.
#[derive(Clone, Copy)]
struct Place<'a>(&'a [u8], usize);

impl<'a> Place<'a> {
    fn bytes<const N: usize>(self, offset: usize) -> Option<[u8; N]> {
        self.0.get(self.1.checked_add(offset)?..)?.first_chunk().copied()
    }

    fn number(self) -> Option<usize> {
        self.bytes(0).map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    fn follow(self) -> Option<Self> {
        Some(Self(self.0, self.1.checked_add(self.number()?)?))
    }

    fn field(self, index: usize) -> Option<Self> {
        let back = i32::from_le_bytes(self.bytes(0)?) as isize;
        let (vtable, entry) = (Self(self.0, self.1.checked_add_signed(back.checked_neg()?)?), 4 + 2 * index);
        let short = |offset| vtable.bytes(offset).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let offset = short(entry).filter(|&offset| offset > 0 && Some(entry) < short(0))?;
        Some(Self(self.0, self.1 + offset))
    }

    fn child(self, index: usize) -> Option<Self> {
        self.field(index)?.follow()
    }

    fn items(self) -> impl Iterator<Item = Self> + use<'a> {
        (1..=self.number().unwrap_or(0)).map_while(move |at| Self(self.0, self.1 + 4 * at).follow())
    }

    fn only_item(self) -> Option<Self> {
        self.items().next().filter(|_| self.number() == Some(1))
    }

    fn text(self) -> Option<&'a str> {
        str::from_utf8(self.0.get(self.1 + 4..)?.get(..self.number()?)?).ok()
    }
}

/// The same model in the ONNX format.
pub fn to_onnx(bytes: &[u8]) -> Option<Vec<u8>> {
    const MODEL: usize = 1;
    const GRAPH: usize = 7;
    let [values, nodes, inputs, outputs] = [1, 2, 5, 6];
    let [op_type, node_inputs, node_outputs] = [5, 8, 9];
    let [name, ty, tensor_type, element_type, shape] = [0, 2, 2, 0, 1];

    let root = Place(bytes, 0).follow().filter(|_| bytes.get(4..8) == Some(b"ORTM"))?;
    let graph = root.child(MODEL)?.child(GRAPH)?;
    let node = graph
        .child(nodes)?
        .only_item()
        .filter(|node| node.child(op_type).and_then(Place::text) == Some("Identity"))?;
    let only_name = |outer: usize, inner: usize| {
        let found = graph.child(outer)?.only_item()?.text()?;
        node.child(inner)?.only_item()?.text().filter(|&own| own == found)
    };
    let (input, output) = (only_name(inputs, node_inputs)?, only_name(outputs, node_outputs)?);
    let value =
        graph.child(values)?.items().find(|value| value.child(name).and_then(Place::text) == Some(input))?;
    let tensor = value.child(ty)?.child(tensor_type).filter(|tensor| tensor.field(shape).is_none())?;
    let dtype = DType::from_code(tensor.field(element_type)?.number()? as i64)?;

    let [inputs, outputs] = [input, output].map(|name| vec![ValueInfo::new(name, Type::tensor(dtype, None))]);
    let nodes = vec![Node::new("Identity", vec![input.into()], vec![output.into()])];
    let (graph, opsets) =
        (Graph { inputs, outputs, nodes, ..Graph::default() }, vec![OpsetImport::new("", 21)]);
    sardonyx_format::model_to_bytes(&Model { ir_version: 10, opsets, graph, ..Model::default() }).ok()
}
