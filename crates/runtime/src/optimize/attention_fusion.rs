//! Attention fusion: joins both MatMuls, the scale, the masks and the Softmax into one op, with the transpose after them.

use sardonyx_ir::pattern::op_if;
use sardonyx_kernels::pointwise::BinaryFn;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::linear::MatMul;
use sardonyx_ops::normalize::SoftmaxAlong;

use super::attention_operands::Source;
use super::decline;
use super::layout_propagation::permutation_of;
use super::patterns::{
    Pattern, binary, commutative, op, same_shape, scalar, scaled, single_use_op, view_source,
};
use crate::fused::Attention;
use crate::prelude::*;

/// Models add a bias for the positions and a mask for the padding.
const MAX_MASKS: usize = 2;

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

    let Scores { queries, keys, mut scale, masks } = Scores::find(program, found["scores"], MAX_MASKS)
        .or_else(|| {
            decline(program, "the Softmax's input is not an unshared MatMul with only a scale and masks")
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
    let [mut queries, mut keys, mut values] = [queries, keys, values].map(|value| Source::new(value, rank));
    keys.view.axes.swap(2, 3);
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
    let mut sources = [queries, keys, values];
    sources.iter_mut().for_each(|source| source.peel_part(program));
    let inputs = sources.iter().map(|source| source.value).chain(masks.iter().map(|mask| mask.0)).collect();
    let (views, repeats) = (sources.map(|source| source.view), masks.iter().map(|mask| mask.1).collect());
    (scale as f32).is_normal().then_some((
        Attention { views, rank, repeats, scale: scale as f32, clears_nan, heads_last: false },
        inputs,
    ))
}

/// `scale * MatMul(queries, keys)`, plus some masks in turn.
struct Scores {
    queries: ValueId,
    keys: ValueId,
    scale: f64,
    /// Each mask, and whether it [repeats](Attention::repeats) along the batch.
    masks: Vec<(ValueId, bool)>,
}

impl Scores {
    fn find(program: &Program, value: ValueId, most_masks: usize) -> Option<Self> {
        let (mut product, mut scale) = (value, 1.0);
        while let Some((inner, factor)) = scaled(program, product).filter(|_| program.uses(product) == 1) {
            (product, scale) = (inner, scale * factor);
        }
        if let Some(found) = op::<MatMul>(("queries", "keys")).single_use().find(program, product) {
            return Some(Self { queries: found["queries"], keys: found["keys"], scale, masks: Vec::new() });
        }
        // Shifted-window attention splits the batch into images and windows, and adds a mask for each window.
        let source = |value: ValueId| view_source(program, value).filter(|_| program.uses(value) == 1);
        let (windows, most_masks) = (source(value), most_masks.checked_sub(1)?);
        let masked = commutative(BinaryFn::Add, "scores", "mask").single_use();
        masked.matches(program, windows.unwrap_or(value)).find_map(|found| {
            let mut inner = found["scores"];
            if let Some(windows) = windows {
                let ([_, _, split @ ..], [_, own @ ..]) = (program.shape(windows)?, program.shape(value)?)
                else {
                    return None;
                };
                let is_shared =
                    matches!(program.shape(found["mask"])?, [Dim::Known(1), _, _, _, _] | [_, _, _, _]);
                inner = source(inner).filter(|_| {
                    is_shared && split == own && own.len() == 3 && same_shape(program, inner, windows)
                })?;
            }
            let mut scores =
                same_shape(program, inner, value).then(|| Self::find(program, inner, most_masks))??;
            scores.masks.push((found["mask"], windows.is_some()));
            Some(scores)
        })
    }
}
