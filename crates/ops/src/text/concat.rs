use crate::elementwise::{broadcast_inputs, zip};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<StringConcat>("StringConcat")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringConcat;

impl Op for StringConcat {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (heads, tails, mut output) =
            (cx.input(0)?.as_strings()?, cx.input(1)?.as_strings()?, cx.allocate(0)?);
        zip(cx, heads, tails, output.as_mut_strings()?, |head, tail| [head.as_str(), tail].concat())?;
        cx.set(0, output)
    }
}
