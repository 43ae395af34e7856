use std::ops::Range;

use sardonyx_kernels::reduce::variance;

use crate::prelude::*;

/// The mean along adjacent axes of the squared differences of the first input from the second, which has the output's
/// shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Variance {
    pub axes: Range<usize>,
}

impl Op for Variance {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        shape[self.axes.clone()].fill(Dim::ONE);
        check_shape(cx.shape(1)?, &shape, "its tensor of centres")?;
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let run = [&input.shape()[self.axes.clone()], &input.shape()[self.axes.end..]]
            .map(|sizes| sizes.iter().product());
        variance(cx.cpu, input, cx.input(1)?, run, &mut output)?;
        cx.set(0, output)
    }
}
