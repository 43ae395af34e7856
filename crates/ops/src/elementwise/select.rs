//! The Where operator.

use super::zip::for_runs;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<Where>("Where")
    .gradient(backward)
    .simplifications(&[decided])
    .with_properties(Properties::SELECTS)];

/// Inputs: a condition, the values where it is true, and the values where it is false.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Where;

impl Op for Where {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, cx.dtype(1)?);
        cx.set_shape(0, super::broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_movable!(output.dtype(), T => select(cx, T::of_mut(&mut output)?))?;
        cx.set(0, output)
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        super::zip_sizes(cx, |[condition, yes, no]| match condition {
            Dim::Known(0) => no.clone(),
            Dim::Known(_) => yes.clone(),
            _ => Dim::Unknown,
        })
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        super::on_transposed_inputs(Self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Where(..inputs))?])
    }
}

fn select<T: Movable>(cx: &Run, output: &mut [T]) -> Result<()> {
    let inputs = [cx.input(0)?, cx.input(1)?, cx.input(2)?];
    let (conditions, yes, no) = (inputs[0].bits::<u8>()?, T::of(inputs[1])?, T::of(inputs[2])?);
    for_runs(
        cx.cpu.threads,
        inputs.map(Tensor::shape),
        cx.output_shape(0)?,
        output,
        &|starts, advances, output| {
            for (index, element) in output.iter_mut().enumerate() {
                let at = |input: usize| starts[input] + index * usize::from(advances[input]);
                element.clone_from([&no[at(2)], &yes[at(1)]][usize::from(conditions[at(0)] != 0)]);
            }
        },
    )
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (condition, _, g) = cx.input_output_and_grad()?;
    cx.set_broadcast_grad(1, |cx| op!(cx, Where(condition, g, 0.0)))?;
    cx.set_broadcast_grad(2, |cx| op!(cx, Where(condition, 0.0, g)))
}

/// Simplifies Where: a constant condition selects one input, and a negated condition swaps the two.
fn decided(found: &mut Match) -> Result<Option<String>> {
    let condition = found.node.input(0).unwrap_or_default();
    if let Some(kept) = [(1.0, 1), (0.0, 2)]
        .into_iter()
        .find_map(|(truth, side)| found.as_output(side).filter(|_| found.is_all(condition, truth)))
    {
        return Ok(Some(kept));
    }
    match (found.sole_producer(0, "Not"), &found.node.inputs[..]) {
        (Some(not), [_, yes, no]) => {
            op!(found.to, Where(not.input(0).unwrap_or_default(), no, yes)).map(Some)
        }
        _ => Ok(None),
    }
}
