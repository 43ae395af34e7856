//! Reshape fusion: replaces Reshape, Transpose, Reshape with one op that layout propagation can pass through.

use sardonyx_ops::indexing::Gather;
use sardonyx_ops::movement::{Permutation, Transpose};
use sardonyx_ops::shape::Reshape;

use super::layout_propagation::{permutation_of, transpose};
use super::patterns::{Pattern, op, same_shape};
use crate::prelude::*;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    if let Some((source, permutation)) = as_transpose(program, value) {
        return transpose(program, source, &permutation).map(Some);
    }
    let Some((source, axis, [groups, size])) = as_shuffle(program, value) else { return Ok(None) };
    let order = program.ints((0..groups * size).map(|at| at % groups * size + at / groups));
    program.add(Gather { axis: axis as i64 }, [source, order]).map(Some)
}

/// The first Reshape's input and output, and the Transpose's permutation.
fn steps(program: &Program, value: ValueId) -> Option<(ValueId, ValueId, Permutation)> {
    let transposed = op::<Transpose>((op::<Reshape>(("source",)).single_use(),)).single_use();
    let found = op::<Reshape>((transposed.named("transposed"),)).find(program, value)?;
    let (reshaped, permutation) = permutation_of(program, found["transposed"])?;
    Some((found["source"], reshaped, permutation))
}

/// Matches a channel shuffle: an axis is split in two, and the parts are swapped and merged again.
fn as_shuffle(program: &Program, value: ValueId) -> Option<(ValueId, usize, [i64; 2])> {
    const LONGEST: i64 = 1 << 16;
    let (source, split, mut order) =
        steps(program, value).filter(|(source, ..)| same_shape(program, *source, value))?;
    let (sizes, parts) = (program.shape(source)?, program.shape(split)?);
    let axis = order.iter().enumerate().position(|(axis, &from)| axis != from)?;
    order.swap(axis, axis + 1);
    let counts = [parts[axis].known()?, parts[axis + 1].known()?];
    let is_shuffle = order.is_sorted()
        && parts.len() == sizes.len() + 1
        && (parts[..axis] == sizes[..axis] && parts[axis + 2..] == sizes[axis + 1..])
        && sizes[axis]
            .known()
            .is_some_and(|size| size <= LONGEST && Some(size) == counts[0].checked_mul(counts[1]));
    is_shuffle.then_some((source, axis, counts))
}

/// Matches a transpose whose axes are merged before it and split after it, which is how `torch.export` writes the keys of every attention.
fn as_transpose(program: &Program, value: ValueId) -> Option<(ValueId, Permutation)> {
    let (source, merged, order) = steps(program, value)?;
    let sizes = program.shape(source)?;

    // The axes of the source that make up each merged one.
    let mut next = 0;
    let mut groups = Vec::new();
    for size in program.shape(merged)? {
        let end = (next + 1..=sizes.len()).find(|&end| Dim::product(&sizes[next..end]) == *size)?;
        groups.push(std::mem::replace(&mut next, end)..end);
    }
    let permutation: Permutation = order.iter().flat_map(|&axis| groups[axis].clone()).collect();
    let restores =
        next == sizes.len() && permutation.iter().map(|&axis| &sizes[axis]).eq(program.shape(value)?);
    restores.then_some((source, permutation))
}
