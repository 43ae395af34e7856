//! The primitive op that runs a recurrent layer's loop over time.

use std::iter::zip;
use std::sync::{Mutex, PoisonError};

use super::cell::{Cell, Kind, Real, Row};
use super::weights::{Weights, pack};
use crate::prelude::*;

const GATES: usize = 0;
const WEIGHTS: usize = 1;
const QUANTIZATION: [usize; 2] = [2, 3];
const LENGTHS: usize = 4;
const FIRST_STATES: [usize; 2] = [5, 6];
const EXTRA: usize = 7;

/// An R of up to this many bytes stays in each core's cache, so the cores do best with sequences of their own.
const CACHED_WEIGHTS: usize = 400 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Direction {
    pub reversed: bool,
    pub cell: Cell,
}

/// Inputs start with the projections, `[time, batch, gates]`. Outputs: all hidden states, the final hidden state, and
/// the final cell state, which is meaningful only for an LSTM.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrence {
    pub kind: Kind,
    pub directions: Vec<Direction>,
    pub hidden_size: Option<i64>,
    /// The prepacked R, which replaces the inputs for R and its scales and zero points.
    pub packed: Option<Shared<Vec<[Weights; 2]>>>,
}

/// One direction of some sequences, from `first` on.
struct Task<'a, T> {
    index: usize,
    first: usize,
    weights: &'a [Weights; 2],
    lengths: &'a [i64],
    by_time: Vec<&'a mut [T]>,
    states: [&'a mut [T]; 2],
}

impl Recurrence {
    fn run_all<T: Real>(&self, cx: &Run, outputs: &mut [Tensor; 3], weights: &[[Weights; 2]]) -> Result<()> {
        let [time, count, batch, size] = std::array::from_fn(|axis| outputs[0].shape()[axis]);
        ensure_memory(batch, size_of::<Task<T>>())?;
        let lengths = cx.optional_ints(LENGTHS)?.unwrap_or_else(|| smallvec![time as i64; batch]);
        let in_range = lengths.iter().all(|length| (0..=time as i64).contains(length));
        ensure!(in_range, "its sequence lengths {lengths:?} must be from 0 to {time}");

        let is_cached = weights[0][0].size_in_bytes() <= CACHED_WEIGHTS;
        // Quantised states share one scale, which depends on the whole batch.
        let splits = is_cached && matches!(weights[0][0], Weights::Floats(_));
        let rows = if splits && batch >= 8 { batch.div_ceil(2 * batch.div_ceil(24)) } else { batch };
        let parts = batch.div_ceil(rows);
        ensure_memory(time * count * parts, 2 * size_of::<&[T]>())?;
        let [all, hidden, cell] = outputs.each_mut().map(|output| {
            let by_direction = output.as_mut_slice::<T>()?.chunks_exact_mut(batch * size);
            Result::<_>::Ok(by_direction.flat_map(|states| states.chunks_mut(rows * size)))
        });
        let task = |(number, (hidden, cell)): (usize, _)| {
            let (index, first) = (number / parts, number % parts * rows);
            let lengths = &lengths[first..batch.min(first + rows)];
            Task {
                index,
                first,
                weights: &weights[index],
                lengths,
                by_time: Vec::new(),
                states: [hidden, cell],
            }
        };
        let mut tasks: Vec<_> = zip(hidden?, cell?).enumerate().map(task).collect();
        all?.enumerate().for_each(|(number, part)| tasks[number % (count * parts)].by_time.push(part));
        let tasks: Vec<_> = tasks.into_iter().map(Mutex::new).collect();
        let cpu = Cpu { threads: cx.cpu.threads.for_work(time * batch * size * size), ..cx.cpu };
        let run = |index: usize, cpu: Cpu| {
            self.run_direction(cx, cpu, &mut tasks[index].lock().unwrap_or_else(PoisonError::into_inner))
        };
        // The threads share each direction of a larger R, so that each has only a part of it to keep in its cache.
        if is_cached {
            cpu.divide(tasks.len(), run)
        } else {
            (0..tasks.len()).try_for_each(|index| run(index, cpu))
        }
    }

    fn run_direction<T: Real>(&self, cx: &Run, cpu: Cpu, task: &mut Task<T>) -> Result<()> {
        let Task { index, first, weights, lengths, .. } = *task;
        let (Direction { reversed, cell: rule }, count, batch) =
            (&self.directions[index], self.directions.len(), lengths.len());
        let own = |input: usize| -> Result<Option<&[T]>> {
            let all = cx.optional(input).map(Tensor::as_slice).transpose()?;
            Ok(all.and_then(|all| all.chunks(all.len() / count).nth(index)))
        };
        let (gates, extra, size) =
            (cx.input(GATES)?.as_slice::<T>()?, own(EXTRA)?, task.states[0].len() / batch);
        let whole_batch = cx.input(GATES)?.shape()[1];
        for (state, input) in zip(&mut task.states, FIRST_STATES) {
            match own(input)? {
                Some(given) => state.copy_from_slice(&given[first * size..][..batch * size]),
                None => state.fill(T::default()),
            }
            // A sequence of length zero has a final state of zeros.
            let empty = zip(state.chunks_exact_mut(size), lengths).filter(|(_, length)| **length == 0);
            empty.for_each(|(state, _)| state.fill(T::default()));
        }
        task.by_time.iter_mut().for_each(|part| part.fill(T::default()));

        let (width, direct) = (self.kind.gates() * size, self.kind.direct_gates() * size);
        let (mut sums, mut spare, [hidden, cell]) =
            (Scratch::<T>::new(batch * direct)?, Scratch::new(batch * size)?, &mut task.states);
        for done in 0..lengths.iter().copied().max().unwrap_or(0) {
            cx.control.check()?;
            weights[0].multiply(cpu, done as usize, hidden, &mut sums)?;
            for finishes in [false, true].into_iter().take(if direct < width { 2 } else { 1 }) {
                if finishes {
                    spare.copy_from_slice(cell);
                    weights[1].multiply(cpu, done as usize, &spare, cell)?;
                }
                for (row, &length) in lengths.iter().enumerate().filter(|(_, length)| done < **length) {
                    let (time, states) = (
                        (if *reversed { length - 1 - done } else { done }) as usize,
                        row * size..(row + 1) * size,
                    );
                    let row = Row {
                        isa: cpu.isa,
                        projected: &gates[((time * whole_batch + first + row) * count + index) * width..]
                            [..width],
                        sums: &mut sums[row * direct..][..direct],
                        extra,
                        hidden: &mut hidden[states.clone()],
                        cell: &mut cell[states.clone()],
                    };
                    if finishes {
                        rule.finish(row)
                    } else {
                        rule.step(row)
                    }
                    task.by_time[time][states.clone()].copy_from_slice(&hidden[states]);
                }
            }
        }
        Ok(())
    }

