//! The version adapters that gathers and scatters share.

use crate::prelude::*;

/// Makes indices non-negative if they may not be, because opsets before 11 do not define negative indices.
pub fn indices_from_front(cx: &mut Rewrite) -> Result<()> {
    axis_from_front(cx)?;
    let (x, indices, axis) = (cx.input(0), cx.input(1), cx.int("axis")?);
    let known = cx.ints(&indices).map(|known| known.into_iter().map(Dim::Known).collect());
    let known = known.ok().or_else(|| cx.fact(&indices)?.sizes());
    if known.is_some_and(|known| known.iter().all(|index| index.is_negative() == Some(false))) {
        return Ok(());
    }
    // Only floats can be compared in every opset.
    let is_negative = op!(cx, Less(cx.cast(&indices, DType::F32)?, 0))?;
    let offsets = op!(cx, Mul(cx.cast(&is_negative, DType::I64)?, cx.size(&x, axis)?))?;
    let indices = op!(cx, Add(cx.cast(&indices, DType::I64)?, offsets))?;
    cx.set_input(1, indices)
}

pub fn check_reduction(cx: &mut Rewrite, too_new: &[&str]) -> Result<()> {
    match cx.text("reduction") {
        Ok(reduction) if too_new.contains(&reduction.as_str()) => {
            cx.lacks(&format!("reduction {reduction:?}"))
        }
        _ => Ok(()),
    }
}

/// Before opset 29, GatherND and ScatterND take only int64 indices, and there is no mean.
pub const WIDE_INDICES: Adapter = down(29, |cx| {
    let indices = cx.input(1);
    let wide = cx.cast(&indices, DType::I64)?;
    cx.set_input(1, wide)?;
    check_reduction(cx, &["mean"])
});
