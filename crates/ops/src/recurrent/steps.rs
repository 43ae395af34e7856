//! The loop over time.

use std::iter::zip;
use std::sync::{Mutex, PoisonError};

use sardonyx_kernels::product::{Epilogue, Matrix, PackedMatrix, multiply_packed};
use sardonyx_kernels::{Cpu, Scratch, strided};
use smallvec::smallvec;

use super::cell::{Cell, Real};
use crate::linear::multiply_plainly;
use crate::prelude::*;

const GATES: usize = 0;
const WEIGHTS: usize = 1;
const LENGTHS: usize = 2;
const FIRST_STATES: [usize; 2] = [3, 4];
const PEEPHOLES: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Direction {
    pub reversed: bool,
    pub cell: Cell,
}

/// Takes the projected inputs by time and batch. Gives every hidden state, and the last two states.
#[derive(Clone, Debug, PartialEq)]
pub struct LstmSteps {
    pub directions: Vec<Direction>,
    pub hidden_size: Option<i64>,
    /// Each direction's weights, in place of that input.
    pub packed: Option<Shared<Vec<PackedMatrix>>>,
}

/// Multiplies one direction's hidden states by its weights.
type Multiply<'a, T> = dyn Fn(usize, Cpu, &[T], &mut [T]) -> Result<()> + Sync + 'a;

/// One direction's parts of the outputs.
struct Results<'a, T> {
    by_time: Vec<&'a mut [T]>,
    states: [&'a mut [T]; 2],
}

fn pack(cpu: Cpu, weights: &Tensor) -> Result<Vec<PackedMatrix>> {
    let (elements, &[directions, gates, size]) = (weights.as_slice()?, weights.shape()) else {
        return Err(undetermined());
    };
    let matrix =
        |direction: usize| Matrix::row_major(&elements[direction * gates * size..], gates, size).transposed();
    (0..directions).map(|direction| PackedMatrix::new(cpu, matrix(direction))).collect()
}

impl LstmSteps {
    fn run_all<T: Real>(&self, cx: &Run, outputs: &mut [Tensor; 3], multiply: &Multiply<T>) -> Result<()> {
        let [time, count, batch, size] = std::array::from_fn(|axis| outputs[0].shape()[axis]);
        let lengths =
            if cx.optional(LENGTHS).is_some() { cx.ints(LENGTHS)? } else { smallvec![time as i64; batch] };
        let in_range = lengths.iter().all(|length| (0..=time as i64).contains(length));
        ensure!(in_range, "its sequence lengths {lengths:?} must be from 0 to {time}");

        let [all, hidden, cell] = outputs
            .each_mut()
            .map(|output| output.as_mut_slice::<T>().map(|all| all.chunks_exact_mut(batch * size)));
        let states =
            zip(hidden?, cell?).map(|(hidden, cell)| Results { by_time: Vec::new(), states: [hidden, cell] });
        let mut results: Vec<_> = states.collect();
        all?.enumerate().for_each(|(index, part)| results[index % count].by_time.push(part));
        let results: Vec<_> = results.into_iter().map(Mutex::new).collect();
        let cpu = Cpu { threads: cx.cpu.threads.for_work(time * batch * size * size), ..cx.cpu };
        cpu.divide(count, |index, cpu| {
            let results = &mut results[index].lock().unwrap_or_else(PoisonError::into_inner);
            self.run_direction(cx, cpu, index, &lengths, results, multiply)
        })
    }

