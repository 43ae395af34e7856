use sardonyx_kernels::pointwise::Formula;
use sardonyx_ops::elementwise::{broadcast_inputs, formula_overwrites, run_formula};

use crate::prelude::*;

/// Element-wise steps and row reductions on `f32` or `f64`, in one pass over memory.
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
        run_formula(cx, &self.0)
    }

    fn overwrites(&self, cx: &Infer, input: usize) -> bool {
        formula_overwrites(cx, input)
    }

    fn flops(&self, cx: &Run) -> u64 {
        let largest = (0..cx.input_count()).filter_map(|input| cx.optional(input)).map(Tensor::len).max();
        (largest.unwrap_or(0).max(cx.output_shape(0).map_or(0, |shape| shape.iter().product()))
            * self.0.operation_count()) as u64
    }
}
