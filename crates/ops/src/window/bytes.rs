//! Integer convolution of 8-bit images, for ConvInteger, QLinearConv and QDQ fusion.

use sardonyx_kernels::conv::Int8Filters;
use sardonyx_kernels::gemm::{Bytes, Matrix, Requantization, Sums};
use sardonyx_tensor::Shape;

use super::conv::ConvNhwc;
use crate::linear::{IntegerLayer, IntegerWeights};
use crate::prelude::*;

/// The largest K for which a sum of K products of two bytes is exact in float32.
const MAX_EXACT_K: usize = (1 << 24) / (255 * 255);

/// An integer convolution with `i32` NHWC output. Inputs: an NHWC image, weights in ONNX's layout, and
/// optionally the image's scalar zero point and the weights' zero points, per tensor or per output channel.
pub(crate) struct ByteConv(pub ConvNhwc);

impl Read for ByteConv {
    fn read(node: &mut NodeReader) -> Result<Self> {
        ConvNhwc::read(node).map(Self)
    }
}

impl Lower for ByteConv {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (image, weights) = (inputs.get(0)?, inputs.get(1)?);
        let axes = 0..to.rank(weights)? as i64;
        let shape: Shape = axes.map(|axis| to.known_size(weights, axis)).collect::<Result<_>>()?;
        sardonyx_tensor::element_count(&shape)?;
        self.0.output_shape(to.shape(image), &dims_of(&shape))?;

        let zero = inputs.optional(2).map_or_else(|| to.scalar(0.0, to.dtype(image)), Ok)?;
        let zeros = inputs.optional(3).map_or_else(|| to.scalar(0.0, to.dtype(weights)), Ok)?;
        let zeros = to.reshape(zeros, [-1])?;
        let zeros = to.expand(zeros, [shape[0] as i64])?;
        let zeros = to.add(Require::Shape("w_zero_point", vec![Some(shape[0])]), [zeros])?;

        let (operands, is_shallow) =
            ([image, weights, zero, zeros], shape[1..].iter().product::<usize>() <= MAX_EXACT_K);
        Ok(smallvec![match is_shallow && !self.0.gains_by_integers(&shape) {
            true => self.in_floats(to, operands)?,
            false => to.add(ConvolveBytes(self.0), operands)?,
        }])
    }
}

impl ByteConv {
    fn in_floats(self, to: &mut Program, operands: [ValueId; 4]) -> Result<ValueId> {
        let [image, weights, zero, zeros] = operands.map(|operand| to.cast(operand, DType::F32));
        let (image, weights) = (to.minus(image?, zero?)?, weights?);
        let zeros = to.unsqueeze(zeros?, 1..to.rank(weights)? as i64)?;
        let weights = to.minus(weights, zeros)?;
        let sums = to.add(self.0, [image, weights])?;
        to.cast(sums, DType::I32)
    }
}

/// The primitive op for a [`ByteConv`], with all four inputs present.
#[derive(Clone, Debug, PartialEq)]
struct ConvolveBytes(ConvNhwc);

impl ConvolveBytes {
    fn pack(&self, cpu: Cpu, weights: &Tensor, zero_points: &Tensor) -> Result<Packed> {
        let shape = weights.shape();
        let matrix = Matrix::row_major(weights.bytes(), shape[0], shape[1..].iter().product());
        let source = Bytes { matrix, signed: weights.dtype() == DType::I8, zero_points: zero_points.bytes() };
        let filters = self.0.with_params(shape, |params| Int8Filters::new(cpu, source, shape, params))?;
        Ok(Packed { op: self.0.clone(), shape: shape.into(), filters })
    }
}

impl Op for ConvolveBytes {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I32);
        self.0.infer(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        let packed = self.pack(cx.cpu, cx.input(1)?, cx.input(3)?)?;
        packed.apply(cx, cx.optional(2), Requantization::default(), Sums::Exact(output.as_mut_slice()?))?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if !cx.is_constant(1) || !cx.is_constant(3) {
            return Ok(None);
        }
        Ok(IntegerLayer::replacement(self.pack(cpu, &cx.constant(1)?, &cx.constant(3)?)?))
    }

    fn flops(&self, cx: &Run) -> u64 {
        self.0.flops(cx)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        self.0.steps_per_element(cx)
    }
}

struct Packed {
    op: ConvNhwc,
    shape: Shape,
    filters: Int8Filters,
}

impl IntegerWeights for Packed {
    fn name(&self) -> &'static str {
        if self.op.groups > 1 && self.shape[1] == 1 { "ConvDepthwiseInteger" } else { "ConvInteger" }
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        self.op.output_shape(cx.shape(0).ok(), &dims_of(&self.shape))
    }

    fn apply(&self, cx: &Run, zero_point: Option<&Tensor>, stages: Requantization, sums: Sums) -> Result<()> {
        let image = cx.input(0)?;
        let axes = self.op.window.window_axes(image.shape(), &self.shape[2..], cx.output_shape(0)?);
        let count = image.shape()[..=axes.len()].iter().product();
        let matrix = Matrix::row_major(image.bytes(), count, self.shape[1] * self.op.groups);
        let zero_points = zero_point.map_or(&[][..], Tensor::bytes);
        let pixels = Bytes { matrix, signed: image.dtype() == DType::I8, zero_points };
        self.filters.apply(cx.cpu, image.shape()[0], &axes, pixels, stages, sums)
    }

    fn matrix_shape(&self) -> [usize; 2] {
        [self.shape[1..].iter().product(), self.shape[0]]
    }
}
