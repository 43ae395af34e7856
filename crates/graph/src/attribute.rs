use sardonyx_tensor::{DType, Tensor};

use crate::{Annotations, Graph, Initializer, SparseInitializer, Type, Weight};

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub value: AttributeValue,
    pub annotations: Annotations,
}

/// Strings are bytes here, because files keep binary data in them.
#[derive(Clone, Debug, PartialEq)]
pub enum AttributeValue {
    Float(f32),
    Int(i64),
    String(Vec<u8>),
    Tensor(Box<Initializer>),
    SparseTensor(Box<SparseInitializer>),
    Graph(Box<Graph>),
    Type(Box<Type>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Strings(Vec<Vec<u8>>),
    Tensors(Vec<Initializer>),
    SparseTensors(Vec<SparseInitializer>),
    Graphs(Vec<Graph>),
    Types(Vec<Type>),
    /// Inside a function: a reference to the caller's attribute of this name (`ref_attr_name`).
    Reference {
        name: String,
        /// The attribute's type, as a number of `AttributeProto.AttributeType`.
        type_code: i32,
    },
}

impl Attribute {
    pub fn new(name: impl Into<String>, value: AttributeValue) -> Self {
        Self { name: name.into(), value, annotations: Annotations::default() }
    }
}

impl AttributeValue {
    /// The value's type, as a number of `AttributeProto.AttributeType`.
    pub fn type_code(&self) -> i32 {
        match self {
            Self::Float(_) => 1,
            Self::Int(_) => 2,
            Self::String(_) => 3,
            Self::Tensor(_) => 4,
            Self::Graph(_) => 5,
            Self::Floats(_) => 6,
            Self::Ints(_) => 7,
            Self::Strings(_) => 8,
            Self::Tensors(_) => 9,
            Self::Graphs(_) => 10,
            Self::SparseTensor(_) => 11,
            Self::SparseTensors(_) => 12,
            Self::Type(_) => 13,
            Self::Types(_) => 14,
            Self::Reference { type_code, .. } => *type_code,
        }
    }

    /// The value's type in words, for messages.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Reference { .. } => "a reference to a function's attribute",
            _ => Self::describe_type(self.type_code()),
        }
    }

    pub fn describe_type(code: i32) -> &'static str {
        match code {
            1 => "a float",
            2 => "an integer",
            3 => "a string",
            4 => "a tensor",
            5 => "a graph",
            6 => "a list of floats",
            7 => "a list of integers",
            8 => "a list of strings",
            9 => "a list of tensors",
            10 => "a list of graphs",
            11 => "a sparse tensor",
            12 => "a list of sparse tensors",
            13 => "a type",
            14 => "a list of types",
            _ => "of no known type",
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f32> {
        if let Self::Float(value) = self { Some(*value) } else { None }
    }

    pub fn as_ints(&self) -> Option<&[i64]> {
        if let Self::Ints(values) = self { Some(values) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::String(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn graphs(&self) -> &[Graph] {
        match self {
            Self::Graph(graph) => std::slice::from_ref(graph),
            Self::Graphs(graphs) => graphs,
            _ => &[],
        }
    }

    pub fn graphs_mut(&mut self) -> &mut [Graph] {
        match self {
            Self::Graph(graph) => std::slice::from_mut(graph),
            Self::Graphs(graphs) => graphs,
            _ => &mut [],
        }
    }
}

macro_rules! conversions {
    ($($type:ty: $value:ident => $result:expr;)*) => {$(
        impl From<$type> for AttributeValue {
            fn from($value: $type) -> Self {
                $result
            }
        }
    )*};
}

conversions! {
    i64: value => Self::Int(value);
    i32: value => Self::Int(value.into());
    bool: value => Self::Int(value.into());
    DType: dtype => Self::Int(dtype.code().into());
    f32: value => Self::Float(value);
    &str: text => Self::String(text.into());
    Vec<i64>: values => Self::Ints(values);
    Vec<f32>: values => Self::Floats(values);
    Weight: weight => Self::Tensor(Initializer::new("", weight).into());
    Tensor: tensor => Weight::from(tensor).into();
    Graph: graph => Self::Graph(graph.into());
}
