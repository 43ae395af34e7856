//! Nodes that sardonyx reads as ONNX Runtime does, where the standard says otherwise or nothing.
//!
//! Exporters test their files on ONNX Runtime, so that is what such a file means. Other engines may disagree.

use crate::prelude::*;

/// How the node is read, if that is not the standard's way.
pub(super) fn describe(rewriter: &GraphRewriter, node: &Node) -> Option<&'static str> {
    let message = match (canonical_domain(&node.domain), node.op_type.as_str()) {
        ("", "Loop") if breaks_without_condition(node) => {
            "it has no condition input, so the standard ignores its body's condition; \
             sardonyx and ONNX Runtime stop when that is false"
        }
        ("", "Squeeze") if has_empty_axes(rewriter, node) => {
            "its list of axes is empty; sardonyx and ONNX Runtime then remove every axis of size 1, and others none"
        }
        ("", "Slice") if runs_back_to_the_largest_integer(rewriter, node) => {
            "it steps backwards to the largest integer, which gives nothing by the standard; \
             sardonyx and ONNX Runtime go to the start of the axis"
        }
        ("", "AveragePool" | "LpPool" | "MaxPool") if overhangs(rewriter, node) => {
            "its window is larger than its input, which gives nothing by the standard; \
             sardonyx and ONNX Runtime pool what there is"
        }
        ("", "Resize" | "Upsample") if scales_to_the_same_shape(rewriter, node) => {
            "its scales change no size, but the standard resamples by them; sardonyx and ONNX Runtime copy its input"
        }
        ("ai.onnx.ml", "TreeEnsembleRegressor") if repeats_votes(node) => {
            "a leaf has several weights for its one target; sardonyx and ONNX Runtime take the first, and others the sum"
        }
        _ => return None,
    };
    Some(message)
}

fn list<'a>(node: &'a Node, name: &str) -> Option<&'a [i64]> {
    node.attribute(name)?.as_ints()
}

pub fn breaks_without_condition(node: &Node) -> bool {
    let Some(body) = node.subgraphs().next().filter(|_| node.input(1).is_none()) else { return false };
    let (Some(given), Some(result)) = (body.inputs.get(1), body.outputs.first()) else { return false };
    let is_true = |weight: &Weight| weight.tensor().is_ok_and(|truth| truth.bytes() == [1]);
    let mut name = result.name.as_str();
    for inner in body.nodes.iter().rev() {
        match (inner.output(0) == Some(name), inner.attribute("value")) {
            (true, Some(AttributeValue::Tensor(value))) if inner.is("Constant") => {
                return !is_true(&value.weight);
            }
            (true, _) if inner.is("Identity") => name = inner.input(0).unwrap_or_default(),
            _ => {}
        }
    }
    name != given.name
        && !body.initializers.iter().any(|stored| stored.name == name && is_true(&stored.weight))
}

pub fn has_empty_axes(rewriter: &GraphRewriter, node: &Node) -> bool {
    list(node, "axes").is_some_and(<[i64]>::is_empty)
        || node.input(1).and_then(|axes| rewriter.fact(axes)?.count()) == Some(0)
}

pub fn runs_back_to_the_largest_integer(rewriter: &GraphRewriter, node: &Node) -> bool {
    let [ends, steps] = [2, 4].map(|input| node.input(input).and_then(|name| rewriter.fact(name)?.sizes()));
    let pairs = std::iter::zip(ends.unwrap_or_default(), steps.unwrap_or_default());
    pairs
        .filter_map(|(end, step)| end.known().zip(step.known()))
        .any(|(end, step)| step < 0 && [i64::MAX, i32::MAX.into()].contains(&end))
}

fn overhangs(rewriter: &GraphRewriter, node: &Node) -> bool {
    let pads_itself = node
        .attribute("auto_pad")
        .and_then(AttributeValue::as_text)
        .is_some_and(|pad| pad.starts_with("SAME"));
    let rounds_up =
        node.attribute("ceil_mode").and_then(AttributeValue::as_int).is_some_and(|mode| mode != 0);
    let image = node
        .input(0)
        .and_then(|name| rewriter.fact(name)?.shape.as_ref())
        .filter(|_| !pads_itself && !rounds_up);
    let kernel = list(node, "kernel_shape").unwrap_or_default();
    let at = |name: &str, index: usize| list(node, name).and_then(|all| all.get(index).copied());
    image.into_iter().flatten().skip(2).zip(kernel).enumerate().any(|(axis, (size, taps))| {
        let padding: i64 = [axis, axis + kernel.len()].into_iter().filter_map(|side| at("pads", side)).sum();
        size.known().is_some_and(|size| size <= (taps - 1) * at("dilations", axis).unwrap_or(1) - padding)
    })
}

fn scales_to_the_same_shape(rewriter: &GraphRewriter, node: &Node) -> bool {
    let [before, after] = [node.input(0), node.output(0)].map(|name| rewriter.fact(name?)?.shape.as_ref());
    let scales = node
        .input(node.inputs.len().clamp(2, 3) - 1)
        .and_then(|name| rewriter.fact(name)?.weight()?.tensor().ok());
    let resamples =
        |scales: Tensor| scales.as_slice::<f32>().is_ok_and(|all| all.iter().any(|scale| *scale != 1.0));
    before.is_some_and(|shape| shape.iter().all(|size| size.known().is_some()))
        && before == after
        && scales.is_some_and(resamples)
}

fn repeats_votes(node: &Node) -> bool {
    let [trees, leaves] =
        ["target_treeids", "target_nodeids"].map(|name| list(node, name).unwrap_or_default());
    let mut seen = HashSet::new();
    node.attribute("n_targets").and_then(AttributeValue::as_int).unwrap_or(1) == 1
        && !trees.iter().zip(leaves).all(|leaf| seen.insert(leaf))
}
