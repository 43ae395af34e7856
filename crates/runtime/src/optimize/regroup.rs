//! A transpose between two reshapes, as one op that a layout can pass through.

use sardonyx_ops::indexing::Gather;
use sardonyx_ops::movement::{Permutation, Transpose};
use sardonyx_ops::shape::Reshape;

use super::layout::{permutation_of, transpose};
use super::pattern::{private, same_shape};
use crate::prelude::*;

pub fn simplify(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    if let Some((source, permutation)) = as_transpose(program, value) {
        return transpose(program, source, &permutation).map(Some);
    }
    let Some((source, axis, [groups, size])) = as_shuffle(program, value) else { return Ok(None) };
    let order = program.ints((0..groups * size).map(|at| at % groups * size + at / groups));
    program.add(Gather { axis: axis as i64 }, [source, order]).map(Some)
}

/// What is reshaped first, what that gives, and how that is transposed.
fn steps(program: &Program, value: ValueId) -> Option<(ValueId, ValueId, Permutation)> {
    let turned = program.produced_by::<Reshape>(value)?.1.optional(0)?;
    private::<Transpose>(program, turned)?;
    let (reshaped, turn) = permutation_of(program, turned)?;
    Some((private::<Reshape>(program, reshaped)?.1.optional(0)?, reshaped, turn))
}

/// An axis that is split in two, which trade places and are merged again, as in a shuffle of channels.
fn as_shuffle(program: &Program, value: ValueId) -> Option<(ValueId, usize, [i64; 2])> {
    const LONGEST: i64 = 1 << 16;
    let (source, split, mut turn) =
        steps(program, value).filter(|(source, ..)| same_shape(program, *source, value))?;
    let (sizes, parts) = (program.shape(source)?, program.shape(split)?);
    let axis = turn.iter().enumerate().position(|(axis, &from)| axis != from)?;
    turn.swap(axis, axis + 1);
    let counts = [parts[axis].known()?, parts[axis + 1].known()?];
    let is_shuffle = turn.is_sorted()
        && parts.len() == sizes.len() + 1
        && (parts[..axis] == sizes[..axis] && parts[axis + 2..] == sizes[axis + 1..])
        && sizes[axis]
            .known()
            .is_some_and(|size| size <= LONGEST && Some(size) == counts[0].checked_mul(counts[1]));
    is_shuffle.then_some((source, axis, counts))
}

/// Axes that are only merged and split again, which is how `torch.export` writes the keys of every attention.
fn as_transpose(program: &Program, value: ValueId) -> Option<(ValueId, Permutation)> {
    let (source, merged, turn) = steps(program, value)?;
    let sizes = program.shape(source)?;

    // The axes of the source that make up each merged one.
    let mut next = 0;
    let mut groups = Vec::new();
    for size in program.shape(merged)? {
        let end = (next + 1..=sizes.len()).find(|&end| Dim::product(&sizes[next..end]) == *size)?;
        groups.push(std::mem::replace(&mut next, end)..end);
    }
    let permutation: Permutation = turn.iter().flat_map(|&axis| groups[axis].clone()).collect();
    let restores =
        next == sizes.len() && permutation.iter().map(|&axis| &sizes[axis]).eq(program.shape(value)?);
    restores.then_some((source, permutation))
}
