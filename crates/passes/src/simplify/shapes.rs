//! Shape arithmetic, and the nodes that only change a shape.

use super::Match;
use crate::prelude::*;

const RESHAPING: &[&str] = &["Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];

/// A transposition does so if it moves only axes of size 1.
fn keeps_order(found: &Match, node: &Node) -> bool {
    let moves_only_ones = || {
        let (shape, order) =
            (found.to.dims(node.input(0)?).ok()?, super::patterns::permutation(found, node)?);
        Some(order.into_iter().filter(|&axis| shape.get(axis as usize) != Some(&Dim::ONE)).is_sorted())
    };
    !node.is("Transpose") || moves_only_ones() == Some(true)
}

/// A constant that reshapes `old` to `new`, with a 0 for each size that stays and at most one -1.
fn target(old: &[Dim], new: &[Dim]) -> Option<Vec<i64>> {
    let size = |(axis, size): (usize, &Dim)| match size.known() {
        Some(size @ 1..) => size,
        _ if !size.is_unknown() && old.get(axis) == Some(size) => 0,
        _ => -1,
    };
    let sizes: Vec<i64> = new.iter().enumerate().map(size).collect();
    // What is left cannot be told if the other sizes may come to zero.
    let is_determined = match sizes.iter().filter(|&&size| size == -1).count() {
        0 => true,
        1 => sizes.iter().zip(new).all(|(&size, dim)| size != 0 || Dim::ONE.at_most(dim) == Some(true)),
        _ => false,
    };
    is_determined.then_some(sizes)
}

/// A Reshape whose shape is computed, where a constant says the same.
pub(super) fn constant_target(found: &mut Match) -> Result<Option<String>> {
    let (Some(x), Some(shape)) = (found.node.input(0), found.node.input(1)) else { return Ok(None) };
    let (Some(asked), Err(_)) = (found.to.fact(shape).and_then(Fact::sizes), found.to.tensor(shape)) else {
        return Ok(None);
    };
    let (old, new) =
        (found.to.dims(x).unwrap_or_default(), found.to.dims(&found.node.outputs[0]).unwrap_or_default());
    let mut sizes = target(&old, &new);
    // One that leaves a size open already may go on doing so.
    if sizes.is_none() && found.node.attribute("allowzero").is_none_or(|allows| *allows == 0.into()) {
        let size = |(axis, size): (usize, &Dim)| {
            size.known().or((!size.is_unknown() && old.get(axis) == Some(size)).then_some(0))
        };
        sizes = asked.iter().enumerate().map(size).collect();
    }
    sizes.filter(|sizes| sizes.len() == asked.len()).map(|sizes| op!(found.to, Reshape(x, sizes))).transpose()
}

/// Two nodes that only change a shape.
pub(super) fn reshapes(found: &mut Match) -> Result<Option<String>> {
    let first = found
        .source(0, RESHAPING)
        .filter(|first| keeps_order(found, first) && keeps_order(found, found.node));
    let Some(first) = first else { return Ok(None) };
    let (x, node) = (first.input(0).unwrap_or_default(), found.node);
    // A shape without zeros does not depend on the one before.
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
    if !found.is_used_once(&first.outputs[0]) {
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
    let listed = super::patterns::list(node, "axes")
        .map(<[i64]>::to_vec)
        .or_else(|| found.to.ints(node.input(1)?).ok())?;
    Some(sardonyx_ir::resolve_axes(&listed, found.to.rank(node.output(0)?).ok()?).ok()?.to_vec())
}

/// A chain of nodes that picks sizes out of one shape, as one node on that shape.
pub(super) fn measure(found: &mut Match) -> Result<Option<String>> {
    let output = &found.node.outputs[0];
    let Some(fact) = found.to.fact(output).filter(|fact| fact.dtype == DType::I64 && fact.weight().is_none())
    else {
        return Ok(None);
    };
    let (Some(sizes), Some(rank @ ..=1)) = (fact.sizes(), fact.rank()) else { return Ok(None) };
    if found.node.is("Shape") || sizes.iter().any(Dim::is_unknown) {
        return Ok(None);
    }
    let places_in = |whole: &[Dim]| {
        sizes.iter().map(|size| whole.iter().position(|own| own == size)).collect::<Option<Vec<_>>>()
    };
    let Some((whole, places)) =
        found.earlier.shapes().find_map(|(name, whole)| Some((name, places_in(whole)?)))
    else {
        return Ok(None);
    };
    let is_direct = found.node.input(0) == Some(whole) && (found.node.is("Gather") || found.node.is("Slice"));
    let is_chain = (0..found.node.inputs.len()).any(|input| {
        found.node.input(input).is_some_and(|name| found.earlier.producer(name).is_some() && name != whole)
    });
    if is_direct || !is_chain {
        return Ok(None);
    }
    let indices = Tensor::new(&[places.len()][..rank], signed(places))?;
    op!(found.to, Gather(whole, indices)).map(Some)
}
