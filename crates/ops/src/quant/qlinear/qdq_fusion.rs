//! QDQ fusion: turns a float MatMul or Conv whose inputs come from DequantizeLinear into its integer form.

use crate::linear::{MatMul, MatMulInteger};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::quant::qdq::DequantizeLinear;
use crate::window::{ByteConv, ConvNhwc};

/// The largest K for which a sum of K products of two bytes cannot overflow an `i32`.
const MAX_K: usize = i32::MAX as usize / (255 * 255);

/// The inputs of a DequantizeLinear from 8 bits to float32, and the Transpose that follows it, if any.
struct QuantizedOperand {
    codes: ValueId,
    scales: ValueId,
    zero_points: Option<ValueId>,
    /// The quantisation axis after the Transpose, or `None` for per-tensor quantisation.
    axis: Option<usize>,
    transpose: Option<Transpose>,
}

impl QuantizedOperand {
    fn of(program: &Program, value: ValueId) -> Option<Self> {
        fn made_by<T: Op>(program: &Program, value: ValueId) -> Option<(&T, &Inputs)> {
            program.produced_by(value).or_else(|| program.folded_from(value))
        }
        let transposed = made_by::<Transpose>(program, value);
        let (op, inputs) = made_by::<DequantizeLinear>(
            program,
            transposed.map_or(Some(value), |(_, inputs)| inputs.optional(0))?,
        )?;
        let (codes, scales, rank) = (inputs.optional(0)?, inputs.optional(1)?, program.fact(value).rank()?);
        let is_supported = matches!(program.dtype(codes), DType::U8 | DType::I8)
            && [value, scales].map(|each| program.dtype(each)) == [DType::F32; 2]
            && op.granularity.block_size.is_none();
        let mut axis = (program.fact(scales).count()? != 1)
            .then(|| resolve_axis(op.granularity.axis, rank))
            .transpose()
            .ok()?;
        if let Some(((transpose, _), before)) = transposed.zip(axis) {
            axis = transpose.permutation(rank).ok()?.iter().position(|&source| source == before);
        }
        let transpose = transposed.map(|(transpose, _)| transpose.clone());
        is_supported.then_some(Self { codes, scales, zero_points: inputs.optional(2), axis, transpose })
    }

    /// The quantised data, transposed if need be, and the scales and zero points reshaped to `shape`.
    fn operands(self, to: &mut Program, shape: &[i64]) -> Result<(ValueId, ValueId, Option<ValueId>)> {
        let codes = self.transpose.map_or(Ok(self.codes), |transpose| to.add(transpose, [self.codes]))?;
        let mut reshaped = |value| to.reshape(value, shape.iter().copied());
        Ok((codes, reshaped(self.scales)?, self.zero_points.map(reshaped).transpose()?))
    }
}

/// Recomputes `value` with integer accumulation, if it is a MatMul or Conv of dequantised 8-bit inputs.
/// Dead-code elimination must not have run since constant folding, as it drops the weights' folded DequantizeLinear.
pub fn fuse_qdq(to: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some((data, weights, conv)) = find(to, value) else { return Ok(None) };
    let ((data, scale, zero), (weights, scales, zeros)) =
        (data.operands(to, &[])?, weights.operands(to, &[-1])?);
    let operands = [Some(data), Some(weights), zero, zeros];
    let sums = match conv {
        Some(conv) => to.add(ByteConv(conv), operands)?,
        None => to.add(MatMulInteger, operands)?,
    };
    let (sums, output_scale) = (to.cast(sums, DType::F32)?, to.times(scale, scales)?);
    to.times(sums, output_scale).map(Some)
}

fn find(program: &Program, value: ValueId) -> Option<(QuantizedOperand, QuantizedOperand, Option<ConvNhwc>)> {
    let node = program.producer(value)?;
    let shape = program.fact(node.inputs.optional(1)?).weight()?.shape();
    let conv = node.op.downcast::<ConvNhwc>().filter(|conv| conv.gains_by_integers(shape));
    let (channel_axis, depth) = match (conv, shape) {
        (Some(_), [_, filter @ ..]) => (0, filter.iter().product()),
        (None, &[depth, _]) if node.op.is::<MatMul>() => (1, depth),
        _ => return None,
    };
    let (data, weights) = (
        QuantizedOperand::of(program, node.inputs.optional(0)?)?,
        QuantizedOperand::of(program, node.inputs.optional(1)?)?,
    );
    let fits = depth <= MAX_K && data.axis.is_none() && weights.axis.is_none_or(|axis| axis == channel_axis);
    fits.then(|| (data, weights, conv.cloned()))
}
