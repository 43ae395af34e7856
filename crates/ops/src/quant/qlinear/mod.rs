//! The QLinear and integer operators (QOperator format), which take 8-bit data with its scales and zero points.
//!
//! MatMuls and convolutions accumulate exactly in `i32`. The others dequantise, compute in floats and quantise.

pub(crate) mod conv;
pub(crate) mod mat_mul;
mod qdq_fusion;
pub(crate) mod real;

pub use qdq_fusion::fuse_qdq;

use crate::prelude::*;
use crate::quant::qdq::{Granularity, QuantizeLinear};

/// Per-tensor quantisation, for which the axis is irrelevant.
const WHOLE: Granularity = Granularity { axis: 0, block_size: None };

/// A per-tensor scale or zero point, as a scalar.
fn single(to: &mut Program, value: ValueId) -> Result<ValueId> {
    to.to_scalar(value, "a scale or zero point")
}

/// `round(x / scale) + zero`, saturated to `dtype`.
fn quantize(
    to: &mut Program,
    x: ValueId,
    scale: ValueId,
    zero: Option<ValueId>,
    dtype: DType,
) -> Result<ValueId> {
    let op = QuantizeLinear { granularity: WHOLE, output: Some(dtype), precision: None, saturate: true };
    let operands = [Some(x), Some(single(to, scale)?), zero];
    to.add(op, operands)
}

/// Requantises accumulators of scale `unit` to the output's scale and zero point. A single float32 multiplier is
/// used, as in ONNX Runtime, so that the two round alike.
fn requantize(
    to: &mut Program,
    sums: ValueId,
    unit: ValueId,
    scale: ValueId,
    zero: ValueId,
) -> Result<ValueId> {
    let scale = single(to, scale)?;
    let scale = to.widen(scale)?;
    let (factor, sums) = (to.over(unit, scale)?, to.cast(sums, DType::F32)?);
    let (scaled, one) = (to.times(sums, factor)?, to.scalar(1.0, DType::F32)?);
    quantize(to, scaled, one, Some(zero), to.dtype(zero))
}
