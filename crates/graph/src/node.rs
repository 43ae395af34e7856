use std::collections::HashSet;
use std::fmt;

use crate::{Annotations, Attribute, AttributeValue, Graph, Weight, canonical_domain};

/// One use of an operator. An empty name marks an omitted optional input or output.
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

impl Node {
    /// A node of the default domain.
    pub fn new(op_type: &str, inputs: Vec<String>, outputs: Vec<String>) -> Self {
        Self { op_type: op_type.into(), inputs, outputs, ..Self::default() }
    }

    pub fn identity(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self::new("Identity", vec![input.into()], vec![output.into()])
    }

    pub fn constant(weight: Weight, output: impl Into<String>) -> Self {
        Self::new("Constant", Vec::new(), vec![output.into()]).with_attribute("value", weight)
    }

    #[must_use]
    pub fn with_attribute(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.set_attribute(name, value);
        self
    }

    /// Whether the node is the operator `op_type` of the default domain.
    pub fn is(&self, op_type: &str) -> bool {
        self.op_type == op_type && canonical_domain(&self.domain).is_empty()
    }

    /// `None` if the input is omitted.
    pub fn input(&self, index: usize) -> Option<&str> {
        self.inputs.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn output(&self, index: usize) -> Option<&str> {
        self.outputs.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn named_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn named_outputs(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The node's explicit inputs, then its [implicit inputs](Self::captures).
    pub fn used_names(&self) -> impl Iterator<Item = &str> {
        self.named_inputs().chain(self.captures())
    }

    pub fn set_attribute(&mut self, name: &str, value: impl Into<AttributeValue>) {
        match self.attributes.iter_mut().find(|attribute| attribute.name == name) {
            Some(attribute) => attribute.value = value.into(),
            None => self.attributes.push(Attribute::new(name, value.into())),
        }
    }

    pub fn remove_attribute(&mut self, name: &str) -> Option<AttributeValue> {
        let index = self.attributes.iter().position(|attribute| attribute.name == name)?;
        Some(self.attributes.remove(index).value)
    }

    /// Whether any attribute refers to an attribute of the enclosing function (`ref_attr_name`).
    pub fn has_references(&self) -> bool {
        self.attributes.iter().any(|attribute| matches!(attribute.value, AttributeValue::Reference { .. }))
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    /// The node's graph attributes.
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().flat_map(|attribute| attribute.value.graphs())
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attributes.iter_mut().flat_map(|attribute| attribute.value.graphs_mut())
    }

    /// The node's implicit inputs: the outer-scope values that its subgraphs use, each listed once.
    pub fn captures(&self) -> Vec<&str> {
        let (mut captures, mut seen) = (Vec::new(), HashSet::new());
        for graph in self.subgraphs() {
            let own: HashSet<&str> = graph.defined_names().collect();
            let outer = graph.used_names().filter(|name| !name.is_empty() && !own.contains(name));
            captures.extend(outer.filter(|name| seen.insert(*name)));
        }
        captures
    }

    /// These nodes and those of all their subgraphs, in pre-order.
    pub fn walk(nodes: &[Node]) -> impl Iterator<Item = &Node> {
        let mut pending: Vec<&Node> = nodes.iter().rev().collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            let first_new = pending.len();
            pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes));
            pending[first_new..].reverse();
            Some(node)
        })
    }

    /// Visits these nodes and those of all their subgraphs, in post-order.
    pub fn for_each(nodes: &mut [Node], visit: &mut dyn FnMut(&mut Node)) {
        for node in nodes {
            node.subgraphs_mut().for_each(|graph| Self::for_each(&mut graph.nodes, visit));
            visit(node);
        }
    }
}

/// Identifies the node in a message: by its name, or else by its first output.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let op_type = self.op_type.escape_debug();
        match self.named_outputs().next() {
            Some(output) if self.name.is_empty() => write!(f, "the {op_type} node that computes {output:?}"),
            _ => write!(f, "{op_type} node {:?}", self.name),
        }
    }
}
