use crate::elementwise::{broadcast_inputs, zip_strings};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<StringConcat>("StringConcat")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringConcat;

impl Op for StringConcat {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        zip_strings(cx, output.as_mut_strings()?, |head, tail| [head.as_str(), tail].concat())?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }
}
