//! Operators that take 8-bit data with its scales and zero points.
//!
//! Products and convolutions sum exactly, in 32-bit integers. The others work on the real numbers.

mod conv;
mod dequantized;
mod mat_mul;
mod real;

pub use dequantized::in_integers;

use crate::prelude::*;
use crate::quantize::{DequantizeLinear, Granularity, QuantizeLinear};
use crate::registry::{Entry, entry};

const MICROSOFT: &str = "com.microsoft";

/// With one scale, the axis has no bearing.
const WHOLE: Granularity = Granularity { axis: 0, block_size: None };

/// A scale or zero point that serves a whole tensor, as a scalar.
fn single(to: &mut Program, value: ValueId) -> Result<ValueId> {
    to.reshape(value, [0i64; 0]).map_err(|error| error.at("a scale or zero point must be one number"))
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

/// Takes sums whose unit is `unit` to the output's scale and zero point. One float32 factor does that, as
/// in ONNX Runtime, so that the two round alike.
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

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<conv::ConvInteger>("ConvInteger"),
    entry::<conv::QLinearConv>("QLinearConv"),
    entry::<mat_mul::QLinearMatMul>("QLinearMatMul"),
    entry::<DequantizeLinear>("DequantizeLinear").in_domain(MICROSOFT),
    entry::<mat_mul::DynamicQuantizeMatMul>("DynamicQuantizeMatMul").in_domain(MICROSOFT),
    entry::<mat_mul::MatMulIntegerToFloat>("MatMulIntegerToFloat").in_domain(MICROSOFT),
    entry::<mat_mul::QGemm>("QGemm").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearAdd").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearAveragePool").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearConcat").in_domain(MICROSOFT),
    entry::<conv::QLinearConv>("QLinearConv").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearGlobalAveragePool").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearLeakyRelu").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearMul").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearReduceMean").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearSigmoid").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearSoftmax").in_domain(MICROSOFT),
    entry::<real::QLinear>("QLinearWhere").in_domain(MICROSOFT),
    entry::<QuantizeLinear>("QuantizeLinear").in_domain(MICROSOFT),
];
