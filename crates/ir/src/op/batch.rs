//! What an op does along an axis that counts samples. These rules prove that a model keeps the rows of a batch apart.

use crate::prelude::*;

/// The result of [`Op::batch_axis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchAxis {
    /// The axis becomes this axis of the output. The op treats each index alike, and apart from the others.
    Becomes(usize),
    /// Each output element depends on all indices along the axis, as in a mean.
    Combined,
    /// The op reads nothing but the input's shape, and only to check it.
    Unread,
    Unknown,
}

impl BatchAxis {
    /// For an op whose output has this axis where the input has it, if `condition` holds.
    pub fn stays_if(condition: bool, axis: usize) -> Result<Self> {
        Ok(if condition { Self::Becomes(axis) } else { Self::Unknown })
    }

    /// For an op that broadcasts its inputs against each other.
    pub fn elementwise(cx: &Infer, input: usize, axis: usize) -> Result<Self> {
        let rank = cx.output(0).rank().ok_or_else(undetermined)?;
        Ok((axis + rank).checked_sub(cx.rank(input)?).map_or(Self::Unknown, Self::Becomes))
    }

    /// For an op that takes each item on the first axis of its first input by itself.
    pub fn leading(cx: &Infer, input: usize, axis: usize) -> Result<Self> {
        Self::stays_if((input, axis) == (0, 0) && cx.rank(0)? > 1, 0)
    }

    /// For an op that combines its first input's elements along the axis `along`, and keeps the rank.
    pub fn beside(along: i64, cx: &Infer, input: usize, axis: usize) -> Result<Self> {
        match (input, axis == resolve_axis(along, cx.rank(0)?)?) {
            (0, true) => Ok(Self::Combined),
            _ => Self::stays_if(input == 0, axis),
        }
    }

    /// For a product of the first two inputs, as in `numpy.matmul`.
    pub fn product(cx: &Infer, input: usize, axis: usize) -> Result<Self> {
        let (Some(rank), 0 | 1) = (cx.output(0).rank(), input) else { return Ok(Self::Unknown) };
        let (from_end, other_is_vector) = (cx.rank(input)? - axis, cx.rank(1 - input)? == 1);
        Ok(match (input, from_end) {
            (_, 1) if cx.rank(input)? == 1 => Self::Unknown,
            (0, 1) | (1, 2) => Self::Unknown,
            (1, 1) => Self::Becomes(rank - 1),
            _ => Self::Becomes(rank + usize::from(other_is_vector) - from_end),
        })
    }

    /// For an op that replaces the axis `along` of its first input by the axes of its second, as Gather does.
    pub fn gathered(along: i64, cx: &Infer, input: usize, axis: usize) -> Result<Self> {
        let along = resolve_axis(along, cx.rank(0)?)?;
        Ok(match input {
            0 if axis < along => Self::Becomes(axis),
            0 if axis > along => Self::Becomes(axis + cx.rank(1)? - 1),
            1 => Self::Becomes(along + axis),
            _ => Self::Unknown,
        })
    }
}
