//! Constant folding and propagation of shape values, using the same kernels as a run.

use std::ops::Range;
use std::sync::Arc;

use sardonyx_graph::{Weight, WeightSource};
use sardonyx_kernels::Cpu;
use sardonyx_tensor::{ErrorKind, Limit, Shape, Value, element_count};

use crate::prelude::*;

/// The most elements in a tensor of symbolic dimensions.
const MAX_SHAPE_VALUES: usize = 64;

/// Larger constants are folded lazily, when they are read. Transposing or widening all of a
/// model's weights then needs memory for only one weight at a time.
const MAX_EAGER_ELEMENTS: usize = 16 << 10;

/// The most ops behind a lazily folded constant, since all of them run again on each read.
const MAX_DEFERRED_OPS: usize = 6;

/// The arithmetic steps that folding one op may take, per element of [`Limit::Folding`].
const FOLD_COST_FACTOR: usize = 16;

impl Program {
    /// Fills in the outputs' contents where they can be known. Returns the number of ops behind a lazy result.
    pub(super) fn fold(&self, op: &Arc<dyn Op>, inputs: &Inputs, cx: &mut Infer) -> Result<usize> {
        if !op.is_pure() {
            return Ok(0);
        }
        let weight = |input: &Option<ValueId>| {
            input.map_or(Some(None), |id| self.fact(id).weight().cloned().map(Some))
        };
        let Some(weights) = inputs.0.iter().map(weight).collect::<Option<Vec<_>>>() else {
            return match propagate_shapes(&**op, cx, self.cpu) {
                Err(error) if error.kind() != ErrorKind::Undetermined => Err(error),
                _ => Ok(0),
            };
        };
        let steps = op.steps_per_element(cx).unwrap_or(1);
        let most =
            self.largest_folded.min(Limit::Folding.get().saturating_mul(FOLD_COST_FACTOR) / steps.max(1));
        if cx.outputs.iter().any(|fact| fact.container.is_some() || fact.count() > Some(most)) {
            return Ok(0);
        }
        let work = 1 + inputs.present().filter_map(|input| self.deferred_work.get(&input)).sum::<usize>();
        if let ([fact], ..=MAX_DEFERRED_OPS) = (&mut cx.outputs[..], work)
            && let Some(shape) = known_shape(fact).filter(|_| fact.count() > Some(MAX_EAGER_ELEMENTS))
        {
            let deferred =
                Deferred { op: op.clone(), inputs: weights, dtype: fact.dtype, shape, cpu: self.cpu };
            fact.contents = Contents::Constant(Weight::Deferred(Arc::new(deferred)));
            return Ok(work);
        }
        for (fact, value) in cx.outputs.iter_mut().zip(compute(&**op, &weights, self.cpu)?) {
            *fact = Fact::of(&value);
        }
        Ok(0)
    }
}

fn known_shape(fact: &Fact) -> Option<Shape> {
    let shape: Shape = fact.shape.as_ref()?.iter().map(Dim::size).collect::<Option<_>>()?;
    element_count(&shape).is_ok().then_some(shape)
}

fn compute(op: &dyn Op, inputs: &[Option<Weight>], cpu: Cpu) -> Result<Vec<Value>> {
    let read =
        |weight: &Option<Weight>| weight.as_ref().map(|weight| weight.tensor().map(Value::from)).transpose();
    let values = inputs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let mut outputs = evaluate(op, &values.iter().map(Option::as_ref).collect::<Vec<_>>(), cpu)?;
    drop(values);
    // A small part of an input that was computed for this alone would keep all of it in memory.
    for output in &mut outputs {
        if let Value::Tensor(tensor) = output
            && !tensor.is_shared()
            && tensor.is_small_view()
        {
            *tensor = tensor.copied()?;
        }
    }
    Ok(outputs)
}

#[derive(Debug)]
struct Deferred {
    op: Arc<dyn Op>,
    inputs: Vec<Option<Weight>>,
    dtype: DType,
    shape: Shape,
    cpu: Cpu,
}

impl WeightSource for Deferred {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn read(&self) -> Result<Tensor> {
        let outputs = compute(&*self.op, &self.inputs, self.cpu).map_err(|error| error.at(self.op.name()))?;
        outputs.into_iter().next().unwrap_or(Value::None).into_tensor()
    }
}

/// Propagates symbolic dimensions through the small tensors of a model's shape arithmetic.
fn propagate_shapes(op: &dyn Op, cx: &mut Infer, cpu: Cpu) -> Result<()> {
    if cx.outputs.is_empty() || !cx.outputs.iter().all(can_hold_sizes) {
        return Ok(());
    }
    let outputs = match if op.only_reshapes(cx) {
        ShapeValues::Computed(cx.dims(0)?.into_vec())
    } else {
        op.propagate_shape_values(cx)?
    } {
        ShapeValues::Unknown => return Ok(()),
        ShapeValues::Computed(sizes) => vec![sizes],
        ShapeValues::Moved(data) => trace_moves(op, cx, data, cpu)?,
    };
    for (fact, sizes) in cx.outputs.iter_mut().zip(outputs) {
        let shape = known_shape(fact).ok_or_else(undetermined)?;
        match sizes.iter().map(Dim::known).collect::<Option<Vec<i64>>>() {
            Some(known) => *fact = Fact::constant(Tensor::new(&shape, known)?.cast(fact.dtype)?.into()),
            // Narrower integers could wrap where the symbols do not.
            None if fact.dtype == DType::I64 && !sizes.iter().all(Dim::is_unknown) => {
                fact.contents = Contents::Sizes(sizes.into());
            }
            None => {}
        }
    }
    Ok(())
}

fn can_hold_sizes(fact: &Fact) -> bool {
    matches!(fact.dtype, DType::I64 | DType::I32 | DType::Bool)
        && fact.count().is_some_and(|count| count <= MAX_SHAPE_VALUES)
}

/// Numbers the elements of the `data` inputs, and runs the kernel on the numbers to see where each goes.
fn trace_moves(op: &dyn Op, cx: &Infer, data: Range<usize>, cpu: Cpu) -> Result<Vec<Vec<Dim>>> {
    let mut sizes: Vec<Dim> = Vec::new();
    let mut inputs = vec![None; cx.input_count()];
    for (index, input) in inputs.iter_mut().enumerate().filter(|(index, _)| cx.has(*index)) {
        let fact = cx.fact(index)?;
        *input = Some(if data.contains(&index) {
            let shape = known_shape(fact).filter(|_| can_hold_sizes(fact)).ok_or_else(undetermined)?;
            let first = sizes.len() as i64;
            sizes.extend(cx.dims(index)?);
            Tensor::new(&shape, (first..sizes.len() as i64).collect())?.into()
        } else {
            fact.weight().ok_or_else(undetermined)?.clone()
        });
    }
    let size_at = |&number: &i64| sizes.get(number as usize).cloned().unwrap_or(Dim::Unknown);
    let outputs = compute(op, &inputs, cpu)?;
    outputs
        .iter()
        .map(|numbers| Ok(numbers.as_tensor()?.as_slice::<i64>()?.iter().map(size_at).collect()))
        .collect()
}
