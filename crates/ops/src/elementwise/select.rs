//! The Where operator.

use std::hint::select_unpredictable;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use sardonyx_kernels::zip::zip;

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
        match output.dtype().size() {
            0 => select_strings(cx, &mut output),
            1 => select::<u8>(cx, &mut output),
            2 => select::<u16>(cx, &mut output),
            4 => select::<u32>(cx, &mut output),
            8 => select::<u64>(cx, &mut output),
            _ => select::<[u64; 2]>(cx, &mut output),
        }?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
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

fn select<T: Pod>(cx: &Run, output: &mut Tensor) -> Result<()> {
    let isa = cx.cpu.isa;
    zip(cx.cpu, [cx.input(0)?, cx.input(1)?, cx.input(2)?], output, &|[tests, yes, no], output| {
        let choices = tests.iter().zip(cast_slice::<u8, T>(yes).iter().zip(cast_slice(no)));
        vectorized!(
            isa,
            for (to, (&test, (&yes, &no))) in cast_slice_mut(output).iter_mut().zip(choices) {
                *to = select_unpredictable(test != 0, yes, no);
            }
        );
    })
}

fn select_strings(cx: &Run, output: &mut Tensor) -> Result<()> {
    let inputs = [cx.input(0)?, cx.input(1)?, cx.input(2)?];
    let strides = inputs.map(|input| strided::broadcast(input.shape(), output.rank()));
    let places = Walk::new(output.shape(), strides.each_ref().map(|strides| &strides[..]));
    for (to, at) in output.as_mut_strings()?.iter_mut().zip(places.from(0)) {
        let side = if inputs[0].bytes()[at[0] as usize] != 0 { 1 } else { 2 };
        to.clone_from(&inputs[side].as_strings()?[at[side] as usize]);
    }
    Ok(())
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
