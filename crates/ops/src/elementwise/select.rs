use super::zip::for_stretches;
use crate::prelude::*;

/// Takes a condition, the elements for where it holds, and those for elsewhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Where;

impl Read for Where {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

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

    fn propagate_shape_values(&self, cx: &Infer) -> Result<Sizes> {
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
    for_stretches(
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
