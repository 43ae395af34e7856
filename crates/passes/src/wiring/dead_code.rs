//! Dead-code elimination, and removal of Identity nodes before graph outputs.

use super::{Renaming, rename};
use crate::prelude::*;

/// Removes the nodes and initializers that neither the outputs nor `kept` values need. The graph must be sorted.
pub fn eliminate_dead_code(graph: &mut Graph, kept: impl Fn(&str) -> bool) {
    let ports = graph.inputs.iter().chain(&graph.outputs);
    let mut needed: HashSet<String> = ports.map(|port| port.name.clone()).collect();
    let mut nodes = std::mem::take(&mut graph.nodes);
    while let Some(node) = nodes.pop() {
        // A node without outputs is kept for its side effect.
        if node.named_outputs().next().is_none()
            || node.named_outputs().any(|name| needed.contains(name) || kept(name))
        {
            needed.extend(node.used_names().map(String::from));
            graph.nodes.push(node);
        }
    }
    graph.nodes.reverse();
    graph.retain_weights(|name| needed.contains(name) || kept(name));

    let mut infos = std::mem::take(&mut graph.value_infos);
    let defined: HashSet<&str> = graph.defined_names().collect();
    infos.retain(|info| defined.contains(info.name.as_str()));
    graph.value_infos = infos;
}

/// Removes each Identity before a graph output by renaming its input, if `may_go` allows that name to be lost.
pub fn elide_identities(graph: &mut Graph, may_go: impl Fn(&str) -> bool) {
    let outputs: HashSet<&str> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let computed: HashSet<&str> = graph.nodes.iter().flat_map(Node::named_outputs).collect();
    let mut renaming = Renaming::new();
    let mut elides = |node: &Node| match (&node.inputs[..], &node.outputs[..]) {
        ([from], [to]) if node.is("Identity") && outputs.contains(to.as_str()) => {
            let is_inner = computed.contains(from.as_str()) && !outputs.contains(from.as_str());
            let is_free = is_inner && may_go(from) && !renaming.contains_key(from);
            is_free && renaming.insert(from.clone(), to.clone()).is_none()
        }
        _ => false,
    };
    let mut elided = graph.nodes.iter().map(&mut elides).collect::<Vec<_>>().into_iter();
    graph.nodes.retain(|_| elided.next() == Some(false));
    graph.value_infos.retain(|info| !renaming.contains_key(&info.name));
    rename(graph, &renaming);
}
