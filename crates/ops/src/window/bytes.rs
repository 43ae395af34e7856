//! Integer convolution of 8-bit images, for ConvInteger, QLinearConv and QDQ fusion.

use sardonyx_kernels::conv::Int8Filters;
use sardonyx_kernels::gemm::{Bytes, Epilogue, Matrix};
use sardonyx_tensor::Shape;

use super::conv::ConvNhwc;
use crate::linear::{Layer, Weights, sums_in};
use crate::prelude::*;

/// The largest K for which a sum of K products of two bytes is exact in float32.
const MAX_EXACT_K: usize = (1 << 24) / (255 * 255);

/// Each group is a GEMM of its own, so a convolution with more groups uses the naive float64 kernel instead.
const MAX_PRODUCTS: usize = 256;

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
        Ok(smallvec![match self.0.groups {
            2.. if is_shallow => self.in_floats(to, operands, DType::F32)?,
            ..=MAX_PRODUCTS => self.in_products(to, operands, &shape)?,
            _ => self.in_floats(to, operands, DType::F64)?,
        }])
    }
}

impl ByteConv {
    fn in_floats(self, to: &mut Program, operands: [ValueId; 4], dtype: DType) -> Result<ValueId> {
        let [image, weights, zero, zeros] = operands.map(|operand| to.cast(operand, dtype));
        let (image, weights) = (to.minus(image?, zero?)?, weights?);
        let zeros = to.unsqueeze(zeros?, 1..to.rank(weights)? as i64)?;
        let weights = to.minus(weights, zeros)?;
        let sums = to.add(self.0, [image, weights])?;
        to.cast(sums, DType::I32)
    }

    fn in_products(self, to: &mut Program, operands: [ValueId; 4], shape: &[usize]) -> Result<ValueId> {
        let [image, weights, zero, zeros] = operands;
        let (groups, op) = (self.0.groups, ConvolveBytes(ConvNhwc { groups: 1, ..self.0 }));
        if groups == 1 {
            return to.add(op, operands);
        }
        let mut channels = vec![None; shape.len()];
        channels[shape.len() - 1] = Some(groups * shape[1]);
        let image = to.add(Require::Shape("its input, with the channels last,", channels), [image])?;
        let mut products = Vec::new();
        for group in 0..groups {
            let mut own = |value, axis, count: usize| {
                to.slice(value, axis, (group * count) as i64, ((group + 1) * count) as i64)
            };
            let operands = [
                own(image, -1, shape[1])?,
                own(weights, 0, shape[0] / groups)?,
                zero,
                own(zeros, 0, shape[0] / groups)?,
            ];
            products.push(to.add(op.clone(), operands)?);
        }
        to.concat(products, -1)
    }
}

/// The primitive op for a [`ByteConv`] of one group, with all four inputs present.
#[derive(Clone, Debug, PartialEq)]
struct ConvolveBytes(ConvNhwc);

impl ConvolveBytes {
    fn pack(&self, cpu: Cpu, weights: &Tensor, zero_points: &Tensor) -> Result<Packed> {
        let shape = weights.shape();
        let matrix = Matrix::row_major(weights.bytes(), shape[0], shape[1..].iter().product());
        let source = Bytes { matrix, signed: weights.dtype() == DType::I8, zero_points: zero_points.bytes() };
        Ok(Packed {
            op: self.0.clone(),
            shape: shape.into(),
            filters: Int8Filters::new(cpu.isa, source, &shape[2..])?,
        })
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
        packed.convolve(cx, cx.input(2)?, Epilogue::default(), &mut output)?;
        cx.set(0, output)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        use Operand::{Absent, Input};
        if !cx.is_constant(1) || !cx.is_constant(3) {
            return Ok(None);
        }
        let packed = self.pack(cpu, &cx.constant(1)?, &cx.constant(3)?)?;
        Ok(Replacement::new(Layer::new(packed, DType::I32), [Input(0), Absent, Absent, Absent, Input(2)]))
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

impl Packed {
    fn convolve(&self, cx: &Run, zero_point: &Tensor, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        let image = cx.input(0)?;
        let window_axes = self.op.window.window_axes(image.shape(), &self.shape[2..], output.shape());
        let count = image.shape()[..=window_axes.len()].iter().product();
        let matrix = Matrix::row_major(image.bytes(), count, self.shape[1]);
        let pixels = Bytes { matrix, signed: image.dtype() == DType::I8, zero_points: zero_point.bytes() };
        self.filters.apply(cx.cpu, image.shape()[0], &window_axes, pixels, sums_in(output, epilogue)?)
    }
}

impl Weights for Packed {
    fn name(&self) -> &'static str {
        "ConvInteger"
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        self.op.output_shape(cx.shape(0).ok(), &dims_of(&self.shape))
    }

    fn apply(&self, cx: &Run, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        self.convolve(cx, cx.input(Layer::ZERO_POINT)?, epilogue, output)
    }

    fn multiplications(&self, cx: &Run) -> Result<usize> {
        self.op.multiplications(cx, &self.shape)
    }

    fn bytes(&self) -> usize {
        self.shape.iter().product()
    }
}