    fn pack(
        &self,
        cpu: Cpu,
        input: impl Fn(usize) -> Result<Tensor>,
        is_quantized: bool,
    ) -> Result<Shared<Vec<[Weights; 2]>>> {
        let quantization =
            if is_quantized { Some([input(QUANTIZATION[0])?, input(QUANTIZATION[1])?]) } else { None };
        pack(cpu, self.kind, &input(WEIGHTS)?, quantization).map(Shared::new)
    }
}

impl Op for Recurrence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let any = || Dim::Unknown;
        let axis =
            |input: usize, axis: usize| cx.shape(input).ok().and_then(|shape| shape.get(axis).cloned());
        let size = self.hidden_size.map(Dim::Known).or_else(|| axis(WEIGHTS, 2)).unwrap_or(any());
        let (time, batch) = (axis(GATES, 0).unwrap_or(any()), axis(GATES, 1).unwrap_or(any()));
        let (count, width) = (Dim::from(self.directions.len()), &size * self.kind.gates() as i64);
        let state: Dims = smallvec![count.clone(), batch.clone(), size.clone()];
        let (extra, extras) =
            if matches!(self.kind, Kind::Lstm { .. }) { ("P", 3) } else { ("a part of B", 1) };
        let wanted: [(_, _, Dims); 6] = [
            ("X times W", GATES, smallvec![any(), any(), &count * &width]),
            ("R", WEIGHTS, smallvec![count.clone(), width, size.clone()]),
            ("sequence_lens", LENGTHS, smallvec![batch.clone()]),
            ("initial_h", FIRST_STATES[0], state.clone()),
            ("initial_c", FIRST_STATES[1], state.clone()),
            (extra, EXTRA, smallvec![count.clone(), &size * extras]),
        ];
        for (name, input, wanted) in wanted {
            cx.shape(input).map_or(Ok(()), |shape| check_shape(shape, &wanted, name))?;
        }
        cx.set_shape(0, Dims::from_iter([time, count, batch, size]))?;
        cx.set_shape(1, state.clone())?;
        cx.set_shape(2, state)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut outputs = [cx.allocate(0)?, cx.allocate(1)?, cx.allocate(2)?];
        let pack_now =
            || self.pack(cx.cpu, |input| cx.input(input).cloned(), cx.optional(QUANTIZATION[0]).is_some());
        let weights = self.packed.clone().map_or_else(pack_now, Ok)?;
        with_type!(outputs[0].dtype(), T in [f32, f64] => self.run_all::<T>(cx, &mut outputs, &weights)?);
        cx.set_all(outputs)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        // Quantised states share one scale, which depends on the whole batch.
        let is_quantized = QUANTIZATION.iter().any(|&input| cx.has(input));
        let own = match input {
            GATES => Some(1),
            LENGTHS => Some(0),
            _ => FIRST_STATES.contains(&input).then_some(1),
        };
        BatchAxis::stays_if(own == Some(axis) && !is_quantized, 2)
    }

    fn batch_axis_in(&self, _: usize, _: usize) -> usize {
        1
    }

    fn output_count(&self) -> usize {
        3
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        let packs = WEIGHTS..=QUANTIZATION[1];
        if !cx.has(WEIGHTS) || packs.clone().any(|input| cx.has(input) && !cx.is_constant(input)) {
            return Ok(None);
        }
        let (hidden_size, packed) = (
            cx.shape(WEIGHTS)?[2].known(),
            Some(self.pack(cpu, |input| cx.constant(input), cx.has(QUANTIZATION[0]))?),
        );
        let inputs = (0..cx.input_count())
            .map(|input| if packs.contains(&input) { Operand::Absent } else { Operand::Input(input) });
        Ok(Replacement::new(Self { hidden_size, packed, ..self.clone() }, inputs))
    }

    fn flops(&self, cx: &Run) -> u64 {
        cx.output_shape(0)
            .map_or(0, |shape| (2 * self.kind.gates() * shape.iter().product::<usize>() * shape[3]) as u64)
    }

    fn held_bytes(&self) -> usize {
        self.packed.iter().flat_map(|all| all.iter().flatten()).map(Weights::size_in_bytes).sum()
    }
}
