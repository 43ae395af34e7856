mod gradient;
mod versions;

use std::time::{Duration, Instant};

use super::carried::{read_body, scan_output_fact, stack};
use crate::container::join;
use crate::indexing::Gather;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Scan>("Scan")
    .adapters(versions::ADAPTERS)
    .gradient(gradient::backward)
    .save_for_backward(gradient::keep_states)];

/// The axis and direction of a scan input or scan output.
#[derive(Clone, Copy, Debug, PartialEq)]
struct ScanAxis {
    axis: i64,
    reversed: bool,
}

/// Inputs: the initial states, then the scan inputs. The body's inputs and outputs also start with the states.
#[derive(Clone, Debug)]
pub struct Scan {
    body: Body,
    states: Vec<Fact>,
    inputs: Vec<ScanAxis>,
    outputs: Vec<ScanAxis>,
    /// In opset 8 everything has a batch axis first, and an optional first input has each sequence's length.
    batched: bool,
}

impl PartialEq for Scan {
    fn eq(&self, other: &Self) -> bool {
        self.body == other.body
    }
}

fn read_scan_axes(
    node: &mut NodeReader,
    axes: &str,
    directions: &str,
    count: usize,
) -> Result<Vec<ScanAxis>> {
    let mut list = |name: &str| {
        let values = node.ints(name)?.map_or(vec![0; count], <[i64]>::to_vec);
        ensure!(values.len() == count, "it has {} {name}, but needs {count}", values.len());
        Ok(values)
    };
    let (axes, directions) = (list(axes)?, list(directions)?);
    ensure!(directions.iter().all(|direction| matches!(direction, 0 | 1)), "a direction must be 0 or 1");
    let scan_axis = |(axis, direction)| ScanAxis { axis, reversed: direction == 1 };
    Ok(axes.into_iter().zip(directions).map(scan_axis).collect())
}

fn without_axis(fact: &Fact, axis: i64) -> Result<Fact> {
    let mut fact = fact.portable();
    if let Some(shape) = &mut fact.shape {
        shape.remove(resolve_axis(axis, shape.len())?);
    }
    Ok(fact)
}

impl Read for Scan {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let batched = node.version() < 9;
        let given = node.input_count().saturating_sub(batched.into());
        let count = node.required("num_scan_inputs", NodeReader::int)?;
        ensure!(
            (1..=given as i64).contains(&count),
            "its num_scan_inputs is {count}, but it has {given} inputs"
        );
        let states = given - count as usize;
        let directions = if batched { "directions" } else { "scan_input_directions" };
        let inputs = read_scan_axes(node, "scan_input_axes", directions, count as usize)?;

        let mut facts = Vec::new();
        for input in 0..given {
            let fact =
                if batched { without_axis(node.fact(input + 1)?, 0)? } else { node.fact(input)?.clone() };
            facts.push(if input < states { fact } else { without_axis(&fact, inputs[input - states].axis)? });
        }
        let (body, states) = read_body(node, facts, 0..states, 0)?;
        let count = body.output_count() - states.len();
        let outputs = read_scan_axes(node, "scan_output_axes", "scan_output_directions", count)?;
        Ok(Self { body, states, inputs, outputs, batched })
    }
}

/// The slice at `index` along an axis, without that axis.
fn pick(cx: &Run, value: &Value, axis: usize, index: usize) -> Result<Value> {
    let tensor = value.as_tensor()?;
    if axis == 0 {
        return Ok(tensor.window(index * (tensor.len() / tensor.shape()[0]), &tensor.shape()[1..])?.into());
    }
    let index = Tensor::scalar(index as i64).into();
    Ok(evaluate(&Gather { axis: axis as i64 }, &[Some(value), Some(&index)], cx.cpu)?.remove(0))
}

