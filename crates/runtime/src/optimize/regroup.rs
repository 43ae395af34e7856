//! Reshapes around a transpose that only merge axes and split them again amount to another transpose.
//!
//! This is how `torch.export` writes the keys of every attention.

use sardonyx_ops::movement::{Permutation, Transpose};
use sardonyx_ops::shape::Reshape;

use super::layout::{permutation_of, transpose};
use super::pattern::private;
use crate::prelude::*;

pub fn into_transpose(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    find(program, value).map(|(source, permutation)| transpose(program, source, &permutation)).transpose()
}

fn find(program: &Program, value: ValueId) -> Option<(ValueId, Permutation)> {
    let turned = program.produced_by::<Reshape>(value)?.1.optional(0)?;
    private::<Transpose>(program, turned)?;
    let (merged, turn) = permutation_of(program, turned)?;
    let source = private::<Reshape>(program, merged)?.1.optional(0)?;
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
