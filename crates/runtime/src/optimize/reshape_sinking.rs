//! Moves a transpose past a reshape, where that lets it meet another. An image that becomes a sequence of pixels, or
//! whose channels become blocks of pixels, then needs one copy or none.

use sardonyx_ops::movement::Permutation;

use super::layout_propagation::{inverse, meets_transpose, permutation_of, transpose};
use super::patterns::view_source;
use super::shape_arithmetic::reshape_to;
use crate::prelude::*;

pub fn sink(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some((source, shape, permutation)) = swapped(program, value) else { return Ok(None) };
    reshape_to(program, source, &shape)?
        .map(|reshaped| transpose(program, reshaped, &permutation))
        .transpose()
}

/// The source of the transpose that `value` reshapes, and the shape and the permutation that give `value` from it.
fn swapped(program: &Program, value: ValueId) -> Option<(ValueId, Dims, Permutation)> {
    let transposed = view_source(program, value).filter(|_| permutation_of(program, value).is_none())?;
    let (source, forward) = permutation_of(program, transposed)?;
    let (given, old, new) = (program.shape(source)?, program.shape(transposed)?, program.shape(value)?);
    let long_axes = |shape: &[Dim]| (0..shape.len()).filter(|&axis| shape[axis] != Dim::ONE).collect_vec();
    let (old_axes, new_axes, source_axes) = (long_axes(old), long_axes(new), long_axes(given));

    // The reshape joins or splits groups of axes. Each group must be consecutive in the source too.
    let (mut groups, mut old_rest, mut new_rest) = (Vec::new(), &old_axes[..], &new_axes[..]);
    while !old_rest.is_empty() {
        let size = |shape: &[Dim], axes: &[usize]| {
            Dim::product(&axes.iter().map(|&axis| shape[axis].clone()).collect::<Dims>())
        };
        let mut counts = (1..=old_rest.len()).cartesian_product(1..=new_rest.len());
        let (olds, news) = counts.find(|&(olds, news)| {
            size(old, &old_rest[..olds]).equals(&size(new, &new_rest[..news])) == Some(true)
        })?;
        let first = source_axes.iter().position(|&axis| axis == forward[old_rest[0]])?;
        if !old_rest[..olds].iter().map(|&axis| &forward[axis]).eq(source_axes[first..].iter().take(olds)) {
            return None;
        }
        groups.push((first, &new_rest[..news]));
        (old_rest, new_rest) = (&old_rest[olds..], &new_rest[news..]);
    }
    groups.sort_unstable();
    let mut backward: Permutation = (0..new.len()).collect();
    new_axes
        .iter()
        .zip(groups.iter().flat_map(|group| group.1))
        .for_each(|(&place, &axis)| backward[place] = axis);

    let meets = |user: &Node| {
        user.outputs.first().is_some_and(|&output| permutation_of(program, output).is_some())
            || meets_transpose(program, user, &backward)
    };
    let is_worth_it =
        backward.is_sorted() || (program.uses(value) == 1 && program.sample_users(value).any(meets));
    (new_rest.is_empty() && is_worth_it)
        .then(|| (source, backward.iter().map(|&axis| new[axis].clone()).collect(), inverse(&backward)))
}
