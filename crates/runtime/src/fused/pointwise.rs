use sardonyx_kernels::pointwise::Formula;
use sardonyx_ops::elementwise::broadcast_inputs;
use smallvec::SmallVec;

use crate::prelude::*;

/// Element-wise steps and row reductions on `f32`, in one pass over memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointwise(pub Formula);

impl Op for Pointwise {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = broadcast_inputs(cx)?;
        if let Some(last) = shape.last_mut() {
            let width = |input: usize| Ok(cx.shape(input)?.last().cloned().unwrap_or(Dim::ONE));
            let mut widths = (0..cx.input_count()).map(width).collect::<Result<Vec<_>>>()?;
            for step in self.0.steps() {
                let is_wide =
                    !step.reduces() && step.operands().iter().any(|&operand| widths[operand] != Dim::ONE);
                widths.push(if is_wide { last.clone() } else { Dim::ONE });
            }
            *last = widths.pop().unwrap_or(Dim::ONE);
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        let mut inputs = SmallVec::<[_; 8]>::new();
        for index in 0..cx.input_count() {
            let input = cx.input(index)?;
            inputs.push((input.as_slice()?, input.shape()));
        }
        self.0.run(cx.cpu, &inputs, output.as_mut_slice()?)?;
        cx.set(0, output)
    }

    fn flops(&self, cx: &Run) -> u64 {
        let largest = (0..cx.input_count()).filter_map(|input| cx.optional(input)).map(Tensor::len).max();
        (largest.unwrap_or(0) * self.0.steps().len()) as u64
    }
}
