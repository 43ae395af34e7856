//! Batched products of operands that are not packed, and may be transposed.

use sardonyx_kernels::gemm::{self, Matrix};
use sardonyx_kernels::prefetch;
use sardonyx_tensor::Shape;

use super::batch::product_shape;
use crate::movement::Permutation;
use crate::prelude::*;

/// The most elements in a matrix that is prefetched.
const MAX_PREFETCHED: usize = 1024;

/// MatMul of transposed operands, which it reads in place.
#[derive(Clone, Debug, PartialEq)]
pub struct StridedMatMul(pub [Option<Permutation>; 2]);

fn permuted<T: Clone>(items: &[T], permutation: Option<&Permutation>) -> SmallVec<[T; 6]> {
    permutation.map_or_else(|| items.into(), |order| order.iter().map(|&axis| items[axis].clone()).collect())
}

impl Op for StridedMatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let [left, right] =
            [permuted(cx.shape(0)?, self.0[0].as_ref()), permuted(cx.shape(1)?, self.0[1].as_ref())];
        cx.set_shape(0, product_shape(&left, &right)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        multiply(cx, self.0.each_ref().map(Option::as_ref))
    }

    fn name(&self) -> Cow<'static, str> {
        "MatMul".into()
    }

    fn flops(&self, cx: &Run) -> u64 {
        let depth =
            cx.input(0).ok().and_then(|left| permuted(left.shape(), self.0[0].as_ref()).last().copied());
        cx.output_shape(0)
            .map_or(0, |shape| 2 * (shape.iter().product::<usize>() * depth.unwrap_or(0)) as u64)
    }

    fn is_contraction(&self) -> bool {
        true
    }
}

/// An operand as a stack of matrices.
struct Stack {
    shape: Shape,
    strides: strided::Strides,
}

impl Stack {
    /// A vector gains an axis at `axis`.
    fn new(tensor: &Tensor, permutation: Option<&Permutation>, axis: usize) -> Self {
        let strides = strided::broadcast(tensor.shape(), tensor.rank());
        let mut stack =
            Self { shape: permuted(tensor.shape(), permutation), strides: permuted(&strides, permutation) };
        if tensor.rank() == 1 {
            stack.shape.insert(axis, 1);
            stack.strides.insert(axis, 0);
        }
        stack
    }

    /// Takes the last two axes, and leaves the strides that broadcast the others to `rank` axes.
    fn pop<'a, T>(&mut self, elements: &'a [T], rank: usize) -> Matrix<'a, T> {
        let own = self.shape.len() - 2;
        let strides = [0, 1].map(|axis| self.strides[own + axis] as usize);
        self.strides.truncate(own);
        self.strides.insert_many(0, std::iter::repeat_n(0, rank - own));
        Matrix { elements, rows: self.shape[own], columns: self.shape[own + 1], strides }
    }
}

pub(super) fn multiply(cx: &mut Run, permutations: [Option<&Permutation>; 2]) -> Result<()> {
    let (left, right, mut output) = (cx.input(0)?, cx.input(1)?, cx.allocate(0)?);
    let stacks = [Stack::new(left, permutations[0], 0), Stack::new(right, permutations[1], 1)];
    let shape = &cx.output_shape(0)?[..stacks[0].shape.len().max(stacks[1].shape.len()) - 2];
    // Signed integers use the unsigned kernels, as wrapping arithmetic gives the same bits.
    match (output.dtype(), output.dtype().size()) {
        _ if left.is_empty() => output.bytes_mut().map(|sums| sums.fill(0)),
        (DType::F32, _) => multiply_stacks::<f32>(cx, stacks, shape, &mut output),
        (DType::F64, _) => multiply_stacks::<f64>(cx, stacks, shape, &mut output),
        (_, 4) => multiply_stacks::<u32>(cx, stacks, shape, &mut output),
        (_, 8) => multiply_stacks::<u64>(cx, stacks, shape, &mut output),
        (dtype, _) => bail!(Unsupported, "it does not take {dtype}"),
    }?;
    cx.set(0, output)
}

fn multiply_stacks<T: Arithmetic>(
    cx: &Run,
    [mut a, mut b]: [Stack; 2],
    shape: &[usize],
    output: &mut Tensor,
) -> Result<()> {
    let (mut left, right) =
        (a.pop(cx.input(0)?.bits::<T>()?, shape.len()), b.pop(cx.input(1)?.bits::<T>()?, shape.len()));
    let mut pairs = Walk::new(shape, [&a.strides, &b.strides]);
    // Products that share their right matrix are more rows of one.
    if let strided::Axis { size, strides: [stride @ (1..), 0] } = pairs.clone().pop()
        && (left.rows == 1 || stride as usize == left.rows * left.strides[0])
    {
        pairs.pop();
        (left.strides[0], left.rows) = (stride as usize / left.rows, left.rows * size);
    }
    let multiply = |cpu: Cpu, [a, b]: [isize; 2], output: &mut [T]| {
        let [left, right] = [(left, a), (right, b)]
            .map(|(first, at)| Matrix { elements: &first.elements[at as usize..], ..first });
        gemm::multiply(cpu, left, right, output)
    };
    let (len, output) = (left.rows * right.columns, output.bits_mut::<T>()?);
    let work = (len + right.columns).saturating_mul(left.columns) / 8 + 64;
    if pairs.count() >= 16 * cx.cpu.threads.count() {
        return cx.cpu.threads.for_rows(output, len, work, |products, output| {
            let starts = pairs.from(products.start).zip(pairs.from(products.start + 1));
            starts.zip(output.chunks_exact_mut(len)).try_for_each(|((starts, next), output)| {
                // A small transposed matrix is read in an order that the processor does not foresee.
                for (matrix, at) in [left, right].into_iter().zip(next) {
                    let span =
                        (matrix.rows - 1) * matrix.strides[0] + (matrix.columns - 1) * matrix.strides[1] + 1;
                    prefetch(
                        &matrix.elements[at as usize..]
                            [..if span <= MAX_PREFETCHED && matrix.strides[1] > 1 { span } else { 0 }],
                    );
                }
                multiply(cx.cpu.serial(), starts, output)
            })
        });
    }
    let cpu = Cpu { threads: cx.cpu.threads.for_work(work.saturating_mul(pairs.count())), ..cx.cpu };
    cpu.divide_chunks(output, len, |product, cpu, output| {
        multiply(cpu, pairs.from(product).next().unwrap_or_default(), output)
    })
}
