//! A graph's values, with their producers and consumers.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use sardonyx_graph as ir;
use sardonyx_ir::Fact;

use super::{Node, Weight};
use crate::Port;

/// A model's main graph, a subgraph such as the body of a `Loop`, or the body of a function.
#[derive(Clone)]
pub struct Graph<'a> {
    body: Body<'a>,
    wiring: Arc<OnceLock<Wiring>>,
}

#[derive(Clone, Copy)]
enum Body<'a> {
    Graph(&'a ir::Graph),
    Function(&'a ir::Function),
}

/// A value of a [`Graph`]: what it is, and which nodes give and take it.
#[derive(Clone)]
pub struct ValueInfo<'a> {
    graph: Graph<'a>,
    position: usize,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueKind {
    /// It must be given.
    Input,
    /// It is stored in the model, perhaps as the default of an input.
    Weight,
    /// A node gives it.
    Computed,
    /// The graph uses it without defining it, as a subgraph does the values around it.
    Outer,
}

#[derive(Default)]
pub(super) struct Wiring {
    values: Vec<Wire>,
    by_name: HashMap<String, usize>,
}

struct Wire {
    port: Port,
    kind: ValueKind,
    is_output: bool,
    producer: Option<usize>,
    consumers: Vec<usize>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(graph: &'a ir::Graph, wiring: Arc<OnceLock<Wiring>>) -> Self {
        Self { body: Body::Graph(graph), wiring }
    }

    #[doc(hidden)]
    pub fn of_function(function: &'a ir::Function) -> Self {
        Self { body: Body::Function(function), wiring: Arc::default() }
    }

    /// Its name. That of a function is the [`op_type`](Node::op_type) of its calls.
    pub fn name(&self) -> &'a str {
        match self.body {
            Body::Graph(graph) => &graph.name,
            Body::Function(function) => &function.name,
        }
    }

    /// The [`domain`](Node::domain) of its calls, if it is a function.
    pub fn domain(&self) -> Option<&'a str> {
        if let Body::Function(function) = self.body {
            Some(ir::canonical_domain(&function.domain))
        } else {
            None
        }
    }

    /// The names of its inputs, those with a default included.
    pub fn inputs(&self) -> Vec<&'a str> {
        match self.body {
            Body::Graph(graph) => graph.inputs.iter().map(|input| input.name.as_str()).collect(),
            Body::Function(function) => function.inputs.iter().map(String::as_str).collect(),
        }
    }

    /// The names of its outputs.
    pub fn outputs(&self) -> Vec<&'a str> {
        match self.body {
            Body::Graph(graph) => graph.outputs.iter().map(|output| output.name.as_str()).collect(),
            Body::Function(function) => function.outputs.iter().map(String::as_str).collect(),
        }
    }

    /// Its own nodes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'a>> + use<'a> {
        self.all_nodes().iter().map(Node)
    }

    /// The node at this position among [`nodes`](Self::nodes).
    pub fn node(&self, position: usize) -> Option<Node<'a>> {
        self.all_nodes().get(position).map(Node)
    }

    /// Its dense weights.
    pub fn weights(&self) -> impl ExactSizeIterator<Item = Weight<'a>> + use<'a> {
        let stored = if let Body::Graph(graph) = self.body { &graph.initializers[..] } else { &[] };
        stored.iter().map(Weight)
    }

    /// Its inputs, its weights, what its nodes compute, and what it uses from outside, in that order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = ValueInfo<'a>> + use<'a> {
        let graph = self.clone();
        (0..self.wiring().values.len()).map(move |position| ValueInfo { graph: graph.clone(), position })
    }

    /// The value of this name.
    pub fn value(&self, name: &str) -> Option<ValueInfo<'a>> {
        self.wiring().by_name.get(name).map(|&position| ValueInfo { graph: self.clone(), position })
    }

    fn all_nodes(&self) -> &'a [ir::Node] {
        match self.body {
            Body::Graph(graph) => &graph.nodes,
            Body::Function(function) => &function.nodes,
        }
    }

    /// The known type of each value. If a value has two, the later one counts.
    fn types(&self) -> HashMap<&'a str, ir::Type> {
        let declared = |value: &'a ir::ValueInfo| Some((value.name.as_str(), value.ty.clone()?));
        let stored =
            self.weights().map(|weight| (weight.name(), Fact::constant(weight.0.weight.clone()).to_type()));
        match self.body {
            Body::Graph(graph) => graph
                .value_infos
                .iter()
                .chain(&graph.outputs)
                .chain(&graph.inputs)
                .filter_map(declared)
                .chain(stored)
                .collect(),
            Body::Function(function) => function.value_infos.iter().filter_map(declared).collect(),
        }
    }

    fn wiring(&self) -> &Wiring {
        self.wiring.get_or_init(|| {
            let (mut wiring, types) = (Wiring::default(), self.types());
            let weights =
                if let Body::Graph(graph) = self.body { graph.weight_names().collect() } else { Vec::new() };
            for (names, kind) in [(self.inputs(), ValueKind::Input), (weights, ValueKind::Weight)] {
                names.into_iter().for_each(|name| wiring.wire(name, &types).kind = kind);
            }
            for (position, node) in self.all_nodes().iter().enumerate() {
                for name in node.named_outputs() {
                    let wire = wiring.wire(name, &types);
                    (wire.kind, wire.producer) = (ValueKind::Computed, Some(position));
                }
            }
            for (position, node) in self.all_nodes().iter().enumerate() {
                for name in node.used_names() {
                    let consumers = &mut wiring.wire(name, &types).consumers;
                    consumers.extend((consumers.last() != Some(&position)).then_some(position));
                }
            }
            self.outputs().into_iter().for_each(|name| wiring.wire(name, &types).is_output = true);
            wiring
        })
    }
}

impl Wiring {
    fn wire(&mut self, name: &str, types: &HashMap<&str, ir::Type>) -> &mut Wire {
        let position = *self.by_name.entry(name.into()).or_insert_with(|| {
            let port = Port::new(name, types.get(name));
            self.values.push(Wire {
                port,
                kind: ValueKind::Outer,
                is_output: false,
                producer: None,
                consumers: Vec::new(),
            });
            self.values.len() - 1
        });
        &mut self.values[position]
    }
}

impl<'a> ValueInfo<'a> {
    fn wire(&self) -> &Wire {
        &self.graph.wiring().values[self.position]
    }

    /// Its name and type.
    pub fn port(&self) -> &Port {
        &self.wire().port
    }

    /// The name by which nodes use it.
    pub fn name(&self) -> &str {
        self.port().name()
    }

    /// Whether the value is an input, a weight or a node's output.
    pub fn kind(&self) -> ValueKind {
        self.wire().kind
    }

    /// Whether its graph gives it as an output.
    pub fn is_output(&self) -> bool {
        self.wire().is_output
    }

    /// The node that computes it.
    pub fn producer(&self) -> Option<Node<'a>> {
        self.graph.node(self.wire().producer?)
    }

    /// The nodes that take it, or in whose subgraphs it is used. Each comes once.
    pub fn consumers(&self) -> Vec<Node<'a>> {
        self.wire().consumers.iter().filter_map(|&position| self.graph.node(position)).collect()
    }

    /// The positions of the producer and the consumers in their graph.
    #[doc(hidden)]
    pub fn positions(&self) -> (Option<usize>, &[usize]) {
        (self.wire().producer, &self.wire().consumers)
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl fmt::Debug for ValueInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind(), self.port())
    }
}
