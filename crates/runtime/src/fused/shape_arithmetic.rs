//! Shape arithmetic as integer expressions. Both ops take the shapes of the values that define their symbols.

use sardonyx_graph::Symbol;
use sardonyx_tensor::Shape;

use crate::prelude::*;

/// For each symbol, the input and the element that hold its value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bindings(pub Vec<(Symbol, usize, usize)>);

impl Bindings {
    fn evaluate(&self, cx: &Run, dim: &Dim) -> Result<i64> {
        let value_of = |symbol: &Symbol| {
            let &(_, input, axis) = self.0.iter().find(|(bound, ..)| bound == symbol)?;
            cx.optional(input)?.as_slice::<i64>().ok()?.get(axis).copied()
        };
        dim.evaluate(&value_of)
            .ok_or_else(|| err!(Assumption, "the size {dim} overflows, or divides by zero"))
    }
}

/// Computes a small tensor of sizes from symbolic expressions.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluate {
    pub sizes: Vec<Dim>,
    pub shape: Shape,
    pub bindings: Bindings,
}

impl Op for Evaluate {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, dims_of(&self.shape))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        for (element, size) in output.as_mut_slice()?.iter_mut().zip(&self.sizes) {
            *element = self.bindings.evaluate(cx, size)?;
        }
        cx.set(0, output)
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Computed(self.sizes.clone()))
    }
}

/// Checks one assumption of a specialised plan. If it fails, the run starts again on the fallback plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub assumption: Assumption,
    pub bindings: Bindings,
}

impl Op for Guard {
    fn infer(&self, _: &mut Infer) -> Result<()> {
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let Assumption(low, high) = &self.assumption;
        let holds = self.bindings.evaluate(cx, low)? <= self.bindings.evaluate(cx, high)?;
        if holds { Ok(()) } else { Err(err!(Assumption, "the plan assumes that {low} is at most {high}")) }
    }

    fn output_count(&self) -> usize {
        0
    }
}
