use std::collections::HashSet;
use std::fmt;

use crate::{Annotations, Graph, Initializer, SparseInitializer, Type};

/// One use of an operator. An empty name among the inputs or outputs leaves that one out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub domain: String,
    pub op_type: String,
    pub overload: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<Attribute>,
    pub annotations: Annotations,
}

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
    /// Inside a function: the value of the caller's attribute of this name.
    Reference {
        name: String,
        /// Its number in `AttributeProto.AttributeType`.
        type_code: i32,
    },
}

impl Attribute {
    pub fn new(name: impl Into<String>, value: AttributeValue) -> Self {
        Self { name: name.into(), value, annotations: Annotations::default() }
    }
}

impl AttributeValue {
    /// What it is, for a message.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Float(_) => "a float",
            Self::Int(_) => "an integer",
            Self::String(_) => "a string",
            Self::Tensor(_) => "a tensor",
            Self::SparseTensor(_) => "a sparse tensor",
            Self::Graph(_) => "a graph",
            Self::Type(_) => "a type",
            Self::Floats(_) => "a list of floats",
            Self::Ints(_) => "a list of integers",
            Self::Strings(_) => "a list of strings",
            Self::Tensors(_) => "a list of tensors",
            Self::SparseTensors(_) => "a list of sparse tensors",
            Self::Graphs(_) => "a list of graphs",
            Self::Types(_) => "a list of types",
            Self::Reference { .. } => "a reference to a function's attribute",
        }
    }
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    /// The graphs among its attributes.
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().flat_map(|attribute| match &attribute.value {
            AttributeValue::Graph(graph) => std::slice::from_ref(&**graph),
            AttributeValue::Graphs(graphs) => graphs,
            _ => &[],
        })
    }

    /// The values of the enclosing graphs that its subgraphs use, each once.
    pub fn captures(&self) -> Vec<&str> {
        let (mut captures, mut seen) = (Vec::new(), HashSet::new());
        for graph in self.subgraphs() {
            let computed = graph.nodes.iter().flat_map(|node| &node.outputs);
            let given = graph.inputs.iter().map(|input| &input.name);
            let own: HashSet<&str> =
                computed.chain(given).map(String::as_str).chain(graph.weight_names()).collect();
            let taken = graph
                .nodes
                .iter()
                .flat_map(|node| node.inputs.iter().map(String::as_str).chain(node.captures()));
            let used = taken.chain(graph.outputs.iter().map(|output| output.name.as_str()));
            captures
                .extend(used.filter(|name| !name.is_empty() && !own.contains(name) && seen.insert(*name)));
        }
        captures
    }
}

/// Identifies the node in a message: by its name, or else by its first output.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let op_type = self.op_type.escape_debug();
        match self.outputs.iter().find(|output| !output.is_empty()) {
            Some(output) if self.name.is_empty() => write!(f, "the {op_type} node that computes {output:?}"),
            _ => write!(f, "{op_type} node {:?}", self.name),
        }
    }
}
