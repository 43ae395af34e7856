use std::collections::HashMap;

use sardonyx_graph::{self as ir, AttributeValue, GraphView, Node};
use sardonyx_render::words;

/// A graph, or the body of a function.
pub struct Body<'a> {
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
    /// The nodes, without the Constant nodes, whose tensors are in `stored`.
    pub nodes: Vec<&'a Node>,
    pub stored: Vec<(&'a str, Stored<'a>)>,
    pub origins: HashMap<&'a str, Origin<'a>>,
}

#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Dense(&'a ir::Initializer),
    Sparse(&'a ir::SparseInitializer),
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Input,
    Stored(Stored<'a>),
    Node(usize),
}

impl<'a> Body<'a> {
    pub fn new(view: GraphView<'a>) -> Self {
        let (inputs, outputs, all) = (view.required_inputs(), view.outputs(), view.nodes());
        let dense = view.initializers().iter().map(|dense| (&*dense.name, Stored::Dense(dense)));
        let sparse = view.sparse_initializers().iter().map(|each| (&*each.values.name, Stored::Sparse(each)));
        let stored: Vec<_> = dense.chain(sparse).chain(all.iter().filter_map(Self::stored_by)).collect();
        let nodes: Vec<_> = all.iter().filter(|node| Self::stored_by(node).is_none()).collect();
        let mut origins: HashMap<_, _> = inputs.iter().map(|&input| (input, Origin::Input)).collect();
        origins.extend(stored.iter().map(|&(name, stored)| (name, Origin::Stored(stored))));
        for (index, node) in nodes.iter().enumerate() {
            origins.extend(node.outputs.iter().map(|output| (&**output, Origin::Node(index))));
        }
        origins.remove("");
        Self { inputs, outputs, nodes, stored, origins }
    }

    /// The tensor of a `Constant` node, and the name that it gets.
    pub fn stored_by(node: &Node) -> Option<(&str, Stored<'_>)> {
        match (&node.outputs[..], &node.attributes[..]) {
            ([name], [ir::Attribute { value: AttributeValue::Tensor(dense), .. }]) if node.is("Constant") => {
                Some((name, Stored::Dense(dense)))
            }
            _ => None,
        }
    }

    /// The position of the node that computes a value.
    pub fn producer(&self, value: &str) -> Option<usize> {
        if let Some(&Origin::Node(index)) = self.origins.get(value) { Some(index) } else { None }
    }
}

impl Stored<'_> {
    /// Identifies a weight within its model, whatever its name and contents.
    pub fn address(self) -> usize {
        match self {
            Self::Dense(dense) => std::ptr::from_ref(dense).addr(),
            Self::Sparse(sparse) => std::ptr::from_ref(sparse).addr(),
        }
    }

    pub fn ty(self) -> String {
        match self {
            Self::Dense(dense) => words::weight_type(&dense.weight),
            Self::Sparse(sparse) => words::sparse_type(sparse),
        }
    }
}
