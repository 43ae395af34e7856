use sardonyx_kernels::gemm::{Bytes, Epilogue, Matrix, PackedInt8, Sums, gemm_int8};

use super::Layer;
use super::batch::{GemmBatch, product_shape};
use super::mat_mul::multiplications;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<MatMulInteger>("MatMulInteger")];

/// The exact `i32` product of two 8-bit inputs, each minus its optional zero points.
/// A has one zero point, one per row of a matrix, or one per row of every matrix in the batch.
/// B has the same choices, per column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatMulInteger;

impl Op for MatMulInteger {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I32);
        cx.set_shape(0, product_shape(cx.shape(0)?, cx.shape(1)?)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (left, right, mut output) = (cx.input(0)?, cx.input(1)?, cx.allocate(0)?);
        let stack = GemmBatch::new(left.shape(), right.shape(), output.shape());
        let GemmBatch { rows, depth, columns, .. } = stack;
        cx.cpu.divide_chunks(output.as_mut_slice()?, rows * columns, |product, cpu, output| {
            let ([a, b], numbers) =
                (stack.matrices(product, left.bits()?, right.bits()?), stack.pair(product));
            let a = bytes(left, Matrix::row_major(a, rows, depth), cx.optional(2), rows, numbers[0])?;
            let b = bytes(right, Matrix::row_major(b, depth, columns), cx.optional(3), columns, numbers[1])?;
            gemm_int8(cpu, a, &PackedInt8::new(cpu.isa, b)?, Sums::Exact(output))
        })?;
        cx.set(0, output)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        let has_one_zero_point = cx.fact(2).map_or(true, |zero_point| zero_point.count() == Some(1));
        if !cx.is_constant(1) || cx.rank(1)? != 2 || (cx.has(3) && !cx.is_constant(3)) || !has_one_zero_point
        {
            return Ok(None);
        }
        let (right, zero_points) = (cx.constant(1)?, cx.has(3).then(|| cx.constant(3)).transpose()?);
        let shape @ [depth, columns] = [right.shape()[0], right.shape()[1]];
        let matrix = Matrix::row_major(right.bits()?, depth, columns);
        let packed = PackedInt8::new(cpu.isa, bytes(&right, matrix, zero_points.as_ref(), columns, 0)?)?;
        let mut layer = Layer::dense("DenseInteger", shape, depth * columns, move |cx, epilogue, output| {
            let (left, rows) = (cx.input(0)?, output.len() / columns);
            let matrix = Matrix::row_major(left.bits()?, rows, depth);
            let left = bytes(left, matrix, cx.optional(Layer::ZERO_POINT), rows, 0)?;
            gemm_int8(cx.cpu, left, &packed, sums_in(output, epilogue)?)
        });
        layer.dtype = DType::I32;
        let terms = [Operand::Input(0), Operand::Absent, Operand::Absent, Operand::Absent, Operand::Input(2)];
        Ok(Replacement::new(layer, terms))
    }

    fn flops(&self, cx: &Run) -> u64 {
        multiplications(cx).map_or(0, |count| 2 * count as u64)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        cx.shape(0).ok()?.last()?.size()
    }
}

/// A GEMM operand: matrix `number` of the batch `stack`, with the zero points of its `lines` rows or columns.
fn bytes<'a>(
    stack: &Tensor,
    matrix: Matrix<'a, u8>,
    zero_points: Option<&'a Tensor>,
    lines: usize,
    number: usize,
) -> Result<Bytes<'a>> {
    let all = zero_points.map_or(Ok(&[][..]), Tensor::bits)?;
    let matrices: usize = stack.shape().iter().rev().skip(2).product();
    let zero_points = match all.len() {
        count if zero_points.is_none() || count == 1 || count == lines => all,
        count if count == matrices * lines => &all[number * lines..][..lines],
        count => bail!(Invalid, "it has {count} zero points for an input of shape {:?}", stack.shape()),
    };
    Ok(Bytes { matrix, signed: stack.dtype() == DType::I8, zero_points })
}

/// Where an integer GEMM stores its result: exact `i32`, or `f32` through the epilogue once a Cast has been fused.
pub(crate) fn sums_in<'a>(output: &'a mut Tensor, epilogue: Epilogue<'a>) -> Result<Sums<'a>> {
    Ok(match output.dtype() {
        DType::I32 => Sums::Exact(output.as_mut_slice()?),
        _ => Sums::Scaled(epilogue, output.as_mut_slice()?),
    })
}
