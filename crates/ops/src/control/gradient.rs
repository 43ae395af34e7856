//! Helpers for If's and Scan's gradients. Each is another If or Scan, whose subgraph recomputes the forward one.

use crate::prelude::*;

pub fn body<'a>(node: &'a Node, name: &str) -> Result<&'a Graph> {
    let graph = node.attribute(name).and_then(|value| value.graphs().first());
    let graph = graph.ok_or_else(|| err!(Invalid, "it lacks the attribute {name:?}"))?;
    let draws = |node: &&Node| {
        Properties::IS_RANDOM.hold_for(node) && (!node.is("Dropout") || node.input(2).is_some())
    };
    match graph.all_nodes().find(draws) {
        Some(random) => bail!(Unsupported, "{random} inside it would draw other numbers for the gradient"),
        None => Ok(graph),
    }
}

/// The implicit inputs of the node's subgraphs that require a gradient.
pub fn captures_requiring_grad<'a>(cx: &Backward<'a>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    cx.node.captures().into_iter().filter(|name| cx.requires_grad(name) && seen.insert(*name)).collect()
}
