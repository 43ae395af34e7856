//! One time step of one sequence.

use std::iter::zip;

use sardonyx_kernels::Isa;
use sardonyx_kernels::pointwise::Unary;

use crate::arithmetic::Arithmetic;

/// A type that a cell computes in.
pub trait Real: Arithmetic {
    fn activate(function: Unary, isa: Isa, values: &mut [Self]);
}

impl Real for f32 {
    fn activate(function: Unary, isa: Isa, values: &mut [f32]) {
        function.apply(isa, values);
    }
}

impl Real for f64 {
    fn activate(function: Unary, _: Isa, values: &mut [f64]) {
        values.iter_mut().for_each(|value| *value = function.exact(*value));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub gate: Unary,
    pub candidate: Unary,
    pub output: Unary,
    /// Bounds what goes into the gates and the candidate.
    pub clip: Option<f32>,
    /// Whether the forget gate is one minus the input gate.
    pub couples: bool,
}

impl Cell {
    /// Updates both states. `sums` go into the input, output and forget gates and the candidate, in that
    /// order, and `peepholes` is for the first three.
    pub fn step<T: Real>(
        &self,
        isa: Isa,
        sums: &mut [T],
        peepholes: Option<&[T]>,
        hidden: &mut [T],
        cell: &mut [T],
    ) {
        let size = cell.len();
        let activate = |function: Unary, index: Option<usize>, sums: &mut [T], cell: &[T]| {
            if let Some((index, peepholes)) = index.zip(peepholes) {
                let terms = zip(&peepholes[index * size..], cell);
                zip(&mut *sums, terms)
                    .for_each(|(sum, (weight, state))| *sum = sum.plus(weight.times(*state)));
            }
            if let Some(clip) = self.clip {
                T::activate(Unary::Clamp { low: -clip, high: clip }, isa, sums);
            }
            T::activate(function, isa, sums);
        };
        let (first_two, last_two) = sums.split_at_mut(2 * size);
        let ((input, output), (forget, candidate)) =
            (first_two.split_at_mut(size), last_two.split_at_mut(size));

        activate(self.gate, Some(0), input, cell);
        if self.couples {
            zip(&mut *forget, &*input).for_each(|(forget, input)| *forget = T::from_f32(1.0).minus(*input));
        } else {
            activate(self.gate, Some(2), forget, cell);
        }
        activate(self.candidate, None, candidate, cell);
        for ((state, forget), (input, candidate)) in zip(zip(&mut *cell, forget), zip(input, candidate)) {
            *state = state.times(*forget).plus(input.times(*candidate));
        }
        activate(self.gate, Some(1), output, cell);
        hidden.copy_from_slice(cell);
        T::activate(self.output, isa, hidden);
        zip(hidden, output).for_each(|(hidden, gate)| *hidden = hidden.times(*gate));
    }
}
