//! Subgraphs of control-flow ops: the branches of If, and the bodies of Loop and Scan.

use std::fmt;
use std::sync::Arc;

use sardonyx_graph::Symbol;
use sardonyx_tensor::{Shape, Value};

use crate::prelude::*;

/// A compiled execution plan for a body, which is faster than evaluating it op by op.
pub trait BodyPlan: Send + Sync {
    /// An input that shares its memory with nothing may be taken, and overwritten.
    fn run(&self, inputs: &mut [Value], control: &Cancellation) -> Result<Vec<Value>>;
}

/// A program inside an op. The last `captures` inputs of both the program and the op are the implicit inputs.
#[derive(Clone)]
pub struct Body {
    pub program: Arc<Program>,
    pub captures: usize,
    /// Each output's shape as the file declares it.
    pub declared: Arc<[Option<Dims>]>,
    pub plan: Option<Arc<dyn BodyPlan>>,
}

impl Body {
    pub fn output_count(&self) -> usize {
        self.program.outputs().len()
    }

    pub fn output(&self, index: usize) -> &Fact {
        self.program.fact(self.program.outputs()[index])
    }

    /// The body's explicit inputs `own`, followed by its implicit inputs.
    pub fn arguments(&self, cx: &Run, own: impl IntoIterator<Item = Value>) -> Result<Vec<Value>> {
        Ok(own.into_iter().chain(cx.values(cx.input_count() - self.captures..cx.input_count())?).collect())
    }

    pub fn run(&self, arguments: &mut [Value], control: &Cancellation) -> Result<Vec<Value>> {
        match &self.plan {
            Some(plan) => plan.run(arguments, control),
            None => self.program.evaluate(arguments, control),
        }
    }

    /// Runs one iteration of a loop, unless the run is cancelled. `place` names the iteration in an error.
    pub fn iterate(&self, cx: &Run, arguments: &mut [Value], place: fmt::Arguments) -> Result<Vec<Value>> {
        cx.control.check()?;
        self.run(arguments, cx.control).map_err(|error| error.at(place))
    }

    /// An output's shape for these arguments, without running the body. A data-dependent size is as declared, or 0.
    pub fn shape_unrun(&self, output: usize, arguments: &[Value]) -> Shape {
        let size_of = |symbol: &Symbol| {
            let (value, axis) = self.program.definition(symbol)?;
            let input = self.program.inputs().iter().position(|&input| input == value)?;
            arguments.get(input)?.as_tensor().ok()?.shape().get(axis).map(|&size| size as i64)
        };
        let declared = self.declared[output].as_ref();
        let shape = self.output(output).shape.as_ref().or(declared).map_or(&[][..], |shape| shape);
        let claimed = |axis: usize| declared.filter(|declared| declared.len() == shape.len())?[axis].known();
        let size =
            |(axis, size): (usize, &Dim)| size.evaluate(&size_of).or_else(|| claimed(axis))?.try_into().ok();
        shape.iter().enumerate().map(|axis| size(axis).unwrap_or(0)).collect()
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.program, &other.program) && self.plan.is_none() && other.plan.is_none()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
