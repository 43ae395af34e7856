use std::collections::HashSet;

use crate::{Annotations, Axis, Node, Type, Weight};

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
    /// The declared types of intermediate values (`value_info`). Execution never relies on them.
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

/// A stored sparse tensor, which is named after its `values`.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseInitializer {
    pub values: Initializer,
    /// Flat positions, or one row of coordinates for each value.
    pub indices: Initializer,
    pub shape: Vec<usize>,
}

impl ValueInfo {
    pub fn new(name: impl Into<String>, ty: impl Into<Option<Type>>) -> Self {
        Self { name: name.into(), ty: ty.into(), annotations: Annotations::default() }
    }

    /// The declared axes. There are none unless it is a tensor of known rank.
    pub fn axes(&self) -> &[Axis] {
        self.ty.as_ref().and_then(Type::shape).unwrap_or_default()
    }
}

impl Initializer {
    pub fn new(name: impl Into<String>, weight: impl Into<Weight>) -> Self {
        Self { name: name.into(), weight: weight.into(), annotations: Annotations::default() }
    }
}

impl Graph {
    /// The dense initializers, and the values of the sparse ones.
    pub fn weights(&self) -> impl Iterator<Item = &Initializer> {
        self.initializers.iter().chain(self.sparse_initializers.iter().map(|sparse| &sparse.values))
    }

    pub fn weight_names(&self) -> impl Iterator<Item = &str> {
        self.weights().map(|weight| weight.name.as_str())
    }

    pub fn retain_weights(&mut self, stays: impl Fn(&str) -> bool) {
        self.initializers.retain(|weight| stays(&weight.name));
        self.sparse_initializers.retain(|sparse| stays(&sparse.values.name));
    }

    /// The inputs that have no default.
    pub fn required_inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        let defaults: HashSet<&str> = self.weight_names().collect();
        self.inputs.iter().filter(move |input| !defaults.contains(input.name.as_str()))
    }

    /// The names of the inputs, initializers and node outputs. An input with an initializer appears twice.
    pub fn defined_names(&self) -> impl Iterator<Item = &str> {
        let inputs = self.inputs.iter().map(|input| input.name.as_str());
        inputs.chain(self.weight_names()).chain(self.nodes.iter().flat_map(Node::named_outputs))
    }

    /// The names that the nodes use, and then those of the outputs.
    pub fn used_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().flat_map(Node::used_names).chain(self.outputs.iter().map(|port| port.name.as_str()))
    }

    /// The graph's inputs, outputs and `value_info` entries.
    pub fn declarations(&self) -> impl Iterator<Item = &ValueInfo> {
        self.inputs.iter().chain(&self.outputs).chain(&self.value_infos)
    }

    pub fn declarations_mut(&mut self) -> impl Iterator<Item = &mut ValueInfo> {
        self.inputs.iter_mut().chain(&mut self.outputs).chain(&mut self.value_infos)
    }

    /// The nodes of this graph and of all its subgraphs, in pre-order.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        Node::walk(&self.nodes)
    }

    /// This graph and all its subgraphs, in pre-order.
    pub fn all_graphs(&self) -> impl Iterator<Item = &Graph> {
        std::iter::once(self).chain(self.all_nodes().flat_map(Node::subgraphs))
    }
}
