//! A program's two plans: the specialised one, which relies on assumptions, and the fallback, which makes none.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::race::OnceBox;
use sardonyx_graph::Weight;
use sardonyx_tensor::{Error, ErrorKind};

use crate::bodies::plan_bodies;
use crate::optimize::optimize;
use crate::plan::Plan;
use crate::prelude::*;

/// The target under which each use of a fallback plan is logged, with its cause.
const LOG_TARGET: &str = "sardonyx::fallback";

/// What a plan assumes of one of the program's inputs.
pub enum PlanInput {
    Variable(Fact),
    /// The input is this constant, and the plan ignores the value that a run passes for it.
    Fixed(Weight),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptLevel {
    /// No optimiser pass runs.
    Unoptimized,
    /// Optimised without assumptions. The subgraphs of a fallback plan have this level too, or every level of
    /// nesting could run twice.
    Fallback,
    Specialized,
}

/// How often a model or its subgraphs have run on a fallback plan.
pub type FallbackCount = Arc<AtomicU64>;

pub struct Plans {
    program: Arc<Program>,
    level: OptLevel,
    /// `None` below [`OptLevel::Specialized`], and an error if the assumptions can never hold.
    specialized: Option<Result<Plan>>,
    fallback_inputs: Vec<Fact>,
    /// Threads race to build it. With a lock, a child process that was forked meanwhile would wait for ever.
    fallback: OnceBox<Plan>,
    fallback_count: FallbackCount,
}

impl Plans {
    pub fn new(
        program: Arc<Program>,
        level: OptLevel,
        specialized_inputs: &[PlanInput],
        fallback_inputs: Vec<Fact>,
        fallback_count: FallbackCount,
    ) -> Result<Self> {
        let mut plans = Self {
            program,
            level,
            specialized: None,
            fallback_inputs,
            fallback: OnceBox::new(),
            fallback_count,
        };
        if level == OptLevel::Specialized {
            plans.specialized = Some(match plans.optimized(specialized_inputs, level) {
                Err(error) if error.kind() != ErrorKind::Assumption => return Err(error),
                built => built,
            });
        }
        if !matches!(plans.specialized, Some(Ok(_))) {
            plans.fallback()?;
        }
        Ok(plans)
    }

    /// The plan that a run tries first.
    pub fn preferred(&self) -> Result<&Plan> {
        match &self.specialized {
            Some(Ok(plan)) => Ok(plan),
            _ => self.fallback(),
        }
    }

    /// Runs the specialised plan. Gives `None` if there is none or an assumption failed, and the caller then runs the
    /// fallback plan. Any other error is final: a plan checks its assumptions before it relies on them.
    #[inline]
    pub fn try_specialized<R>(&self, run: impl FnOnce(&Plan) -> Result<R>) -> Option<Result<R>> {
        match self.specialized.as_ref()?.as_ref().map_err(Error::clone).and_then(run) {
            Err(cause) if cause.kind() == ErrorKind::Assumption => {
                self.fallback_count.fetch_add(1, Ordering::Relaxed);
                log::info!(target: LOG_TARGET, "running the fallback plan: {}", cause.message());
                None
            }
            result => Some(result),
        }
    }

    pub fn fallback_count(&self) -> u64 {
        self.fallback_count.load(Ordering::Relaxed)
    }

    pub fn fallback(&self) -> Result<&Plan> {
        let build = || {
            if self.level == OptLevel::Unoptimized {
                return self.planned(Program::clone(&self.program), self.level);
            }
            let inputs: Vec<_> = self.fallback_inputs.iter().cloned().map(PlanInput::Variable).collect();
            self.optimized(&inputs, OptLevel::Fallback)
        };
        // A failure is not kept, as its cause may pass: a lack of memory, or the cancellation of this run.
        self.fallback.get_or_try_init(|| build().map(Box::new))
    }

    fn optimized(&self, inputs: &[PlanInput], level: OptLevel) -> Result<Plan> {
        let mut program = sardonyx_ops::new_program(self.program.cpu);
        program.has_sensitive_outputs = self.program.has_sensitive_outputs;
        if level == OptLevel::Specialized {
            program.allow_assumptions();
        }
        let mut add = |given: &PlanInput| match given {
            PlanInput::Variable(fact) => program.add_input(fact.clone()),
            PlanInput::Fixed(weight) => {
                program.add_input(Fact::tensor(weight.dtype(), None));
                program.constant(weight.clone())
            }
        };
        let inputs: Vec<_> = inputs.iter().map(&mut add).collect();
        // Shape inference has accepted these nodes without assumptions, so an error now refutes the assumptions.
        let refuted = |error: Error| match (level, error.kind()) {
            (OptLevel::Specialized, ErrorKind::Invalid | ErrorKind::Unsupported) => {
                err!(Assumption, "the specialised plan's assumptions cannot hold: {}", error.message())
            }
            _ => error,
        };
        let outputs = program.inline(&self.program, &inputs, false).map_err(refuted)?;
        outputs.into_iter().for_each(|output| program.add_output(output));
        optimize(&mut program)?;
        self.planned(program, level)
    }

    fn planned(&self, mut program: Program, level: OptLevel) -> Result<Plan> {
        plan_bodies(&mut program, level, &self.fallback_count)?;
        Plan::new(program)
    }
}
