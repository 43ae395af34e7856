//! Attention fusion: joins both MatMuls, the scale, the mask and the Softmax into one op, with the transposes around
//! them and the repeated heads of grouped-query attention.

use std::ops::RangeInclusive;

use sardonyx_ir::pattern::op_if;
use sardonyx_kernels::pointwise::BinaryFn;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::linear::MatMul;
use sardonyx_ops::movement::{Expand, Permutation};
use sardonyx_ops::normalize::SoftmaxAlong;

use super::decline;
use super::layout_propagation::permutation_of;
use super::patterns::{
    Pattern, binary, commutative, op, same_shape, scalar, scaled, single_use_op, view_source,
};
use crate::fused::Attention;
use crate::prelude::*;

/// A factor on Q or K outside this range may decide whether their product overflows, so it is not moved after it.
const MOVABLE_FACTORS: RangeInclusive<f64> = 1.0 / 1024.0..=1.0;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let found = find(program, value).or_else(|| with_heads_last(program, value));
    found.map(|(attention, inputs)| program.add(attention, inputs.0)).transpose()
}

/// Fuses the transpose that follows most attentions, which the kernel does for free as it writes.
fn with_heads_last(program: &Program, value: ValueId) -> Option<(Attention, Inputs)> {
    let (source, permutation) = permutation_of(program, value)?;
    let (attention, inputs) = single_use_op::<Attention>(program, source)?;
    let swaps = matches!(permutation[..], [0, 2, 1, 3] | [1, 0, 2]);
    swaps.then(|| (Attention { heads_last: !attention.heads_last, ..attention.clone() }, inputs.clone()))
}

/// `MatMul(Softmax(scores), values)`, with or without `Where(IsNaN(p), 0, p)` around the Softmax.
fn weighted_values() -> impl Pattern {
    let softmax =
        op_if(|softmax: &SoftmaxAlong| *softmax == SoftmaxAlong { axis: -1, is_log: false }, ("scores",));
    let is_nan = binary(BinaryFn::Equal, binary(BinaryFn::Equal, "p", "p"), scalar(0.0));
    op::<MatMul>((
        op::<Where>((is_nan, scalar(0.0), softmax.named("p"))).or(softmax).named("weights"),
        "values",
    ))
}

fn find(program: &Program, value: ValueId) -> Option<(Attention, Inputs)> {
    let found = weighted_values().find(program, value).filter(|_| program.dtype(value) == DType::F32)?;
    let (weights, values, clears_nan) = (found["weights"], found["values"], found.get("p").is_some());
    // The test for NaN uses the Softmax's output twice, and the Where once.
    let is_unshared = |p: ValueId| program.uses(p) == 3 && same_shape(program, p, weights);
    if program.uses(weights) != 1 || !found.get("p").is_none_or(is_unshared) {
        return decline(program, "the Softmax's output has another user");
    }

    let masked = commutative(BinaryFn::Add, "scaled", "mask").single_use().or("scaled");
    let product = masked.matches(program, found["scores"]).find_map(|scores| {
        let (mut product, mut scale) = (scores["scaled"], 1.0);
        while let Some((inner, factor)) = scaled(program, product).filter(|_| program.uses(product) == 1) {
            (product, scale) = (inner, scale * factor);
        }
        let operands = op::<MatMul>(("queries", "keys")).single_use().find(program, product)?;
        same_shape(program, product, weights)
            .then(|| (operands["queries"], operands["keys"], scale, scores.get("mask")))
    });
    let (queries, keys, mut scale, mask) = product.or_else(|| {
        decline(program, "the Softmax's input is not an unshared MatMul with only a scale and a mask")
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
        return decline(program, "attention needs Q, K and V of rank 3 or 4 with the same batch and heads");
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

/// A value, and the permutation that orders its axes as batch, head, position and feature.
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

    /// The source of a value whose heads are each repeated in a row, as grouped-query attention does to K and V.
    fn unrepeated(&self, program: &Program) -> Option<ValueId> {
        let expanded =
            view_source(program, self.value).filter(|_| self.layout.len() == 4 && self.layout[1] == 1)?;
        let opened = program.produced_by::<Expand>(expanded)?.1.optional(0)?;
        let source = view_source(program, opened)?;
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
