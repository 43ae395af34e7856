use std::collections::HashSet;

use crate::{Annotations, Node, Type, Weight};

/// A model's main graph, or the body of a node such as `If` or `Loop`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub name: String,
    /// An input that also has an initializer is optional, and the initializer is its default.
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    pub nodes: Vec<Node>,
    pub initializers: Vec<Initializer>,
    pub sparse_initializers: Vec<SparseInitializer>,
    /// What the file claims of inner values. Nothing that runs relies on it.
    pub value_infos: Vec<ValueInfo>,
    pub annotations: Annotations,
}

/// A value's name and declared type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueInfo {
    pub name: String,
    pub ty: Option<Type>,
    pub annotations: Annotations,
}

/// A stored tensor. In an attribute, its name is usually empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Initializer {
    pub name: String,
    pub weight: Weight,
    pub annotations: Annotations,
}

/// A stored tensor of which only some elements are listed. It has the name of its `values`.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseInitializer {
    pub values: Initializer,
    /// Flat positions, or one row of coordinates for each value.
    pub indices: Initializer,
    pub shape: Vec<usize>,
}

impl Initializer {
    pub fn new(name: impl Into<String>, weight: impl Into<Weight>) -> Self {
        Self { name: name.into(), weight: weight.into(), annotations: Annotations::default() }
    }
}

impl Graph {
    /// The names of the dense and sparse initializers.
    pub fn weight_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().map(|sparse| &sparse.values);
        self.initializers.iter().chain(sparse).map(|initializer| initializer.name.as_str())
    }

    /// The inputs that have no default.
    pub fn required_inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        let defaults: HashSet<&str> = self.weight_names().collect();
        self.inputs.iter().filter(move |input| !defaults.contains(input.name.as_str()))
    }

    /// The nodes of this graph and of every graph inside it, each before its own bodies.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        let mut pending: Vec<&Node> = self.nodes.iter().rev().collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            let first_new = pending.len();
            pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes));
            pending[first_new..].reverse();
            Some(node)
        })
    }
}
