use std::hint::select_unpredictable;

use sardonyx_kernels::reduce::Extreme;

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
    fn rank<T: Arithmetic>(
        &self,
        cpu: Cpu,
        input: &[T],
        shape @ [outer, size, inner]: [usize; 3],
        output: &mut [i64],
    ) -> Result<()> {
        let count = output.len() / (outer * inner);
        if inner > 1 {
            let (mut lines, mut found) = (Scratch::new(input.len())?, Scratch::new(output.len())?);
            Region::transposing(shape).copy(cpu, input, &mut lines)?;
            self.rank(cpu, &lines, [outer * inner, size, 1], &mut found)?;
            return Region::transposing([outer, inner, count]).copy(cpu, &found, output);
        }
        ensure_memory(count * cpu.threads.count(), 4 * size_of::<(u64, usize)>())?;
        cpu.threads.for_rows(output, count, 2 * size + 16 * count, |lines, output| {
            let mut least = Vec::new();
            for (line, output) in
                input[lines.start * size..].chunks_exact(size).zip(output.chunks_exact_mut(count))
            {
                vectorized!(cpu.isa, self.find_best(line, count, &mut least));
                output.iter_mut().zip(&least).for_each(|(to, (_, index))| *to = *index as i64);
            }
            Ok(())
        })
    }

    /// Finds the `count` best elements' keys and indices, sorted. Most elements cost one vectorised comparison with a
    /// bound that rises as better ones are found.
    #[inline(always)]
    fn find_best<T: Arithmetic>(&self, line: &[T], count: usize, least: &mut Vec<(u64, usize)>) {
        const GROUP: usize = 32;
        /// Up to this many are kept in order as they come.
        const FEW: usize = 12;
        let flip = if self.largest { u64::MAX } else { 0 };
        let (mut bound, mut last) = (None, T::ZERO);
        least.clear();
        for (first, group) in (0..).step_by(GROUP).zip(line.chunks(GROUP)) {
            let mut candidates = u32::MAX >> (GROUP - group.len());
            if let (Some(_), Ok(group)) = (bound, <&[T; GROUP]>::try_from(group)) {
                let losers = match self.largest {
                    true => (0..GROUP).fold(0, |bits, at| bits | u32::from(group[at] <= last) << at),
                    false => (0..GROUP).fold(0, |bits, at| bits | u32::from(group[at] >= last) << at),
                };
                candidates &= !losers;
            }
            while candidates != 0 {
                let index = first + candidates.trailing_zeros() as usize;
                let entry = (sort_key(line[index]) ^ flip, index);
                candidates &= candidates - 1;
                if count <= FEW {
                    // Each place keeps the lesser of its own entry and the one that is carried on, with no branch.
                    let mut carried = entry;
                    for own in least.iter_mut() {
                        let moves = entry.0 < own.0;
                        (*own, carried) = select_unpredictable(moves, (carried, *own), (*own, carried));
                    }
                    least.extend((least.len() < count).then_some(carried));
                } else if bound.is_none_or(|bound| entry.0 < bound) {
                    least.push(entry);
                }
            }
            if least.len() >= if count <= FEW { count } else { 2 * count } {
                if count > FEW {
                    keep_least(least, count);
                }
                (bound, last) = (Some(least[count - 1].0), line[least[count - 1].1]);
            }
        }
        if count > FEW {
            keep_least(least, count);
            least.sort_unstable();
        }
    }
}

/// Keeps the `count` smallest candidates, with the largest of them last.
fn keep_least(candidates: &mut Vec<(u64, usize)>, count: usize) {
    candidates.select_nth_unstable(count - 1);
    candidates.truncate(count);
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
        let axis = resolve_axis(self.axis, input.rank())?;
        let (is_one, shape) = (output.shape()[axis] == 1, around_axis(input.shape(), axis));
        // NaN ranks highest, so only the search for a maximum agrees with ArgMax's rule.
        if is_one && self.largest {
            Extreme { is_max: true, takes_last: false }.find(cx.cpu, input, shape, output.as_mut_slice()?)?;
            return cx.set(0, output);
        }
        with_type!(input.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => {
            self.rank::<T>(cx.cpu, input.as_slice()?, shape, output.as_mut_slice()?)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::beside(self.axis, cx, input, axis)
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