    fn run_direction<T: Real>(
        &self,
        cx: &Run,
        cpu: Cpu,
        index: usize,
        lengths: &[i64],
        results: &mut Results<T>,
        multiply: &Multiply<T>,
    ) -> Result<()> {
        let (Direction { reversed, cell: step }, count, batch) =
            (&self.directions[index], self.directions.len(), lengths.len());
        let own = |input: usize| -> Result<Option<&[T]>> {
            let all = cx.optional(input).map(Tensor::as_slice).transpose()?;
            Ok(all.and_then(|all| all.chunks(all.len() / count).nth(index)))
        };
        let (gates, peepholes, size) =
            (cx.input(GATES)?.as_slice::<T>()?, own(PEEPHOLES)?, results.states[0].len() / batch);
        for (state, input) in zip(&mut results.states, FIRST_STATES) {
            match own(input)? {
                Some(first) => state.copy_from_slice(first),
                None => state.fill(T::default()),
            }
            // A sequence of no steps ends in no state.
            zip(state.chunks_exact_mut(size), lengths)
                .filter(|(_, length)| **length == 0)
                .for_each(|(state, _)| state.fill(T::default()));
        }
        results.by_time.iter_mut().for_each(|part| part.fill(T::default()));

        let (mut sums, [hidden, cell]) = (Scratch::<T>::new(batch * 4 * size)?, &mut results.states);
        for done in 0..lengths.iter().copied().max().unwrap_or(0) {
            multiply(index, cpu, hidden, &mut sums)?;
            for (row, &length) in lengths.iter().enumerate().filter(|(_, length)| done < **length) {
                let time = (if *reversed { length - 1 - done } else { done }) as usize;
                let (sums, states) = (&mut sums[row * 4 * size..][..4 * size], row * size..(row + 1) * size);
                let projected = &gates[((time * batch + row) * count + index) * 4 * size..];
                zip(&mut *sums, projected).for_each(|(sum, term)| *sum = sum.plus(*term));
                step.step(cpu.isa, sums, peepholes, &mut hidden[states.clone()], &mut cell[states.clone()]);
                results.by_time[time][states.clone()].copy_from_slice(&hidden[states]);
            }
        }
        Ok(())
    }
}

impl Op for LstmSteps {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let any = || Dim::Unknown;
        let axis =
            |input: usize, axis: usize| cx.shape(input).ok().and_then(|shape| shape.get(axis).cloned());
        let size = self.hidden_size.map(Dim::Known).or_else(|| axis(WEIGHTS, 2)).unwrap_or(any());
        let (time, batch) = (axis(GATES, 0).unwrap_or(any()), axis(GATES, 1).unwrap_or(any()));
        let count = Dim::from(self.directions.len());
        let state: Dims = smallvec![count.clone(), batch.clone(), size.clone()];
        let wanted: [(_, _, Dims); 6] = [
            ("X times W", GATES, smallvec![any(), any(), &count * &size * 4]),
            ("R", WEIGHTS, smallvec![count.clone(), &size * 4, size.clone()]),
            ("sequence_lens", LENGTHS, smallvec![batch.clone()]),
            ("initial_h", FIRST_STATES[0], state.clone()),
            ("initial_c", FIRST_STATES[1], state.clone()),
            ("P", PEEPHOLES, smallvec![count.clone(), &size * 3]),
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
        if outputs[0].dtype() == DType::F32 {
            let packed =
                self.packed.clone().map_or_else(|| pack(cx.cpu, cx.input(WEIGHTS)?).map(Shared::new), Ok)?;
            self.run_all(cx, &mut outputs, &|index, cpu, hidden, sums| {
                multiply_packed(cpu, hidden, &packed[index], Epilogue::default(), sums)
            })?;
        } else {
            let (weights, size) = (cx.input(WEIGHTS)?, outputs[0].shape()[3]);
            let (mut turned, len) = (Scratch::<f64>::new(weights.len())?, 4 * size * size);
            let (shape, strides) =
                ([self.directions.len(), size, 4 * size], [len as isize, 1, size as isize]);
            strided::copy(cx.cpu.threads, weights.as_slice()?, 0, &shape, &strides, &mut turned)?;
            self.run_all(cx, &mut outputs, &|index, cpu, hidden, sums| {
                multiply_plainly(cpu.threads, hidden, &turned[index * len..][..len], 4 * size, sums)
            })?;
        }
        outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set(index, output))
    }

    fn output_count(&self) -> usize {
        3
    }

    fn prepared(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Variant>> {
        if !cx.is_constant(WEIGHTS) || cx.dtype(WEIGHTS)? != DType::F32 {
            return Ok(None);
        }
        let weights = cx.constant(WEIGHTS)?;
        let (hidden_size, packed) =
            (Some(weights.shape()[2] as i64), Some(Shared::new(pack(cpu, &weights)?)));
        let inputs = (0..cx.input_count())
            .map(|input| if input == WEIGHTS { Operand::Absent } else { Operand::Input(input) });
        Ok(Variant::new(Self { directions: self.directions.clone(), hidden_size, packed }, inputs))
    }

    fn flops(&self, cx: &Run) -> u64 {
        cx.output_shape(0).map_or(0, |shape| 8 * (shape.iter().product::<usize>() * shape[3]) as u64)
    }

    fn held_bytes(&self) -> usize {
        self.packed.iter().flat_map(|all| all.iter()).map(PackedMatrix::size_in_bytes).sum()
    }
}
