//! The RNN, GRU and LSTM cells: one time step of one sequence.

use std::iter::zip;

use sardonyx_kernels::pointwise::UnaryFn;
use sardonyx_kernels::{Arithmetic, Float, Isa};

/// A type that a cell computes in.
pub trait Real: Arithmetic + Float {}

impl Real for f32 {}
impl Real for f64 {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// With `linear_before_reset`, the reset gate scales `H R^T`, rather than `H` before the GEMM.
    Gru {
        linear_before_reset: bool,
    },
    /// With `input_forget`, the forget gate is one minus the input gate.
    Lstm {
        input_forget: bool,
    },
}

impl Kind {
    pub fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The number of gates whose weights multiply the hidden state directly. The rest multiply the reset state.
    pub fn direct_gates(self) -> usize {
        if self == (Self::Gru { linear_before_reset: false }) { 2 } else { self.gates() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub kind: Kind,
    /// The activations for the gates, for the candidate, and for the output.
    pub functions: [UnaryFn; 3],
    /// The bound on the inputs of the gate and candidate activations.
    pub clip: Option<f32>,
}

/// The buffers of one sequence at one time step.
pub struct Row<'a, T> {
    pub isa: Isa,
    /// The input projection: the input's term of each gate's pre-activation.
    pub projected: &'a [T],
    /// The hidden state's term of each direct gate's pre-activation.
    pub sums: &'a mut [T],
    /// An LSTM's peepholes, or the bias that a GRU adds before its reset.
    pub extra: Option<&'a [T]>,
    pub hidden: &'a mut [T],
    pub cell: &'a mut [T],
}

fn add<T: Real>(sums: &mut [T], terms: &[T]) {
    zip(sums, terms).for_each(|(sum, term)| *sum = sum.plus(*term));
}

fn multiply<T: Real>(values: &mut [T], factors: &[T]) {
    zip(values, factors).for_each(|(value, factor)| *value = value.times(*factor));
}

impl Cell {
    fn activate<T: Real>(&self, function: usize, isa: Isa, sums: &mut [T]) {
        if let Some(clip) = self.clip {
            UnaryFn::Clamp { low: -clip, high: clip }.apply(isa, sums);
        }
        self.functions[function].apply(isa, sums);
    }

    /// Updates the states. A GRU without `linear_before_reset` leaves its reset state in `cell` instead, for the
    /// caller to multiply by R and pass to [`finish`](Self::finish).
    pub fn step<T: Real>(&self, row: Row<T>) {
        let size = row.hidden.len();
        match self.kind {
            Kind::Plain => {
                add(row.sums, row.projected);
                self.activate(0, row.isa, row.sums);
                row.hidden.copy_from_slice(row.sums);
            }
            Kind::Gru { linear_before_reset } => {
                let (gates, candidate) = row.sums.split_at_mut(2 * size);
                add(gates, row.projected);
                self.activate(0, row.isa, gates);
                row.cell.copy_from_slice(if linear_before_reset { candidate } else { row.hidden });
                add(row.cell, row.extra.unwrap_or_default());
                multiply(row.cell, &gates[size..]);
                if linear_before_reset {
                    self.finish(row);
                }
            }
            Kind::Lstm { input_forget } => self.step_lstm(row, input_forget),
        }
    }

    /// Ends a GRU's step, once `cell` holds the hidden state's part of the candidate.
    pub fn finish<T: Real>(&self, row: Row<T>) {
        add(row.cell, &row.projected[2 * row.hidden.len()..]);
        self.activate(1, row.isa, row.cell);
        for (hidden, (update, candidate)) in zip(row.hidden, zip(row.sums, row.cell)) {
            *hidden = T::from_f32(1.0).minus(*update).times(*candidate).plus(update.times(*hidden));
        }
    }

    /// One LSTM step. The gates are in ONNX's order: input, output, forget, candidate.
    fn step_lstm<T: Real>(
        &self,
        Row { isa, projected, sums, extra, hidden, cell }: Row<T>,
        input_forget: bool,
    ) {
        let size = cell.len();
        let open = |index: usize, sums: &mut [T], cell: &[T]| {
            let terms = zip(extra.map_or(&[][..], |peepholes| &peepholes[index * size..]), cell);
            zip(&mut *sums, terms).for_each(|(sum, (weight, state))| *sum = sum.plus(weight.times(*state)));
            self.activate(0, isa, sums);
        };
        add(sums, projected);
        // Without peepholes, the three gates are one call.
        let are_apart = extra.is_some() || input_forget;
        if !are_apart {
            self.activate(0, isa, &mut sums[..3 * size]);
        }
        let (first_two, last_two) = sums.split_at_mut(2 * size);
        let ((input, output), (forget, candidate)) =
            (first_two.split_at_mut(size), last_two.split_at_mut(size));

        if are_apart {
            open(0, input, cell);
        }
        if input_forget {
            zip(&mut *forget, &*input).for_each(|(forget, input)| *forget = T::from_f32(1.0).minus(*input));
        } else if are_apart {
            open(2, forget, cell);
        }
        self.activate(1, isa, candidate);
        for ((state, forget), (input, candidate)) in zip(zip(&mut *cell, forget), zip(input, candidate)) {
            *state = state.times(*forget).plus(input.times(*candidate));
        }
        if are_apart {
            open(1, output, cell);
        }
        hidden.copy_from_slice(cell);
        self.functions[2].apply(isa, hidden);
        multiply(hidden, output);
    }
}