/// The sequence length that all the values share along their `axes`, and those axes made non-negative.
fn common_size(values: &[Value], axes: impl IntoIterator<Item = i64>) -> Result<(usize, Vec<usize>)> {
    let (mut sizes, mut resolved) = (Vec::new(), Vec::new());
    for (value, axis) in values.iter().zip(axes) {
        let shape = value.as_tensor()?.shape();
        let axis = resolve_axis(axis, shape.len())?;
        resolved.push(axis);
        sizes.push(shape[axis]);
    }
    ensure!(
        sizes.iter().all(|&size| size == sizes[0]),
        "its inputs must be of one length, but have {sizes:?}"
    );
    Ok((sizes[0], resolved))
}

/// The threads share the steps of a map, if there are this many and each is this short. A longer step has work for all
/// of them, and may need more memory than should be taken several times over.
const MIN_SHARED_STEPS: i64 = 32;
const SHORT_STEP: Duration = Duration::from_micros(100);

impl Scan {
    /// Whether the steps are independent, as the body only passes its states on.
    fn is_map(&self) -> bool {
        let (body, count) = (&self.body.program, self.states.len());
        body.outputs()[..count] == body.inputs()[..count]
            && body.schedule().into_iter().filter_map(|id| body.node(id)).all(|node| node.op.is_pure())
    }

    /// Runs the first `length` iterations, or all. The scan outputs are zero-padded to the full length.
    fn scan(&self, cx: &Run, given: &[Value], length: Option<i64>) -> Result<Vec<Value>> {
        let count = self.states.len();
        let (steps, axes) = common_size(&given[count..], self.inputs.iter().map(|scan_axis| scan_axis.axis))?;
        let length = length.unwrap_or(steps as i64);
        ensure!((0..=steps as i64).contains(&length), "a sequence cannot have {length} of {steps} steps");
        let mut arguments = self.body.arguments(cx, given.iter().cloned())?;
        let mut scanned = vec![Vec::new(); self.outputs.len()];
        let iterate = |arguments: &mut [Value], step: usize| {
            for (input, (scan_axis, &axis)) in self.inputs.iter().zip(&axes).enumerate() {
                let index = if scan_axis.reversed { length as usize - 1 - step } else { step };
                arguments[count + input] = pick(cx, &given[count + input], axis, index)?;
            }
            let mut outputs = self.body.iterate(cx, arguments, format_args!("step {step}"))?.into_iter();
            arguments[..count].iter_mut().zip(&mut outputs).for_each(|(state, output)| *state = output);
            Result::<_>::Ok(outputs)
        };
        let (mut steps_left, is_map) = (0..length as usize, length >= MIN_SHARED_STEPS && self.is_map());
        for step in steps_left.by_ref() {
            let started = (is_map && step == 1).then(Instant::now);
            scanned
                .iter_mut()
                .zip(iterate(&mut arguments, step)?)
                .try_for_each(|(items, output)| push_value(items, output))?;
            if started.is_some_and(|started| started.elapsed() < SHORT_STEP) {
                break;
            }
        }
        ensure_memory(steps_left.len(), (1 + scanned.len()) * VALUE_OVERHEAD)?;
        let mut later = vec![Vec::new(); steps_left.len()];
        cx.cpu.threads.for_rows(&mut later, 1, 1 << 10, |own, later| {
            let mut arguments = arguments.clone();
            for (step, outputs) in own.zip(later) {
                *outputs = iterate(&mut arguments, steps_left.start + step)?.collect();
            }
            Ok(())
        })?;
        for outputs in later {
            scanned.iter_mut().zip(outputs).try_for_each(|(items, output)| push_value(items, output))?;
        }
        if length == 0 {
            // Placeholder inputs of the right shapes, from which the outputs' shapes can be inferred.
            for (argument, axis) in arguments[count..].iter_mut().zip(axes) {
                let (dtype, mut shape) =
                    argument.as_tensor().map(|tensor| (tensor.dtype(), tensor.shape().to_vec()))?;
                shape.remove(axis);
                *argument = Tensor::zeros(dtype, &shape)?.into();
            }
        }
        let mut results = arguments[..count].to_vec();
        for (index, (mut items, scan_axis)) in scanned.into_iter().zip(&self.outputs).enumerate() {
            if scan_axis.reversed {
                items.reverse();
            }
            if items.len() < steps {
                let shape = items.first().map_or_else(
                    || Ok(self.body.shape_unrun(count + index, &arguments)),
                    |item| item.as_tensor().map(|item| item.shape().into()),
                )?;
                ensure_memory(steps, VALUE_OVERHEAD)?;
                items.resize(steps, Tensor::zeros(self.body.output(count + index).dtype, &shape)?.into());
            }
            results.push(stack(cx, &self.body, count + index, &arguments, &items, scan_axis.axis)?.into());
        }
        Ok(results)
    }

