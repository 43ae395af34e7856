use sardonyx_graph::AttributeValue;
use sardonyx_tensor::{Result, Tensor, err};

use super::{Graph, Weight};
use crate::Type;

/// An attribute of a [`Node`](crate::Node), of whatever type. Strings are bytes, as they are in a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Attribute<'a> {
    Int(i64),
    Float(f32),
    String(&'a [u8]),
    Tensor(Weight<'a>),
    Graph(Graph<'a>),
    Type(Type),
    Ints(&'a [i64]),
    Floats(&'a [f32]),
    Strings(Vec<&'a [u8]>),
    Tensors(Vec<Weight<'a>>),
    Graphs(Vec<Graph<'a>>),
    /// Inside a function: whatever the call has for its attribute of this name.
    Reference(&'a str),
    /// Sparse tensors, or a list of types.
    Other,
}

impl<'a> Attribute<'a> {
    pub(super) fn new(value: &'a AttributeValue) -> Self {
        let graph = |graph| Graph::new(graph, Default::default());
        match value {
            AttributeValue::Int(value) => Self::Int(*value),
            AttributeValue::Float(value) => Self::Float(*value),
            AttributeValue::String(bytes) => Self::String(bytes),
            AttributeValue::Tensor(stored) => Self::Tensor(Weight(stored)),
            AttributeValue::Graph(inner) => Self::Graph(graph(inner)),
            AttributeValue::Type(ty) => Self::Type(Type((**ty).clone())),
            AttributeValue::Ints(values) => Self::Ints(values),
            AttributeValue::Floats(values) => Self::Floats(values),
            AttributeValue::Strings(all) => Self::Strings(all.iter().map(Vec::as_slice).collect()),
            AttributeValue::Tensors(all) => Self::Tensors(all.iter().map(Weight).collect()),
            AttributeValue::Graphs(all) => Self::Graphs(all.iter().map(graph).collect()),
            AttributeValue::Reference { name, .. } => Self::Reference(name),
            AttributeValue::SparseTensor(_) | AttributeValue::SparseTensors(_) | AttributeValue::Types(_) => {
                Self::Other
            }
        }
    }
}

/// What [`Node::attribute`](crate::Node::attribute) can give: `i64`, `f32`, `String`, `Vec<u8>` for a string
/// that is no text, [`Tensor`], or a `Vec` of any of those.
pub trait AttributeType: Sealed {}

pub trait Sealed: Sized {
    fn read(value: &AttributeValue) -> Result<Self>;
}

macro_rules! attribute_types {
    ($($type:ty, $wanted:literal: $variant:ident($value:ident) => $result:expr;)*) => {$(
        impl AttributeType for $type {}

        impl Sealed for $type {
            fn read(value: &AttributeValue) -> Result<Self> {
                match value {
                    AttributeValue::$variant($value) => $result,
                    other => Err(err!(Invalid, "it is {}, not {}", other.describe(), $wanted)),
                }
            }
        }
    )*};
}

attribute_types! {
    i64, "an integer": Int(value) => Ok(*value);
    f32, "a float": Float(value) => Ok(*value);
    String, "a string": String(bytes) => text(bytes);
    Vec<u8>, "a string": String(bytes) => Ok(bytes.clone());
    Tensor, "a tensor": Tensor(stored) => stored.weight.tensor();
    Vec<i64>, "a list of integers": Ints(values) => Ok(values.clone());
    Vec<f32>, "a list of floats": Floats(values) => Ok(values.clone());
    Vec<String>, "a list of strings": Strings(all) => all.iter().map(|bytes| text(bytes)).collect();
    Vec<Vec<u8>>, "a list of strings": Strings(all) => Ok(all.clone());
    Vec<Tensor>, "a list of tensors": Tensors(all) => all.iter().map(|stored| stored.weight.tensor()).collect();
}

fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| err!(Invalid, "it is not valid UTF-8"))
}
