//! The gradient and peephole rules that Reshape, Flatten, Squeeze and Unsqueeze share.

use crate::prelude::*;

pub const fn reshaping<T: Read + Lower + 'static>(name: &'static str) -> Operator {
    operator::<T>(name)
        .gradient(backward)
        .simplifications(&[merge_reshapes])
        .with_properties(Properties::RESHAPES)
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (x, _, g) = cx.input_output_and_grad()?;
    cx.set_grad(0, |cx| cx.reshape_like(&g, x))
}

/// Whether a node changes only the shape. That includes a Transpose that moves only axes of size 1.
fn only_reshapes(found: &Match, node: &Node) -> bool {
    let moves_only_ones = || {
        let shape = found.to.dims(node.input(0)?).ok()?;
        let reversed = signed((0..shape.len()).rev());
        let order = NodeReader::in_graph(found.to, node).ok()?.ints("perm").ok()?.unwrap_or(&reversed);
        Some(order.iter().filter(|&&axis| shape.get(axis as usize) != Some(&Dim::ONE)).is_sorted())
    };
    Properties::RESHAPES.hold_for(node) || node.is("Transpose") && moves_only_ones() == Some(true)
}

/// A constant shape that reshapes `old` to `new`, with a 0 for each unchanged symbolic size and at most one -1.
fn target(old: &[Dim], new: &[Dim]) -> Option<Vec<i64>> {
    let size = |(axis, size): (usize, &Dim)| match size.known() {
        Some(size @ 1..) => size,
        _ if !size.is_unknown() && old.get(axis) == Some(size) => 0,
        _ => -1,
    };
    let sizes: Vec<i64> = new.iter().enumerate().map(size).collect();
    // A -1 cannot be inferred if the product of the other sizes may be zero.
    let is_determined = match sizes.iter().filter(|&&size| size == -1).count() {
        0 => true,
        1 => sizes.iter().zip(new).all(|(&size, dim)| size != 0 || Dim::ONE.at_most(dim) == Some(true)),
        _ => false,
    };
    is_determined.then_some(sizes)
}

/// Replaces a Reshape's computed shape with an equivalent constant.
pub fn constant_target(found: &mut Match) -> Result<Option<String>> {
    let (Some(x), Some(shape)) = (found.node.input(0), found.node.input(1)) else { return Ok(None) };
    let (Some(asked), Err(_)) = (found.to.fact(shape).and_then(Fact::sizes), found.to.tensor(shape)) else {
        return Ok(None);
    };
    let (old, new) =
        (found.to.dims(x).unwrap_or_default(), found.to.dims(&found.node.outputs[0]).unwrap_or_default());
    let mut sizes = target(&old, &new);
    // A shape that already has a -1 may keep it.
    if sizes.is_none() && found.node.attribute("allowzero").is_none_or(|allows| *allows == 0.into()) {
        let size = |(axis, size): (usize, &Dim)| {
            size.known().or((!size.is_unknown() && old.get(axis) == Some(size)).then_some(0))
        };
        sizes = asked.iter().enumerate().map(size).collect();
    }
    sizes.filter(|sizes| sizes.len() == asked.len()).map(|sizes| op!(found.to, Reshape(x, sizes))).transpose()
}

/// Merges two consecutive nodes that only change the shape.
pub fn merge_reshapes(found: &mut Match) -> Result<Option<String>> {
    let first = found
        .source_that(0, |first| only_reshapes(found, first))
        .filter(|_| only_reshapes(found, found.node));
    let Some(first) = first else { return Ok(None) };
    let (x, node) = (first.input(0).unwrap_or_default(), found.node);
    // A shape in which no 0 copies a size does not depend on the input's shape.
    let is_absolute = |shape: &str| {
        let is_nonzero = |size: &Dim| size.equals(&Dim::ZERO) == Some(false);
        node.attribute("allowzero") == Some(&1.into())
            || found.to.fact(shape).and_then(Fact::sizes).is_some_and(|sizes| sizes.iter().all(is_nonzero))
    };
    let shapes = found.to.dims(x).ok().zip(found.to.dims(&node.outputs[0]).ok());
    if shapes.as_ref().is_some_and(|(old, new)| old == new) {
        return Ok(Some(x.into()));
    }
    if let Some(shape) = node.input(1).filter(|shape| node.is("Reshape") && is_absolute(shape)) {
        return found.add(Node { inputs: vec![x.into(), shape.into()], ..node.clone() });
    }
    if !found.to.is_used_once(&first.outputs[0]) {
        return Ok(None);
    }
    if let (true, Some(inner), Some(outer)) =
        (first.is("Unsqueeze") && node.is("Unsqueeze"), new_axes(found, &first), new_axes(found, node))
    {
        let kept: Vec<usize> =
            (0..found.to.rank(&node.outputs[0])?).filter(|axis| !outer.contains(axis)).collect();
        let mut axes: Vec<usize> =
            inner.into_iter().filter_map(|axis| kept.get(axis).copied()).chain(outer).collect();
        axes.sort_unstable();
        return op!(found.to, Unsqueeze(x, signed(axes))).map(Some);
    }
    shapes.and_then(|(old, new)| target(&old, &new)).map(|sizes| op!(found.to, Reshape(x, sizes))).transpose()
}

fn new_axes(found: &Match, node: &Node) -> Option<Vec<usize>> {
    let listed = NodeReader::in_graph(found.to, node)
        .ok()?
        .ints("axes")
        .ok()?
        .map(<[i64]>::to_vec)
        .or_else(|| found.to.ints(node.input(1)?).ok())?;
    Some(resolve_axes(&listed, found.to.rank(node.output(0)?).ok()?).ok()?.to_vec())
}
