//! The two plans of a program: one for the usual case, and one for all.

use std::sync::Arc;

use once_cell::race::OnceBox;
use sardonyx_graph::Weight;
use sardonyx_tensor::ErrorKind;

use crate::bodies::plan_bodies;
use crate::optimize::optimize;
use crate::plan::Plan;
use crate::prelude::*;

/// What a plan takes one of the program's inputs to be.
pub enum Given {
    Input(Fact),
    /// Whatever is passed in its place is not looked at.
    Fixed(Weight),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptLevel {
    /// Each op runs by itself.
    Plain,
    /// Optimised, on no assumptions. The bodies in a general plan are so, or each level would try twice.
    General,
    Usual,
}

pub struct Plans {
    program: Arc<Program>,
    effort: OptLevel,
    /// Absent if its assumptions contradict each other.
    usual: Option<Plan>,
    general_inputs: Vec<Fact>,
    /// Threads race to build it. If they took a lock, a child that was forked meanwhile would wait for ever.
    general: OnceBox<Result<Plan>>,
}

impl Plans {
    pub fn new(
        program: Arc<Program>,
        effort: OptLevel,
        usual_inputs: &[Given],
        general_inputs: Vec<Fact>,
    ) -> Result<Self> {
        let usual =
            (effort == OptLevel::Usual).then(|| optimized(&program, usual_inputs, effort).ok()).flatten();
        let plans = Self { program, effort, usual, general_inputs, general: OnceBox::new() };
        if plans.usual.is_none() {
            plans.general()?;
        }
        Ok(plans)
    }

    /// `None` if the general plan must decide. Any error may come of a false assumption, so none is believed.
    #[inline]
    pub fn try_usual<R>(&self, run: impl FnOnce(&Plan) -> Result<R>) -> Option<Result<R>> {
        Some(run(self.usual.as_ref()?))
            .filter(|result| result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Interrupted))
    }

    pub fn general(&self) -> Result<&Plan> {
        let build = || {
            if self.effort != OptLevel::Plain {
                return optimized(
                    &self.program,
                    &self.general_inputs.iter().cloned().map(Given::Input).collect::<Vec<_>>(),
                    OptLevel::General,
                );
            }
            let mut program = Program::clone(&self.program);
            plan_bodies(&mut program, OptLevel::Plain)?;
            Plan::new(program)
        };
        self.general.get_or_init(|| Box::new(build())).as_ref().map_err(Clone::clone)
    }
}

fn optimized(original: &Program, inputs: &[Given], effort: OptLevel) -> Result<Plan> {
    let mut program = sardonyx_ops::new_program(original.cpu);
    program.has_sensitive_outputs = original.has_sensitive_outputs;
    if effort == OptLevel::Usual {
        program.allow_assumptions();
    }
    let mut add = |given: &Given| match given {
        Given::Input(fact) => program.add_input(fact.clone()),
        Given::Fixed(weight) => {
            program.add_input(Fact::tensor(weight.dtype(), None));
            program.constant(weight.clone())
        }
    };
    let inputs: Vec<_> = inputs.iter().map(&mut add).collect();
    program.inline(original, &inputs, false)?.into_iter().for_each(|output| program.add_output(output));
    optimize(&mut program)?;
    plan_bodies(&mut program, effort)?;
    Plan::new(program)
}
