use super::sort_key;
use crate::indexing::{GatherElements, scatter_back};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("TopK", top_k)
    .adapters(ADAPTERS)
    .gradient(|cx| cx.set_grad(0, |cx| scatter_back(cx, cx.output(1), cx.parse::<TopK>()?.axis)))
    .with_properties(Properties::SELECTS)
    .with_properties(Properties::FINDS_POSITIONS)];

/// Inputs: the data and `k`. Outputs: the `k` largest or smallest elements, and their indices.
fn top_k(node: &mut NodeReader) -> Result<Lowering> {
    let ranking = TopK::read(node)?;
    lowering(|to, inputs| {
        let (x, axis) = (inputs.get(0)?, ranking.axis);
        let indices = to.add(ranking, [x, inputs.get(1)?])?;
        Ok([to.add(GatherElements { axis }, [x, indices])?, indices])
    })
}

/// The primitive op, which outputs only the indices. Ties keep their input order.
#[derive(Clone, Debug, PartialEq)]
struct TopK {
    axis: i64,
    largest: bool,
}

impl Read for TopK {
    fn read(node: &mut NodeReader) -> Result<Self> {
        if node.version() < 10 {
            let count = node.required("k", NodeReader::int)?;
            node.supply_input(1, Tensor::vector(vec![count]));
        }
        // The output is always sorted, which `sorted = 0` also allows.
        node.flag("sorted", true)?;
        Ok(Self { axis: node.int("axis")?.unwrap_or(-1), largest: node.flag("largest", true)? })
    }
}

impl TopK {
    fn rank<T: Number>(&self, threads: Threads, input: &Tensor, output: &mut Tensor) -> Result<()> {
        let axis = resolve_axis(self.axis, input.rank())?;
        let ([_, size, inner], count) = (around_axis(input.shape(), axis), output.shape()[axis]);
        let (input, flip) = (input.as_slice::<T>()?, if self.largest { u64::MAX } else { 0 });
        ensure_memory(count * threads.count(), 4 * size_of::<(u64, usize)>())?;
        threads.for_rows(output.as_mut_slice::<i64>()?, count * inner, 4 * size * inner, |blocks, output| {
            let mut least = Vec::new();
            for (block, output) in blocks.zip(output.chunks_exact_mut(count * inner)) {
                for column in 0..inner {
                    let line = input[block * size * inner + column..].iter().step_by(inner).take(size);
                    find_least(line.map(|&element| sort_key(element) ^ flip), count, &mut least);
                    for (to, (_, index)) in output[column..].iter_mut().step_by(inner).zip(&least) {
                        *to = *index as i64;
                    }
                }
            }
            Ok(())
        })
    }
}

/// Finds the `count` smallest keys and their indices, sorted. Most keys cost one comparison with a shrinking bound.
fn find_least(keys: impl Iterator<Item = u64>, count: usize, least: &mut Vec<(u64, usize)>) {
    let mut bound = u64::MAX;
    least.clear();
    for (index, key) in keys.enumerate() {
        if key <= bound {
            least.push((key, index));
            if least.len() == 2 * count + 16 {
                bound = keep_least(least, count);
            }
        }
    }
    keep_least(least, count);
    least.sort_unstable();
}

/// Keeps the `count` smallest candidates, and returns the largest key among them.
fn keep_least(candidates: &mut Vec<(u64, usize)>, count: usize) -> u64 {
    let highest = candidates.select_nth_unstable(count - 1).1.0;
    candidates.truncate(count);
    highest
}

impl Op for TopK {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        let mut shape = Dims::from(cx.shape(0)?);
        let axis = resolve_axis(self.axis, shape.len())?;
        let size = std::mem::replace(&mut shape[axis], Dim::Unknown);
        cx.set_shape(0, shape.clone())?;
        shape[axis] = cx.one_dim(1, "its k")?;
        let fits = shape[axis].is_negative() != Some(true) && shape[axis].at_most(&size) != Some(false);
        ensure!(fits, "it cannot take {} elements from an axis of size {size}", shape[axis]);
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        with_type!(input.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => {
            self.rank::<T>(cx.cpu.threads, input, &mut output)?;
        });
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}

const ADAPTERS: &[Adapter] = &[
    up(10, |cx| {
        cx.set_input(1, [cx.int("k")?])?;
        cx.discard("k")
    }),
    down(10, |cx| {
        let count = cx.take_ints(1)?.and_then(|counts| counts.first().copied());
        count.into_iter().for_each(|count| cx.set("k", count));
        Ok(())
    }),
    // A sorted result also serves where no order is asked for.
    down(11, |cx| cx.discard("sorted")),
];
