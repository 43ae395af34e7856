//! The Loop operator.

use sardonyx_tensor::Shape;

use super::carried::{read_body, scan_output_fact, stack};
use super::truth_of;
use crate::container::only_element;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Loop>("Loop")
    .quirk(|_, node| breaks_without_condition(node).then_some(BREAKS))
    .standardization(breaks_without_condition, |cx| cx.set_input(1, Tensor::scalar(true)).map(|()| true))];

/// Inputs: an optional maximum trip count, an optional condition, and the loop-carried values.
/// The body takes the iteration number, the condition and the carried values. It returns the condition, the carried
/// values, and any scan outputs.
#[derive(Clone, Debug)]
pub struct Loop {
    body: Body,
    carried: Vec<Fact>,
    /// The shapes of the iteration number and the condition, which some bodies declare as vectors of one element.
    shapes: [Shape; 2],
}

impl PartialEq for Loop {
    fn eq(&self, other: &Self) -> bool {
        self.body == other.body
    }
}

impl Read for Loop {
    fn read(node: &mut NodeReader) -> Result<Self> {
        ensure!(node.input_count() >= 2, "it lacks its first two inputs, which may be empty names");
        let declared = &node.graph("body")?.inputs;
        let shapes = [0, 1].map(|input| {
            let shape = declared.get(input).and_then(|input| input.ty.as_ref()?.as_tensor()?.shape.as_ref());
            Shape::from_elem(1, shape.map_or(0, Vec::len))
        });
        let mut inputs = vec![
            Fact::tensor(DType::I64, Some(dims_of(&shapes[0]))),
            Fact::tensor(DType::Bool, Some(dims_of(&shapes[1]))),
        ];
        for input in 2..node.input_count() {
            inputs.push(node.fact(input)?.clone());
        }
        let (body, carried) = read_body(node, inputs, 2..node.input_count(), 1)?;
        Ok(Self { body, carried, shapes })
    }
}

impl Op for Loop {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for output in 0..self.output_count() {
            let stacked = || scan_output_fact(self.body.output(output + 1), Dim::Unknown, 0);
            cx.set_fact(output, self.carried.get(output).cloned().map_or_else(stacked, Ok)?);
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let most = cx.optional_ints(0)?.map(|all| only_element(&all, "trip count")).transpose()?;
        let mut condition = cx.value(1).map_or(Ok(true), truth_of)?;
        let count = self.carried.len();
        let first = cx.values(2..2 + count)?;
        let mut arguments = self.body.arguments(cx, [Value::None, Value::None].into_iter().chain(first))?;
        let mut scanned = vec![Vec::new(); self.output_count() - count];
        let mut has_room = vec![false; count];
        for iteration in 0..most.unwrap_or(i64::MAX) {
            // The standard ignores the body's condition if the node has no condition input. ONNX Runtime does not,
            // and exporters rely on that for `break`.
            if !condition {
                break;
            }

            arguments[0] = Tensor::new(&self.shapes[0], vec![iteration])?.into();
            arguments[1] = Tensor::new(&self.shapes[1], vec![condition])?.into();
            let lens: SmallVec<[_; 8]> =
                arguments[2..2 + count].iter().map(|old| old.as_tensor().map_or(0, Tensor::len)).collect();
            let outputs = self.body.iterate(cx, &mut arguments, format_args!("iteration {iteration}"))?;
            condition = truth_of(&outputs[0])?;
            let mut outputs = outputs.into_iter().skip(1);
            arguments[2..2 + count].iter_mut().zip(&mut outputs).for_each(|(old, new)| *old = new);
            arguments[2..]
                .iter_mut()
                .zip(lens)
                .zip(&mut has_room)
                .try_for_each(|((new, len), has_room)| make_room(new, len, has_room))?;
            scanned.iter_mut().zip(outputs).try_for_each(|(items, output)| push_value(items, output))?;
        }
        let mut results = arguments[2..2 + count].to_vec();
        for (result, _) in results.iter_mut().zip(has_room).filter(|(_, has_room)| *has_room) {
            *result = result.as_tensor()?.copied()?.into();
        }
        for (index, items) in scanned.iter().enumerate() {
            results.push(stack(cx, &self.body, 1 + count + index, &arguments, items, 0)?.into());
        }
        cx.set_all(results)
    }

    fn output_count(&self) -> usize {
        self.body.output_count() - 1
    }

    fn bodies(&self) -> Vec<&Body> {
        vec![&self.body]
    }

    fn with_bodies(&self, mut bodies: Vec<Body>) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { body: bodies.pop()?, ..self.clone() }))
    }
}

/// Moves a carried tensor that has grown to a buffer in which Concat can append to it in place. That is tried once, as
/// the tensor may grow in some other way.
fn make_room(value: &mut Value, old_len: usize, is_done: &mut bool) -> Result<()> {
    /// Below this many elements, copying the tensor costs less than an iteration's other steps.
    const SMALL: usize = 1 << 10;
    if let Value::Tensor(tensor) = value
        && (old_len.max(SMALL) < tensor.len() && tensor.dtype() != DType::String)
        && !(tensor.is_append_only() || std::mem::replace(is_done, true))
    {
        *tensor = tensor.appended(&[], tensor.shape())?;
    }
    Ok(())
}

const BREAKS: &str = "it has no condition input, so the standard ignores its body's condition; \
    sardonyx and ONNX Runtime stop when that is false";

fn breaks_without_condition(node: &Node) -> bool {
    let Some(body) = node.subgraphs().next().filter(|_| node.input(1).is_none()) else { return false };
    let (Some(given), Some(result)) = (body.inputs.get(1), body.outputs.first()) else { return false };
    let is_true = |weight: &sardonyx_graph::Weight| weight.tensor().is_ok_and(|truth| truth.bytes() == [1]);
    let mut name = result.name.as_str();
    for inner in body.nodes.iter().rev() {
        match (inner.output(0) == Some(name), inner.attribute("value")) {
            (true, Some(AttributeValue::Tensor(value))) if inner.is("Constant") => {
                return !is_true(&value.weight);
            }
            (true, _) if inner.is("Identity") => name = inner.input(0).unwrap_or_default(),
            _ => {}
        }
    }
    name != given.name
        && !body.initializers.iter().any(|stored| stored.name == name && is_true(&stored.weight))
}
