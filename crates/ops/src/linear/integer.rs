use sardonyx_kernels::gemm::{Bytes, Matrix, PackedInt8, Requantization, Sums, gemm_int8};

use super::batch::{GemmBatch, product_shape};
use super::mat_mul::multiplications;
use super::{IntegerLayer, IntegerWeights};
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
            gemm_int8(cpu, a, &PackedInt8::new(cpu.isa, b)?, Requantization::default(), Sums::Exact(output))
        })?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        // A zero point may differ along the rows of A or the columns of B, and with more axes along any.
        let is_alike = |zeros: usize| {
            cx.fact(zeros)
                .map_or(true, |fact| fact.count() == Some(1) || zeros != input + 2 && fact.rank() == Some(1))
        };
        if is_alike(2) && is_alike(3) { BatchAxis::product(cx, input, axis) } else { Ok(BatchAxis::Unknown) }
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        let has_one_zero_point = cx.fact(2).map_or(true, |zero_point| zero_point.count() == Some(1));
        if !cx.is_constant(1) || cx.rank(1)? != 2 || (cx.has(3) && !cx.is_constant(3)) || !has_one_zero_point
        {
            return Ok(None);
        }
        let (right, zero_points) = (cx.constant(1)?, cx.has(3).then(|| cx.constant(3)).transpose()?);
        let [depth, columns] = [right.shape()[0], right.shape()[1]];
        let matrix = Matrix::row_major(right.bits()?, depth, columns);
        let packed = PackedInt8::new(cpu.isa, bytes(&right, matrix, zero_points.as_ref(), columns, 0)?)?;
        Ok(IntegerLayer::replacement(packed))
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

impl IntegerWeights for PackedInt8 {
    fn name(&self) -> &'static str {
        "DenseInteger"
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        product_shape(cx.shape(0)?, &dims_of(&self.matrix_shape()))
    }

    fn apply(&self, cx: &Run, zero_point: Option<&Tensor>, stages: Requantization, sums: Sums) -> Result<()> {
        let left = cx.input(0)?;
        let rows = left.shape().iter().rev().skip(1).product();
        let matrix = Matrix::row_major(left.bits()?, rows, self.rows());
        gemm_int8(cx.cpu, bytes(left, matrix, zero_point, rows, 0)?, self, stages, sums)
    }

    fn matrix_shape(&self) -> [usize; 2] {
        [self.rows(), self.columns()]
    }
}
