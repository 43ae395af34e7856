//! RNN, GRU and LSTM are differentiated as one Scan for each direction.

use super::cell::{Cell, Kind};
use super::layer::Recurrent;
use super::steps::Direction;
use crate::elementwise::Unary;
use crate::prelude::*;

const BIAS: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATES: [usize; 2] = [5, 6];
const PEEPHOLES: usize = 7;

/// The nodes of one time step, in one direction.
struct Step {
    cell: Cell,
    size: i64,
    /// R, transposed so that the hidden state multiplies it from the left.
    weights: String,
    /// The recurrent half of the bias, `Rb`.
    bias: Option<String>,
    peepholes: Option<String>,
}

pub fn as_scans(cx: &mut Rewrite) -> Result<()> {
    let (Recurrent { steps, batch_first }, node) = (cx.parse()?, cx.node.clone());
    let to = &mut **cx;
    let input = |index: usize| node.input(index).unwrap_or_default();

    let size = steps.hidden_size.or(to.dims(input(2))?.last().and_then(Dim::known));
    let (size, dtype) =
        (size.ok_or_else(|| err!(Unsupported, "its hidden size is not known"))?, to.dtype(input(0))?);
    let swapped = |to: &mut dyn Writer, value: &str| match batch_first {
        true => op!(to, Transpose(value; perm = vec![1i64, 0, 2])),
        false => Ok(value.into()),
    };
    let (mut x, state_count) =
        (swapped(to, input(0))?, 1 + usize::from(matches!(steps.kind, Kind::Lstm { .. })));
    let state_shape = op!(to, Concat(op!(to, Shape(x; start = 1i64, end = 2i64))?, [size]; axis = 0i64))?;
    let blank = op!(to, Expand(Tensor::zeros(dtype, &[])?, state_shape))?;
    let lengths = node
        .input(LENGTHS)
        .map(|lengths| op!(to, Unsqueeze(to.cast(lengths, DType::I64)?, [1])))
        .transpose()?;
    let times = op!(to, Range(0, to.size(&x, 0)?, 1))?;
    if let Some(lengths) = &lengths {
        // A NaN in the padding would reach the gradients, though the steps that read it are not selected.
        x = op!(to, Where(op!(to, Less(op!(to, Unsqueeze(times, [1, 2]))?, lengths))?, x, 0.0))?;
    }

    let mut results = vec![Vec::new(); 1 + state_count];
    for (direction, &Direction { reversed: is_backwards, cell }) in steps.directions.iter().enumerate() {
        let own = |to: &mut dyn Writer, all: &str| op!(to, Gather(all, direction as i64));
        let mut projected = op!(to, MatMul(x, op!(to, Transpose(own(to, input(1))?))?))?;
        let mut bias = None;
        if let Some(both) = node.input(BIAS) {
            let both = op!(to, Reshape(own(to, both)?, [2, -1]))?;
            (projected, bias) =
                (op!(to, Add(projected, op!(to, Gather(both, 0))?))?, Some(op!(to, Gather(both, 1))?));
        }
        let step = Step {
            cell,
            size,
            weights: op!(to, Transpose(own(to, input(2))?))?,
            bias,
            peepholes: node.input(PEEPHOLES).map(|all| own(to, all)).transpose()?,
        };
        let mut inputs = Vec::new();
        for first in FIRST_STATES.into_iter().take(state_count) {
            let state = node
                .input(first)
                .map_or(Ok(blank.clone()), |all| swapped(to, all).and_then(|all| own(to, &all)))?;
            // A sequence of length zero has a final state of zeros.
            inputs.push(lengths.iter().try_fold(state, |state, lengths| {
                op!(to, Where(op!(to, Greater(lengths, 0))?, state, 0.0))
            })?);
        }
        let rows = |width: Dim| Fact::tensor(dtype, Some(Dims::from_iter([Dim::Unknown, width])));
        let mut types = vec![rows(Dim::Known(size)); state_count];
        types.extend([
            rows(to.dims(&projected)?.get(2).and_then(Dim::known).map_or(Dim::Unknown, Dim::Known)),
            Fact::tensor(DType::I64, Some(Dims::new())),
        ]);
        inputs.extend([projected, times.clone()]);

        let body = to.subgraph(&types, &mut |to, names| {
            let (states, [projected, time]) =
                (&names[..state_count], [&names[state_count], &names[state_count + 1]]);
            let mut next = step.next_states(to, states, projected)?;
            next.push(next[0].clone());
            if let Some(lengths) = &lengths {
                let goes_on = op!(to, Less(time, lengths))?;
                for (index, value) in next.iter_mut().enumerate() {
                    let old = states.get(index).map_or(0.0.to_arg(), ToArg::to_arg);
                    *value = op!(to, Where(goes_on, *value, old))?;
                }
            }
            Ok(next)
        })?;
        let direction = i64::from(is_backwards);
        let mut outputs = op!(to, Scan(..inputs; body = body, num_scan_inputs = 2i64,
            scan_input_directions = vec![direction; 2], scan_output_directions = vec![direction]) => state_count + 1)?;
        outputs.rotate_right(1);
        for (index, (all, output)) in results.iter_mut().zip(outputs).enumerate() {
            all.push(op!(to, Unsqueeze(output, [i64::from(index == 0)]))?);
        }
    }
    let mut outputs = vec![op!(to, Concat(..results[0]; axis = 1i64))?];
    if batch_first {
        outputs[0] = op!(to, Transpose(outputs[0]; perm = vec![2i64, 0, 1, 3]))?;
    }
    for states in &results[1..] {
        outputs.push(op!(to, Concat(..states; axis = 0i64)).and_then(|all| swapped(to, &all))?);
    }
    cx.replace_with(outputs)
}

