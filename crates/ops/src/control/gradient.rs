//! What the gradients of If and Scan share. Each is another node of its kind, whose body runs the first one's again.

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

/// The outer values that its bodies use, and that vary.
pub fn varying_captures<'a>(cx: &Backward<'a>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    cx.node.captures().into_iter().filter(|name| cx.requires_grad(name) && seen.insert(*name)).collect()
}
