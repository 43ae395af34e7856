use super::{Renaming, rename};
use crate::prelude::*;

/// The naming authority: tracks the names in use, and generates unique ones.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// Each name in use, with the last numeric suffix that was tried for it.
    taken: HashMap<String, usize>,
}

impl Names {
    /// The value names of a graph and its subgraphs.
    pub fn of(graph: &Graph) -> Self {
        let declared = graph.all_graphs().flat_map(|graph| {
            graph.defined_names().chain(graph.declarations().map(|value| value.name.as_str()))
        });
        declared.chain(graph.all_nodes().flat_map(|node| &node.inputs).map(String::as_str)).collect()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.taken.contains_key(name)
    }

    /// Reserves a name, and returns whether it was free.
    pub fn take(&mut self, name: &str) -> bool {
        !self.contains(name) && self.taken.insert(name.into(), 0).is_none()
    }

    /// Reserves `wanted` if it is free, and otherwise `wanted` with a numeric suffix.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.take(&name) {
            let number = self.taken.entry(wanted.into()).or_default();
            *number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self { taken: names.into_iter().map(|name| (name.into(), 0)).collect() }
    }
}

/// Why a caller may not have a name.
pub fn why_unavailable(name: &str) -> &'static str {
    if name.is_empty() { "that name is empty" } else { "that name is taken" }
}

/// Adds a numeric suffix to duplicate node names, which ONNX Runtime refuses.
pub fn uniquify_node_names(nodes: &mut [Node]) {
    let mut all: Names = nodes.iter().map(|node| node.name.as_str()).collect();
    let mut seen = Names::default();
    for node in nodes.iter_mut().filter(|node| !node.name.is_empty()) {
        if !seen.take(&node.name) {
            node.name = all.fresh(&node.name);
        }
    }
}

/// Renames values of subgraphs so that every value name is unique across all scopes.
pub fn uniquify_value_names(graph: &mut Graph) {
    fn visit(graph: &mut Graph, seen: &mut Names, all: &mut Names) {
        let own: Vec<&str> = graph.defined_names().collect();
        let clashes = own.iter().filter(|name| seen.contains(name));
        let renaming: Renaming = clashes.map(|&name| (name.into(), all.fresh(name))).collect();
        own.iter().for_each(|name| _ = seen.take(name));
        rename(graph, &renaming);
        graph.nodes.iter_mut().flat_map(Node::subgraphs_mut).for_each(|inner| visit(inner, seen, all));
    }
    if graph.nodes.iter().any(|node| node.subgraphs().next().is_some()) {
        let mut all = Names::of(graph);
        visit(graph, &mut Names::default(), &mut all);
    }
}
