//! Constant folding on a file's graph, where the result takes no more bytes than what it replaces.

use std::collections::BTreeSet;

use crate::prelude::*;

/// Results up to this many bytes, such as a short shape, are always folded: a node takes as much space.
const ALWAYS_STORED: usize = 64;

/// Folds a node into initializers, and returns whether it did.
pub(super) fn try_fold(rewriter: &mut GraphRewriter, node: &Node) -> bool {
    if must_stay(node) {
        return false;
    }
    let used = node.named_outputs().filter(|name| rewriter.uses(name) != Some(0));
    let weights = used.map(|name| Some(Initializer::new(name, rewriter.fact(name)?.weight()?.clone())));
    let Some(weights) = weights.collect::<Option<Vec<_>>>().filter(|weights| !weights.is_empty()) else {
        return false;
    };
    let needed: usize =
        weights.iter().map(|stored| stored_bytes(&stored.weight)).fold(0, usize::saturating_add);
    if !node.is("Constant") && needed > bytes_freed(rewriter, node) {
        return false;
    }
    // Not every runtime accepts an initializer as a graph output.
    if weights.iter().any(|stored| rewriter.is_output(&stored.name)) {
        let [stored] = &weights[..] else { return false };
        let schema = rewriter.opset("").and_then(|opset| sardonyx_ops::schema::find("", "Constant", opset));
        let fits = schema
            .and_then(|schema| schema.output(0))
            .is_some_and(|output| output.allows(stored.weight.dtype()));
        if node.is("Constant") || !fits {
            return false;
        }
        rewriter.push(Node::constant(stored.weight.clone(), &stored.name));
        return true;
    }
    weights.into_iter().for_each(|stored| rewriter.store(stored));
    true
}

/// Runtimes look for DequantizeLinear in order to compute in integers.
fn must_stay(node: &Node) -> bool {
    node.op_type == "DequantizeLinear" || node.attribute("sparse_value").is_some()
}

/// Folds each connected group of constant nodes, if its results take no more bytes than the initializers it frees.
///
/// The nodes may not qualify one by one: folding either of two slices of a weight does not free the weight.
pub(super) fn fold_groups(rewriter: &GraphRewriter, graph: &mut Graph) {
    let weight = |name: &str| rewriter.fact(name)?.weight();
    let outputs: HashSet<&str> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let folds = |node: &Node| {
        !must_stay(node)
            && node.outputs.len() == 1
            && node.named_outputs().all(|name| weight(name).is_some() && !outputs.contains(name))
    };
    let mut neighbours = HashMap::<&str, Vec<usize>>::new();
    let mut needed = outputs.clone();
    for (position, node) in graph.nodes.iter().enumerate() {
        if folds(node) {
            // Small constants are shared too widely to count as connecting nodes.
            let large = node
                .used_names()
                .chain(node.named_outputs())
                .filter(|name| weight(name).is_some_and(|weight| stored_bytes(weight) > ALWAYS_STORED));
            large.for_each(|name| neighbours.entry(name).or_default().push(position));
        } else {
            needed.extend(node.used_names());
        }
    }
    let own: HashSet<&str> = graph.initializers.iter().map(|stored| stored.name.as_str()).collect();
    let (mut folded, mut stored) = (HashSet::new(), Vec::new());
    for start in graph.nodes.iter().flat_map(Node::named_outputs) {
        let (mut pending, mut members, mut freed) = (vec![start], BTreeSet::new(), 0usize);
        while let Some(name) = pending.pop() {
            let Some(nodes) = neighbours.remove(name) else { continue };
            if own.contains(name) && !needed.contains(name) {
                freed = freed.saturating_add(weight(name).map_or(0, stored_bytes));
            }
            for position in nodes.into_iter().filter(|&position| members.insert(position)) {
                let node = &graph.nodes[position];
                pending.extend(node.used_names().chain(node.named_outputs()));
            }
        }
        let results = members.iter().flat_map(|&position| graph.nodes[position].named_outputs());
        let results: Vec<_> =
            results.filter_map(|name| Some(Initializer::new(name, weight(name)?.clone()))).collect();
        let kept = results.iter().filter(|result| needed.contains(result.name.as_str()));
        if kept.map(|result| stored_bytes(&result.weight)).fold(0, usize::saturating_add) <= freed {
            folded.extend(members);
            stored.extend(results);
        }
    }
    let mut positions = 0..;
    graph.nodes.retain(|_| positions.next().is_none_or(|position| !folded.contains(&position)));
    graph.initializers.append(&mut stored);
}

fn stored_bytes(weight: &Weight) -> usize {
    if weight.dtype() != DType::String {
        return weight.byte_count();
    }
    let in_strings = |tensor: Tensor| Ok(tensor.as_strings()?.iter().map(|text| text.len() + 2).sum());
    weight.tensor().and_then(in_strings).unwrap_or(usize::MAX)
}

/// The bytes of the node, and of the weights that only it uses.
fn bytes_freed(rewriter: &GraphRewriter, node: &Node) -> usize {
    let own =
        node.op_type.len() + node.name.len() + node.inputs.iter().map(|name| name.len() + 2).sum::<usize>();
    let is_sole = |name: &&String| rewriter.is_used_once(name) && rewriter.producer(name).is_none();
    let weights = node.inputs.iter().filter(is_sole).filter_map(|name| rewriter.fact(name)?.weight());

    weights.map(stored_bytes).fold(own, usize::saturating_add).max(ALWAYS_STORED)
}