impl Step {
    fn apply(&self, to: &mut dyn Writer, function: usize, x: String) -> Result<String> {
        Ok(Unary(self.cell.functions[function]).write(to, &[x])?.remove(0))
    }

    fn activate(&self, to: &mut dyn Writer, function: usize, mut sums: String) -> Result<String> {
        if let Some(clip) = self.cell.clip {
            sums = op!(to, Clip(sums, -clip, clip))?;
        }
        self.apply(to, function, sums)
    }

    fn gate(&self, to: &mut dyn Writer, all: &str, index: i64) -> Result<String> {
        op!(to, Slice(all, [self.size.saturating_mul(index)], [self.size.saturating_mul(index + 1)], [-1]))
    }

    /// The hidden state's term of each gate's pre-activation.
    fn recur(&self, to: &mut dyn Writer, hidden: &str) -> Result<String> {
        self.bias
            .iter()
            .try_fold(op!(to, MatMul(hidden, self.weights))?, |sums, bias| op!(to, Add(sums, bias)))
    }

    fn next_states(&self, to: &mut dyn Writer, states: &[String], projected: &str) -> Result<Vec<String>> {
        let hidden = &states[0];
        let recurrent = self.recur(to, hidden)?;
        let sums = op!(to, Add(projected, recurrent))?;
        if self.cell.kind == Kind::Plain {
            return Ok(vec![self.activate(to, 0, sums)?]);
        }
        let open = |to: &mut dyn Writer, index: i64, cell: &str| {
            let mut own = self.gate(to, &sums, index)?;
            if let Some(peepholes) = &self.peepholes {
                own = op!(to, Add(own, op!(to, Mul(self.gate(to, peepholes, index)?, cell))?))?;
            }
            self.activate(to, 0, own)
        };
        if let Kind::Gru { linear_before_reset } = self.cell.kind {
            let (update, reset) = (open(to, 0, "")?, open(to, 1, "")?);
            let remembered = match linear_before_reset {
                true => op!(to, Mul(reset, self.gate(to, &recurrent, 2)?))?,
                false => op!(to, Mul(reset, hidden))
                    .and_then(|state| self.recur(to, &state))
                    .and_then(|all| self.gate(to, &all, 2))?,
            };
            let candidate = op!(to, Add(self.gate(to, projected, 2)?, remembered))
                .and_then(|sums| self.activate(to, 1, sums))?;
            let added = op!(to, Mul(op!(to, Sub(1.0, update))?, candidate))?;
            return Ok(vec![op!(to, Add(added, op!(to, Mul(update, hidden))?))?]);
        }
        let input = open(to, 0, &states[1])?;
        let forget = if self.cell.kind == (Kind::Lstm { input_forget: true }) {
            op!(to, Sub(1.0, input))?
        } else {
            open(to, 2, &states[1])?
        };
        let candidate = self.gate(to, &sums, 3).and_then(|sums| self.activate(to, 1, sums))?;
        let cell = op!(to, Add(op!(to, Mul(forget, states[1]))?, op!(to, Mul(input, candidate))?))?;
        Ok(vec![op!(to, Mul(open(to, 1, &cell)?, self.apply(to, 2, cell.clone())?))?, cell])
    }
}
