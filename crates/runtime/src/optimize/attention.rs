//! Finds attention in the forms that exporters write, with the transposes and repeats around it.

use std::ops::RangeInclusive;

use sardonyx_kernels::pointwise::BinaryFn;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::linear::MatMul;
use sardonyx_ops::movement::{Expand, Permutation};
use sardonyx_ops::normalize::SoftmaxRows;

use super::layout::permutation_of;
use super::pattern::{either_order, operands_of, private, same_shape, scaled};
use crate::fused::Attention;
use crate::prelude::*;

/// A factor beyond these may decide whether the product of Q and K overflows, so it stays before that.
const MOVABLE_FACTORS: RangeInclusive<f64> = 1.0 / 1024.0..=1.0;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let found = find(program, value).or_else(|| with_heads_last(program, value));
    found.map(|(attention, inputs)| program.add(attention, inputs.0)).transpose()
}

/// The transpose that follows most attentions costs nothing inside one.
fn with_heads_last(program: &Program, value: ValueId) -> Option<(Attention, Inputs)> {
    let (source, permutation) = permutation_of(program, value)?;
    let (attention, inputs) = private::<Attention>(program, source)?;
    let swaps = matches!(permutation[..], [0, 2, 1, 3] | [1, 0, 2]);
    swaps.then(|| (Attention { heads_last: !attention.heads_last, ..attention.clone() }, inputs.clone()))
}

fn find(program: &Program, value: ValueId) -> Option<(Attention, Inputs)> {
    let (_, product) = program.produced_by::<MatMul>(value)?;
    let (weights, values) = (product.optional(0)?, product.optional(1)?);
    let (probabilities, clears_nan) =
        without_nan(program, weights).map_or((weights, false), |inner| (inner, true));
    let is_private =
        program.uses(weights) == 1 && program.uses(probabilities) == if clears_nan { 3 } else { 1 };
    let scores = program.produced_by::<SoftmaxRows>(probabilities).filter(|_| is_private)?.1.optional(0)?;

    let masked = operands_of(program, BinaryFn::Add, scores).filter(|_| program.uses(scores) == 1);
    let mut readings = masked
        .into_iter()
        .flat_map(either_order)
        .map(|[plain, mask]| (plain, Some(mask)))
        .chain([(scores, None)]);
    let ([queries, keys], mut scale, mask) = readings.find_map(|(mut plain, mask)| {
        let mut scale = 1.0;
        while let Some((inner, factor)) = scaled(program, plain).filter(|_| program.uses(plain) == 1) {
            (plain, scale) = (inner, scale * factor);
        }
        let (_, inputs) =
            private::<MatMul>(program, plain).filter(|_| same_shape(program, plain, weights))?;
        Some(([inputs.optional(0)?, inputs.optional(1)?], scale, mask))
    })?;

    let (stack, [_, features]) = program.shape(queries)?.split_last_chunk()?;
    let is_stacked_alike = |other: ValueId| {
        program.shape(other).and_then(<[Dim]>::split_last_chunk::<2>).is_some_and(|(own, _)| own == stack)
    };
    if !matches!(stack.len(), 1 | 2)
        || !is_stacked_alike(keys)
        || !is_stacked_alike(values)
        || features.size()? == 0
    {
        return None;
    }
    let rank = stack.len() + 2;
    let view = |value: ValueId| View { value, layout: (0..rank).collect() };
    let (mut queries, mut keys, mut values) = (view(queries), view(keys), view(values));
    keys.layout.swap(rank - 2, rank - 1);
    queries.peel(program, Some(&mut scale), true);
    keys.peel(program, Some(&mut scale), false);
    values.peel(program, None, false);
    if let (Some(shared_keys), Some(shared_values)) = (keys.unrepeated(program), values.unrepeated(program))
        && program.shape(shared_keys)?[1] == program.shape(shared_values)?[1]
    {
        (keys.value, values.value) = (shared_keys, shared_values);
        keys.peel(program, Some(&mut scale), false);
        values.peel(program, None, false);
    }
    let inputs = [queries.value, keys.value, values.value].into_iter().chain(mask).collect();
    let layouts = [queries.layout, keys.layout, values.layout];
    (scale as f32)
        .is_normal()
        .then_some((Attention { layouts, scale: scale as f32, clears_nan, heads_last: false }, inputs))
}

/// The `p` of `Where(IsNaN(p), 0, p)`.
fn without_nan(program: &Program, value: ValueId) -> Option<ValueId> {
    let (_, inputs) = program.produced_by::<Where>(value)?;
    let (is_nan, zero, p) = (inputs.optional(0)?, inputs.optional(1)?, inputs.optional(2)?);
    let [is_number, no] = operands_of(program, BinaryFn::Equal, is_nan)?;
    let are_zero = [zero, no].iter().all(|&constant| program.fact(constant).scalar() == Some(0.0));
    (are_zero && operands_of(program, BinaryFn::Equal, is_number)? == [p, p] && same_shape(program, p, value))
        .then_some(p)
}

/// A value, and the permutation that puts it by batch, head, position and feature.
struct View {
    value: ValueId,
    layout: Permutation,
}

impl View {
    /// Looks through transposes, and through constant factors if there is a `scale` to move them to.
    fn peel(&mut self, program: &Program, mut scale: Option<&mut f64>, needs_features_last: bool) {
        loop {
            let scaling =
                scaled(program, self.value).filter(|(_, factor)| MOVABLE_FACTORS.contains(&factor.abs()));
            if let Some((scale, (inner, factor))) = scale.as_deref_mut().zip(scaling) {
                (self.value, *scale) = (inner, *scale * factor);
                continue;
            }
            let Some((inner, permutation)) = permutation_of(program, self.value) else { return };
            let layout: Permutation = self.layout.iter().map(|&axis| permutation[axis]).collect();
            if needs_features_last && layout.last() != Some(&(layout.len() - 1)) {
                return;
            }
            *self = Self { value: inner, layout };
        }
    }

    /// The value of which this one has each head several times in a row.
    fn unrepeated(&self, program: &Program) -> Option<ValueId> {
        let reshaped = |value: ValueId| {
            program
                .producer(value)
                .filter(|node| program.ask(node, |op, cx| op.only_reshapes(cx)))?
                .inputs
                .optional(0)
        };
        let expanded = reshaped(self.value).filter(|_| self.layout.len() == 4 && self.layout[1] == 1)?;
        let opened = program.produced_by::<Expand>(expanded)?.1.optional(0)?;
        let source = reshaped(opened)?;
        let ([a, heads, b, c], [_, _, repeats, ..]) = (program.shape(source)?, program.shape(expanded)?)
        else {
            return None;
        };
        let with = |repeats: &Dim| [a, heads, repeats, b, c].map(Dim::clone);
        let fits = program.shape(opened)? == with(&Dim::ONE)
            && program.shape(expanded)? == with(repeats)
            && program.shape(self.value)? == [a.clone(), heads * repeats, b.clone(), c.clone()];
        fits.then_some(source)
    }
}
