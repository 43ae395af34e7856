//! The ops that represent a custom operator in a program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use sardonyx_ir::{Fact, Infer, Inputs, Op, Program, Run, Shared, Values};
use sardonyx_tensor::{DType, Result, Tensor, Value, ensure, err};

use super::declared_output::{DeclaredOutput, InputDims};
use super::{CustomOperator, Operands};

/// The op for the operator that `build` makes.
pub fn op_of<T: CustomOperator>(build: impl FnOnce() -> Result<T>) -> Result<Arc<dyn Op>> {
    let operator: Arc<dyn CustomOperator> = Arc::new(guarded(build)?);
    Ok(Arc::new(Uninferred(operator.into())))
}

/// Calls a user's code, and turns a panic into an error.
fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(err!(Invalid, "its custom operator panicked: {}", message.unwrap_or("it gave no message")))
    })
}

/// Calls the shape rule once, as the node is added, and is replaced by a [`Custom`]. The rule is not called again as
/// sizes become known, so it cannot contradict itself.
#[derive(Debug, PartialEq)]
struct Uninferred(Shared<dyn CustomOperator>);

impl Op for Uninferred {
    fn infer(&self, _: &mut Infer) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &mut Run) -> Result<()> {
        Err(err!(Invalid, "its shape rule has not been applied"))
    }

    fn inline(&self, to: &mut Program, inputs: &Inputs) -> Result<Option<Values>> {
        let mut dims = InputDims::default();
        let facts = inputs.0.iter().enumerate().map(|(input, value)| Some((input, to.fact((*value)?))));
        let types = facts.map(|given| given.map(|(input, fact)| dims.type_of(input, fact))).collect();
        let promised = guarded(|| self.0.infer(&types))?;
        let declared_outputs = promised.into_iter().map(|ty| dims.declare(ty)).collect::<Result<_>>()?;
        let mut outputs =
            to.add_node(Arc::new(Custom { operator: self.0.clone(), declared_outputs }), inputs.clone())?;
        to.add_node(Arc::new(Keep), Inputs::from_iter(outputs.pop()))?;
        Ok(Some(outputs))
    }
}

/// Runs a kernel and checks its results.
///
/// It has one more output than the node: a scalar for [`Keep`]. So the kernel runs even if its outputs are all empty or
/// needed only for their shapes, and a wrong shape rule is always noticed.
#[derive(Debug, PartialEq)]
struct Custom {
    operator: Shared<dyn CustomOperator>,
    declared_outputs: Vec<DeclaredOutput>,
}

impl Op for Custom {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for (output, declared) in self.declared_outputs.iter().enumerate() {
            cx.set_fact(output, declared.fact(|input, axis| cx.shape(input).ok()?.get(axis).cloned()));
        }
        cx.set_fact(self.declared_outputs.len(), Fact::tensor(DType::Bool, Some(Default::default())));
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let inputs: Operands<Value> =
            (0..cx.input_count()).map(|input| cx.value(input).ok().cloned()).collect();
        let outputs = guarded(|| self.operator.run(&inputs))?;
        let (given, promised) = (outputs.len(), self.declared_outputs.len());
        ensure!(given == promised, "its kernel gave {given} outputs, but its shape rule promised {promised}");
        for (output, (value, declared)) in outputs.into_iter().zip(&self.declared_outputs).enumerate() {
            declared.check(&value, &inputs).map_err(|error| error.at(format_args!("output {output}")))?;
            cx.set(output, value)?;
        }
        cx.set(promised, Tensor::scalar(true))
    }

    fn output_count(&self) -> usize {
        self.declared_outputs.len() + 1
    }

    fn is_pure(&self) -> bool {
        false
    }
}

/// Keeps its input's producer from being removed as dead code, since an op without outputs is never removed.
#[derive(Debug, PartialEq)]
struct Keep;

impl Op for Keep {
    fn infer(&self, _: &mut Infer) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &mut Run) -> Result<()> {
        Ok(())
    }

    fn output_count(&self) -> usize {
        0
    }
}
