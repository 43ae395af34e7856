//! A read-only view of either a graph or a function body.

use crate::{Function, Graph, Initializer, Node, SparseInitializer, ValueInfo};

/// A function has no initializers, and its inputs and outputs are untyped.
#[derive(Clone, Copy)]
pub enum GraphView<'a> {
    Graph(&'a Graph),
    Function(&'a Function),
}

fn names<'a>(ports: impl IntoIterator<Item = &'a ValueInfo>) -> Vec<&'a str> {
    ports.into_iter().map(|port| port.name.as_str()).collect()
}

impl<'a> GraphView<'a> {
    fn graph(self) -> Option<&'a Graph> {
        if let Self::Graph(graph) = self { Some(graph) } else { None }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Graph(Graph { name, .. }) | Self::Function(Function { name, .. }) => name,
        }
    }

    pub fn nodes(self) -> &'a [Node] {
        match self {
            Self::Graph(Graph { nodes, .. }) | Self::Function(Function { nodes, .. }) => nodes,
        }
    }

    /// All inputs, including those with a default.
    pub fn inputs(self) -> Vec<&'a str> {
        match self {
            Self::Graph(graph) => names(&graph.inputs),
            Self::Function(function) => function.inputs.iter().map(String::as_str).collect(),
        }
    }

    /// The inputs that have no default.
    pub fn required_inputs(self) -> Vec<&'a str> {
        self.graph().map_or_else(|| self.inputs(), |graph| names(graph.required_inputs()))
    }

    pub fn outputs(self) -> Vec<&'a str> {
        match self {
            Self::Graph(graph) => names(&graph.outputs),
            Self::Function(function) => function.outputs.iter().map(String::as_str).collect(),
        }
    }

    pub fn initializers(self) -> &'a [Initializer] {
        self.graph().map_or(&[], |graph| &graph.initializers)
    }

    pub fn weight_names(self) -> Vec<&'a str> {
        self.graph().into_iter().flat_map(Graph::weight_names).collect()
    }

    pub fn sparse_initializers(self) -> &'a [SparseInitializer] {
        self.graph().map_or(&[], |graph| &graph.sparse_initializers)
    }

    /// The `value_info` entries, then the outputs, then the inputs.
    pub fn declarations(self) -> impl Iterator<Item = &'a ValueInfo> {
        let (Self::Graph(Graph { value_infos, .. }) | Self::Function(Function { value_infos, .. })) = self;
        let ports = self.graph().into_iter().flat_map(|graph| graph.outputs.iter().chain(&graph.inputs));
        value_infos.iter().chain(ports)
    }
}
