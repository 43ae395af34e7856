//! A graph's values, with their producers and consumers.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use sardonyx_graph::{self as ir, GraphView, UseDef};

use super::{Node, Weight};
use crate::Port;

/// A model's main graph, a subgraph such as the body of a `Loop`, or the body of a function.
#[derive(Clone)]
pub struct Graph<'a> {
    view: GraphView<'a>,
    table: Arc<OnceLock<ValueTable>>,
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

pub(super) struct ValueTable {
    values: Vec<Entry>,
    by_name: HashMap<String, usize>,
}

struct Entry {
    port: Port,
    kind: ValueKind,
    is_output: bool,
    producer: Option<usize>,
    consumers: Vec<usize>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(graph: &'a ir::Graph, table: Arc<OnceLock<ValueTable>>) -> Self {
        Self { view: GraphView::Graph(graph), table }
    }

    #[doc(hidden)]
    pub fn of_function(function: &'a ir::Function) -> Self {
        Self { view: GraphView::Function(function), table: Arc::default() }
    }

    /// Its name. That of a function is the [`op_type`](Node::op_type) of its calls.
    pub fn name(&self) -> &'a str {
        self.view.name()
    }

    /// The [`domain`](Node::domain) of its calls, if it is a function.
    pub fn domain(&self) -> Option<&'a str> {
        let GraphView::Function(function) = self.view else { return None };
        Some(ir::canonical_domain(&function.domain))
    }

    /// The names of its inputs, those with a default included.
    pub fn inputs(&self) -> Vec<&'a str> {
        self.view.inputs()
    }

    /// The names of its outputs.
    pub fn outputs(&self) -> Vec<&'a str> {
        self.view.outputs()
    }

    /// Its own nodes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'a>> + use<'a> {
        self.view.nodes().iter().map(Node)
    }

    /// The node at this position among [`nodes`](Self::nodes).
    pub fn node(&self, position: usize) -> Option<Node<'a>> {
        self.view.nodes().get(position).map(Node)
    }

    /// Its dense weights.
    pub fn weights(&self) -> impl ExactSizeIterator<Item = Weight<'a>> + use<'a> {
        self.view.initializers().iter().map(Weight)
    }

    /// Its inputs, its weights, what its nodes compute, and what it uses from outside, in that order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = ValueInfo<'a>> + use<'a> {
        let graph = self.clone();
        (0..self.table().values.len()).map(move |position| ValueInfo { graph: graph.clone(), position })
    }

    /// The value of this name.
    pub fn value(&self, name: &str) -> Option<ValueInfo<'a>> {
        self.table().by_name.get(name).map(|&position| ValueInfo { graph: self.clone(), position })
    }

    fn table(&self) -> &ValueTable {
        self.table.get_or_init(|| ValueTable::of(self.view))
    }
}

impl ValueTable {
    fn of(view: GraphView) -> Self {
        // If a value has two types, the later one counts.
        let declared = view.declarations().filter_map(|value| Some((value.name.as_str(), value.ty.clone()?)));
        let stored = view.initializers().iter().map(|stored| (stored.name.as_str(), stored.weight.ty()));
        let types: HashMap<_, _> = declared.chain(stored).collect();

        let (nodes, outputs) = (view.nodes(), view.outputs());
        let defined = [
            (view.inputs(), ValueKind::Input),
            (view.weight_names(), ValueKind::Weight),
            (nodes.iter().flat_map(ir::Node::named_outputs).collect(), ValueKind::Computed),
        ];
        let defined = defined.iter().flat_map(|(names, kind)| names.iter().map(|&name| (name, *kind)));
        let kinds: HashMap<_, _> = defined.clone().collect();
        let used = nodes.iter().flat_map(ir::Node::used_names).chain(outputs.clone());
        let names = defined.map(|(name, _)| name).chain(used).unique().collect_vec();

        let (index, outputs) = (UseDef::new(nodes), HashSet::<&str>::from_iter(outputs));
        let entry = |&name: &&str| Entry {
            port: Port::new(name, types.get(name)),
            kind: kinds.get(name).copied().unwrap_or(ValueKind::Outer),
            is_output: outputs.contains(name),
            producer: index.producer(name),
            consumers: index.consumers(name).to_vec(),
        };
        Self {
            values: names.iter().map(entry).collect(),
            by_name: names.into_iter().map(String::from).zip(0..).collect(),
        }
    }
}

impl<'a> ValueInfo<'a> {
    fn entry(&self) -> &Entry {
        &self.graph.table().values[self.position]
    }

    /// Its name and type.
    pub fn port(&self) -> &Port {
        &self.entry().port
    }

    /// The name by which nodes use it.
    pub fn name(&self) -> &str {
        self.port().name()
    }

    /// Whether the value is an input, a weight or a node's output.
    pub fn kind(&self) -> ValueKind {
        self.entry().kind
    }

    /// Whether its graph gives it as an output.
    pub fn is_output(&self) -> bool {
        self.entry().is_output
    }

    /// The node that computes it.
    pub fn producer(&self) -> Option<Node<'a>> {
        self.graph.node(self.entry().producer?)
    }

    /// The nodes that take it, or in whose subgraphs it is used. Each comes once.
    pub fn consumers(&self) -> Vec<Node<'a>> {
        self.entry().consumers.iter().filter_map(|&position| self.graph.node(position)).collect()
    }

    /// The positions of the producer and the consumers in their graph.
    #[doc(hidden)]
    pub fn positions(&self) -> (Option<usize>, &[usize]) {
        (self.entry().producer, &self.entry().consumers)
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
