//! Attention masks (causal, sliding window and padding), as additive biases on the scores.

use crate::movement::Pad;
use crate::prelude::*;

/// How many keys before and after its own position a query sees. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AttentionWindow {
    pub back: Option<i64>,
    pub ahead: Option<i64>,
}

impl AttentionWindow {
    pub fn causal_if(is_causal: bool) -> Self {
        Self { back: None, ahead: is_causal.then_some(0) }
    }

    /// The mask as a bias. `first` is the first query's position among the keys: a scalar, or one per sequence.
    pub fn bias(self, to: &mut Program, scores: ValueId, first: impl Into<Term>) -> Result<Option<ValueId>> {
        if self == Self::default() {
            return Ok(None);
        }
        let (queries, keys, first) =
            (positions(to, scores, 2)?, positions(to, scores, 3)?, by_batch(to, first)?);
        let queries = to.unsqueeze(queries, [1])?;
        let queries = to.plus(queries, first)?;
        let distance = to.minus(keys, queries)?;
        let early_enough = self.ahead.map(|ahead| to.at_most(distance, ahead)).transpose()?;
        let late_enough = self.back.map(|back| to.at_most(-back, distance)).transpose()?;
        let seen = match early_enough.zip(late_enough) {
            Some((early, late)) => Some(to.and(early, late)?),
            None => early_enough.or(late_enough),
        };
        seen.map(|seen| hide(to, seen, scores, f32::NEG_INFINITY)).transpose()
    }
}

/// The indices along an axis of the scores: 2 for the queries, 3 for the keys.
pub fn positions(to: &mut Program, scores: ValueId, axis: i64) -> Result<ValueId> {
    let count = to.size_of(scores, axis)?;
    to.arange(count)
}

/// Reshapes a scalar, or one integer per sequence, to `[batch, 1, 1, 1]`.
pub fn by_batch(to: &mut Program, numbers: impl Into<Term>) -> Result<ValueId> {
    let numbers = to.vector(sizes![numbers.into()])?;
    to.unsqueeze(numbers, [1, 2, 3])
}

/// Zero where `seen` holds and `hidden` elsewhere, in the type of the scores.
pub fn hide(to: &mut Program, seen: ValueId, scores: ValueId, hidden: f32) -> Result<ValueId> {
    let zero = to.scalar(0.0, to.dtype(scores))?;
    to.select(seen, zero, hidden)
}

/// Pads a bias that is shorter than the keys with -inf, which masks the remaining keys.
pub fn lengthened(to: &mut Program, bias: ValueId, scores: ValueId) -> Result<ValueId> {
    if to.rank(bias)? == 0 {
        return Ok(bias);
    }
    let (keys, own) = (to.size_of(scores, 3)?, to.size_of(bias, -1)?);
    let missing = to.minus(keys, own)?;
    let missing = to.max(missing, 0)?;
    let operands =
        [bias, to.vector(sizes![0, missing])?, to.scalar(f64::NEG_INFINITY, to.dtype(bias))?, to.ints([-1])];
    let padded = to.add(Pad { mode: Default::default() }, operands)?;
    // The Reshape lets shape inference see that the padded length equals the number of keys.
    let outer = to.shape_of(bias)?;
    let outer = to.slice(outer, 0, 0, -1)?;
    to.reshape(padded, [outer, keys])
}

/// The bias for one of ONNX Runtime's integer masks.
/// A vector holds each sequence's end position, optionally followed by the start positions. Other masks are
/// `[batch, key]` or `[batch, query, key]`.
pub fn padding_bias(to: &mut Program, mask: ValueId, scores: ValueId, hidden: f32) -> Result<ValueId> {
    let mask = to.cast(mask, DType::I64)?;
    let seen = match to.rank(mask)? {
        1 => {
            let (batch, keys, len) =
                (to.size_of(scores, 0)?, positions(to, scores, 3)?, to.size_of(mask, 0)?);
            let twice = to.times(batch, 2)?;
            let ends = to.slice(mask, 0, 0, batch)?;
            let doubled = to.concat([mask, mask], 0)?;
            let (has_starts, second_half) = (to.equal(len, twice)?, to.slice(doubled, 0, batch, twice)?);
            let starts = to.select(has_starts, second_half, 0)?;
            let (starts, ends) = (by_batch(to, starts)?, by_batch(to, ends)?);
            let (started, unfinished) = (to.at_most(starts, keys)?, to.less(keys, ends)?);
            to.and(started, unfinished)?
        }
        rank @ (2 | 3) => {
            let mask = to.unsqueeze(mask, 1..5 - rank as i64)?;
            to.less(0, mask)?
        }
        rank => bail!(Unsupported, "a mask of rank {rank} is not supported"),
    };
    hide(to, seen, scores, hidden)
}
