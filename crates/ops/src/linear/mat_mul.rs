use sardonyx_kernels::gemm::{self, Epilogue, Matrix, PackedHalf, PackedMatrix};

use super::Layer;
use super::batch::{GemmBatch, product_shape};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<MatMul>("MatMul")
    .gradient(backward)
    .with_properties(Properties::WRAPS_AROUND)
    .with_properties(Properties::REDUCES)];

/// Weights are prepacked in 16 bits only for a memory-bound GEMM: small ones stay in cache, and many rows hide loads.
const MIN_NARROWED: usize = 32 << 10;
const MANY_ROWS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatMul;

impl Op for MatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, product_shape(cx.shape(0)?, cx.shape(1)?)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        let stack = GemmBatch::new(cx.input(0)?.shape(), cx.input(1)?.shape(), output.shape()).joined();
        match output.dtype() {
            DType::F32 => multiply_each(cx, &stack, &mut output, |cpu, left, right, output| {
                gemm::multiply(cpu, left, right, Epilogue::default(), output)
            }),
            dtype => with_type!(dtype, T in [f64, i32, i64, u32, u64] => {
                multiply_each::<T>(cx, &stack, &mut output, |cpu, left, right, output| {
                    naive_gemm(cpu.threads, left, right.elements, right.columns, output)
                })
            }),
        }?;
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if !cx.is_constant(1) || cx.dtype(1)? != DType::F32 || cx.rank(1)? != 2 {
            return Ok(None);
        }
        let right = cx.constant(1)?;
        let shape @ [depth, columns] = [right.shape()[0], right.shape()[1]];
        let right = Matrix::row_major(right.as_slice()?, depth, columns);
        let has_many_rows =
            cx.shape(0).is_ok_and(|left| left.iter().rev().skip(1).any(|size| size.size() > Some(MANY_ROWS)));
        let may_narrow = !has_many_rows && right.elements.len() >= MIN_NARROWED;
        let layer = if let Some(half) = may_narrow.then(|| PackedHalf::new(cpu, right)).transpose()?.flatten()
        {
            Layer::dense("DenseNarrow", shape, half.size_in_bytes(), move |cx, epilogue, output| {
                half.multiply(cx.cpu, cx.input(0)?.as_slice()?, epilogue, output.as_mut_slice()?)
            })
        } else {
            let packed = PackedMatrix::new(cpu, right)?;
            Layer::dense("Dense", shape, packed.size_in_bytes(), move |cx, epilogue, output| {
                gemm::multiply_packed(
                    cx.cpu,
                    cx.input(0)?.as_slice()?,
                    &packed,
                    epilogue,
                    output.as_mut_slice()?,
                )
            })
        };
        Ok(Replacement::new(layer, [Operand::Input(0)]))
    }

    fn flops(&self, cx: &Run) -> u64 {
        multiplications(cx).map_or(0, |count| 2 * count as u64)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, MatMul(..inputs))?])
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        cx.shape(0).ok()?.last()?.size()
    }

    fn is_contraction(&self) -> bool {
        true
    }
}

/// The number of multiply-adds: the output's element count times K, the last axis of the first input.
pub(crate) fn multiplications(cx: &Run) -> Result<usize> {
    let depth = cx.input(0)?.shape().last().copied().unwrap_or(1);
    Ok(depth.saturating_mul(cx.output_shape(0)?.iter().product()))
}

fn multiply_each<T: Arithmetic>(
    cx: &Run,
    stack: &GemmBatch,
    output: &mut Tensor,
    multiply: impl Fn(Cpu, &[T], Matrix<T>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (left, right) = (cx.input(0)?.as_slice::<T>()?, cx.input(1)?.as_slice::<T>()?);
    let cpu = Cpu { threads: cx.cpu.threads.for_work(multiplications(cx)? / 8), ..cx.cpu };
    cpu.divide_chunks(output.as_mut_slice()?, stack.rows * stack.columns, |product, cpu, output| {
        let [left, right] = stack.matrices(product, left, right);
        multiply(cpu, left, Matrix::row_major(right, stack.depth, stack.columns), output)
    })
}

/// A naive GEMM of row-major matrices, for the types that have no tuned kernel.
pub(crate) fn naive_gemm<T: Arithmetic>(
    threads: Threads,
    left: &[T],
    right: &[T],
    columns: usize,
    output: &mut [T],
) -> Result<()> {
    let depth = right.len() / columns.max(1);
    threads.for_rows(output, columns, right.len(), |rows, output| {
        output.fill(T::default());
        for (row, sums) in rows.zip(output.chunks_exact_mut(columns)) {
            for (factor, line) in left[row * depth..].iter().zip(right.chunks_exact(columns)) {
                sums.iter_mut().zip(line).for_each(|(sum, element)| *sum = sum.plus(factor.times(*element)));
            }
        }
        Ok(())
    })
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (mut a, mut b, mut y, mut g) =
        (cx.input(0).to_owned(), cx.input(1).to_owned(), cx.output(0).to_owned(), cx.output_grad(0)?);
    let is_vector = [cx.rank(&a)? == 1, cx.rank(&b)? == 1];
    for (factor, axis, _) in
        [(&mut b, -1i64, is_vector[1]), (&mut a, -2, is_vector[0])].into_iter().filter(|side| side.2)
    {
        for value in [factor, &mut y, &mut g] {
            *value = op!(cx, Unsqueeze(*value, [axis]))?;
        }
    }
    let restored = |cx: &mut Backward, wide: String, side: usize, factor: &str| {
        let summed = cx.sum_batch_axes(&wide, factor, &y, 2)?;
        if is_vector[side] { cx.reshape_like_input(&summed, side) } else { Ok(summed) }
    };
    cx.set_grad(0, |cx| op!(cx, MatMul(g, transposed(cx, &b)?)).and_then(|wide| restored(cx, wide, 0, &a)))?;
    cx.set_grad(1, |cx| {
        if cx.rank(&b)? > 2 || cx.rank(&a)? == 2 || is_vector[1] {
            return op!(cx, MatMul(transposed(cx, &a)?, g)).and_then(|wide| restored(cx, wide, 1, &b));
        }
        // One GEMM over all the rows of the batch replaces a batched MatMul followed by a sum.
        let [rows, g] = [&a, &g].map(|stack| op!(cx, Flatten(stack; axis = -1i64)));
        op!(cx, MatMul(transposed(cx, &rows?)?, g?))
    })
}

fn transposed(cx: &mut Backward, matrices: &str) -> Result<String> {
    let mut order = signed(0..cx.rank(matrices)?);
    order.iter_mut().rev().take(2).zip([-1, 1]).for_each(|(axis, step)| *axis += step);
    op!(cx, Transpose(matrices; perm = order))
}
