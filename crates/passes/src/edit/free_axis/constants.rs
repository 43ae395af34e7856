//! Rewriting constants into which an exporter folded the old size: class tokens, initial states and shape tensors.

use super::FreeAxis;
use crate::prelude::*;

/// Whether all slices of a value along an axis are equal.
fn is_uniform(rewriter: &GraphRewriter, name: &str, axis: usize) -> bool {
    let repeats = |tensor: Tensor| {
        let blocks: usize = tensor.shape()[..axis].iter().product();
        let (bytes, size) = (tensor.bytes(), tensor.shape()[axis]);
        let width = bytes.len() / (blocks * size).max(1);
        width > 0
            && bytes.chunks(width * size).all(|block| block.chunks(width).all(|row| row == &block[..width]))
    };
    rewriter.dims(name).is_ok_and(|shape| shape[axis] == Dim::ONE)
        || rewriter.tensor(name).is_ok_and(|tensor| {
            tensor.dtype() != DType::String && tensor.dtype().bits() >= 8 && repeats(tensor)
        })
}

impl FreeAxis {
    /// A copy of the node whose constants scale with the freed axis, if that can be proved to work.
    pub(super) fn with_dynamic_constants(&self, rewriter: &mut GraphRewriter, node: &Node) -> Option<Node> {
        let rewritten =
            self.expanding_one_slice(rewriter, node).or_else(|| self.following_an_input(rewriter, node))?;
        self.prove(rewriter, &rewritten).is_ok().then_some(rewritten)
    }

    /// Handles an Expand to a dynamic shape, whose constant input is already tiled to the old size.
    fn expanding_one_slice(&self, rewriter: &mut GraphRewriter, node: &Node) -> Option<Node> {
        let (x, asked) =
            (node.input(0).filter(|_| node.is("Expand"))?, rewriter.fact(node.input(1)?)?.sizes()?);
        let from_end = asked.iter().rev().position(|size| self.varies(size))?;
        let axis =
            rewriter.rank(x).ok()?.checked_sub(from_end + 1).filter(|&axis| is_uniform(rewriter, x, axis))?;
        let mut rewritten = node.clone();
        rewritten.inputs[0] = first_slice(rewriter, x, axis).ok()?;
        rewriter.env.infer_node(&rewritten, None).is_ok().then_some(rewritten)
    }

    /// Handles a node that has the freed axis in one input, and the old size hard-coded in others.
    fn following_an_input(&self, rewriter: &mut GraphRewriter, node: &Node) -> Option<Node> {
        let (source, (axis, size, _)) = node
            .inputs
            .iter()
            .find_map(|name| Some((name, self.varying_axes(rewriter, name).into_iter().next()?)))?;
        let (old, rank) = (self.exactly_at(&size, self.old)?, rewriter.rank(source).ok()?);
        let mut rewritten = node.clone();
        for (index, name) in rewritten.inputs.iter_mut().enumerate() {
            let Some(shape) =
                rewriter.dims(name).ok().filter(|_| self.varying_axes(rewriter, name).is_empty())
            else {
                continue;
            };
            // A Resize to the image's current size may be meant to bring other images to that size, so it is kept.
            let lists_sizes =
                (node.is("Expand") && index == 1) || (node.is("Resize") && index == 3 && axis < 2);
            // Of a recurrent layer's constants, only the initial states have a batch axis.
            let is_weight = Properties::IS_RECURRENT.hold_for(node) && !(5..7).contains(&index);
            let length = if lists_sizes { shape.first()?.size()? } else { shape.len() };
            let Some(place) = (axis + length).checked_sub(rank) else { continue };
            let now = |rewriter: &mut GraphRewriter| {
                op!(rewriter, Gather(op!(rewriter, Shape(source))?, [axis as i64]))
            };
            if lists_sizes && rewriter.fact(name)?.sizes()?.get(place) == Some(&Dim::Known(old)) {
                *name = now(rewriter).and_then(|now| with_size(rewriter, name, place, &now)).ok()?;
            } else if !lists_sizes
                && !is_weight
                && shape[place] == Dim::Known(old)
                && is_uniform(rewriter, name, place)
            {
                *name = now(rewriter).and_then(|now| repeated(rewriter, name, place, &now)).ok()?;
            }
        }
        rewriter.env.infer_node(&rewritten, None).ok()?;
        let keeps_axis = rewritten
            .named_outputs()
            .any(|name| rewriter.dims(name).is_ok_and(|shape| shape.contains(&size)));
        keeps_axis.then_some(rewritten)
    }
}

/// Emits a copy of the shape tensor `sizes`, with `size` at index `place`.
fn with_size(to: &mut GraphRewriter, sizes: &str, place: usize, size: &str) -> Result<String> {
    let (before, after) =
        (op!(to, Slice(sizes, [0], [place as i64]))?, op!(to, Slice(sizes, [place as i64 + 1], [i64::MAX]))?);
    op!(to, Concat(before, size, after; axis = 0i64))
}

fn first_slice(to: &mut GraphRewriter, name: &str, axis: usize) -> Result<String> {
    if to.dims(name)?[axis] == Dim::ONE {
        Ok(name.into())
    } else {
        op!(to, Slice(name, [0], [1], [axis as i64]))
    }
}

/// Emits the first slice of a value along an axis, repeated `count` times.
fn repeated(to: &mut GraphRewriter, name: &str, axis: usize, count: &str) -> Result<String> {
    let (first, rank) = (first_slice(to, name, axis)?, to.rank(name)?);
    let ones = to.constant(Tensor::vector(vec![1i64; rank]));
    op!(to, Expand(first, with_size(to, &ones, axis, count)?))
}
