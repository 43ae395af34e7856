use super::DenseWeights;
use super::batch::product_shape;
use super::doubles::DenseDoubles;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<MatMul>("MatMul")
    .quantization(Quantization::Weighted(weights))
    .gradient(backward)
    .with_properties(Properties::WRAPS_AROUND)
    .with_properties(Properties::REDUCES)];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatMul;

impl Op for MatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, product_shape(cx.shape(0)?, cx.shape(1)?)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        super::strided::multiply(cx, [None; 2])
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::product(cx, input, axis)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if let Some(dense) = DenseDoubles::of(cx, cpu)? {
            return Ok(Replacement::new(dense, [Operand::Input(0)]));
        }
        Ok(DenseWeights::of(cx, cpu)?
            .and_then(|weights| Replacement::new(weights.layer(), [Operand::Input(0)])))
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

fn weights(_: &Node, ranks: &[Option<usize>]) -> Vec<WeightUse> {
    match *ranks {
        [None, Some(2)] => WeightUse::one(1, 1, WeightKind::Matrix { adds_bias: false }),
        [None, Some(rank @ 3..)] => WeightUse::one(1, rank - 1, WeightKind::Stored),
        [Some(rank @ 2..), None] => WeightUse::one(0, rank - 2, WeightKind::Stored),
        _ => Vec::new(),
    }
}
