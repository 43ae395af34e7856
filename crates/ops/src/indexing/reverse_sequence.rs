use super::gather::pick;
use super::grad_by_tracing;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<ReverseSequence>("ReverseSequence").gradient(|cx| cx.set_grad(0, grad_by_tracing))];

/// Reverses the first `sequence_lens[i]` time steps of each sequence `i` in a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct ReverseSequence {
    /// 0 or 1. Time is the other of the two.
    batch_axis: usize,
}

impl Read for ReverseSequence {
    fn read(node: &mut NodeReader) -> Result<Self> {
        match (node.int("batch_axis")?.unwrap_or(1), node.int("time_axis")?.unwrap_or(0)) {
            (batch @ 0, 1) | (batch @ 1, 0) => Ok(Self { batch_axis: batch as usize }),
            (batch, time) => {
                bail!(Invalid, "its batch_axis and time_axis are {batch} and {time}, not 0 and 1")
            }
        }
    }
}

impl Op for ReverseSequence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let shape = cx.shape(0)?;
        cx.set_shape(0, shape)?;
        ensure!(
            shape.len() >= 2,
            "its input has rank {}, but needs axes for the batch and time",
            shape.len()
        );
        check_shape(cx.shape(1)?, &shape[self.batch_axis..][..1], "its list of lengths")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, lengths, mut output) = (cx.input(0)?, cx.input(1)?.as_slice::<i64>()?, cx.allocate(0)?);
        let (steps, strides) = (input.shape()[1 - self.batch_axis], [input.shape()[1], 1]);
        ensure_memory(steps * lengths.len(), size_of::<usize>())?;
        let mut places = vec![0; steps * lengths.len()];
        for (item, &length) in lengths.iter().enumerate() {
            ensure!((0..=steps as i64).contains(&length), "the length {length} is not from 0 to {steps}");
            let place = |step: usize| item * strides[self.batch_axis] + step * strides[1 - self.batch_axis];
            for step in 0..steps {
                places[place(step)] = place((length as usize).checked_sub(step + 1).unwrap_or(step));
            }
        }
        let width = input.len() / places.len();
        with_movable!(input.dtype(), T => {
            pick(cx.cpu.threads, T::of(input)?, places.len(), width, &places, T::of_mut(&mut output)?)?;
        });
        cx.set(0, output)
    }
}