    fn scan_batch(&self, cx: &Run, given: &[Value]) -> Result<Vec<Value>> {
        let (batch, _) = common_size(given, std::iter::repeat(0))?;
        let lengths = cx.optional_ints(0)?;
        ensure!(
            lengths.as_ref().is_none_or(|all| all.len() == batch),
            "it needs a length for each of {batch} sequences"
        );
        if batch == 0 {
            return self.scan_empty_batch(cx, given);
        }
        let mut scanned = vec![Vec::new(); self.output_count()];
        for row in 0..batch {
            let own = given.iter().map(|value| pick(cx, value, 0, row)).collect::<Result<Vec<_>>>()?;
            let results = self.scan(cx, &own, lengths.as_ref().map(|all| all[row]))?;
            scanned.iter_mut().zip(results).try_for_each(|(items, result)| push_value(items, result))?;
        }
        scanned.iter().map(|items| join(cx.cpu, items, 0, true).map(Value::from)).collect()
    }

    /// Runs an empty batch, whose outputs take their shapes from a scan of zero iterations.
    fn scan_empty_batch(&self, cx: &Run, given: &[Value]) -> Result<Vec<Value>> {
        let zeros = |value: &Value, skipped: usize, added: &[usize]| {
            let tensor = value.as_tensor()?;
            Tensor::zeros(tensor.dtype(), &[added, &tensor.shape()[skipped..]].concat()).map(Value::from)
        };
        let one = given.iter().map(|value| zeros(value, 1, &[])).collect::<Result<Vec<_>>>()?;
        self.scan(cx, &one, Some(0))?.iter().map(|result| zeros(result, 0, &[0])).collect()
    }
}

impl Op for Scan {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let first_scanned = self.states.len() + usize::from(self.batched);
        let size = |axis: i64| {
            let shape = cx.shape(first_scanned).ok()?;
            Some(shape[resolve_axis(axis, shape.len()).ok()?].clone())
        };
        let steps = size(if self.batched { 1 } else { self.inputs[0].axis }).unwrap_or(Dim::Unknown);
        let batch = size(0).unwrap_or(Dim::Unknown);
        for output in 0..self.output_count() {
            let mut fact = match output.checked_sub(self.states.len()) {
                Some(index) => {
                    scan_output_fact(self.body.output(output), steps.clone(), self.outputs[index].axis)?
                }
                None => self.states[output].clone(),
            };
            fact.shape.iter_mut().filter(|_| self.batched).for_each(|shape| shape.insert(0, batch.clone()));
            cx.set_fact(output, fact);
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let first = usize::from(self.batched);
        let given = cx.values(first..first + self.states.len() + self.inputs.len())?;
        let results = if self.batched { self.scan_batch(cx, &given)? } else { self.scan(cx, &given, None)? };
        cx.set_all(results)
    }

    fn output_count(&self) -> usize {
        self.body.output_count()
    }

    fn bodies(&self) -> Vec<&Body> {
        vec![&self.body]
    }

    fn with_bodies(&self, mut bodies: Vec<Body>) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { body: bodies.pop()?, ..self.clone() }))
    }
}
