use std::collections::HashMap;
use std::sync::OnceLock;

use sardonyx_graph::{Model, ValueInfo};
use sardonyx_kernels::Cpu;
use sardonyx_ops::program::declared_fact;
use sardonyx_tensor::{ErrorKind, Value};

use crate::load::{Loaded, load};
use crate::optimize::optimize;
use crate::plan::Plan;
use crate::prelude::*;
use crate::{Control, StepProfile};

#[derive(Clone, Debug)]
pub struct Options {
    /// The most threads that a run uses. By default, all that the process may.
    pub threads: Option<usize>,
    /// Without it, each op runs by itself and nothing is assumed: the reference for the optimiser.
    pub optimize: bool,
    /// Any values of the graph. By default, its outputs.
    pub outputs: Option<Vec<String>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: None, optimize: true, outputs: None }
    }
}

/// A model that is ready to run, on any number of threads at once.
pub struct Engine {
    loaded: Loaded,
    optimizes: bool,
    /// Absent if its assumptions contradict each other.
    usual: Option<Plan>,
    /// Pairs of an input and an axis, which the usual plan takes to be of one size.
    equal_axes: Vec<[(usize, usize); 2]>,
    general: OnceLock<Result<Plan>>,
}

impl Engine {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let loaded = load(model, Cpu::new(options.threads.unwrap_or(0))?, options.outputs.as_deref())?;
        let equal_axes = equal_axes(&loaded.inputs);
        let mut engine =
            Self { loaded, optimizes: options.optimize, usual: None, equal_axes, general: OnceLock::new() };
        engine.usual = options.optimize.then(|| engine.optimized(true).ok()).flatten();
        if engine.usual.is_none() {
            engine.general()?;
        }
        Ok(engine)
    }

    /// The inputs that every run needs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.loaded.inputs
    }

    /// The inputs that a run may override.
    pub fn defaults(&self) -> &[ValueInfo] {
        &self.loaded.defaults
    }

    pub fn outputs(&self) -> &[ValueInfo] {
        &self.loaded.outputs
    }

    pub fn threads(&self) -> usize {
        self.loaded.program.cpu.threads.count()
    }

    /// The values must have the declared types, ranks and fixed sizes. `overrides` are by index in
    /// [`defaults`](Self::defaults). The outputs share memory with nothing else.
    pub fn run(
        &self,
        inputs: Vec<Value>,
        overrides: Vec<(usize, Value)>,
        control: &Control,
    ) -> Result<Vec<Value>> {
        self.with_plan(inputs, overrides, |plan, inputs| plan.run(inputs, control, None))
    }

    /// Runs the model, and says what each step took.
    pub fn profile(
        &self,
        inputs: Vec<Value>,
        overrides: Vec<(usize, Value)>,
        control: &Control,
    ) -> Result<Vec<StepProfile>> {
        self.with_plan(inputs, overrides, |plan, inputs| {
            let mut steps = Vec::new();
            plan.run(inputs, control, Some(&mut steps))?;
            Ok(steps)
        })
    }

    fn with_plan<R>(
        &self,
        mut inputs: Vec<Value>,
        overrides: Vec<(usize, Value)>,
        run: impl Fn(&Plan, &[Value]) -> Result<R>,
    ) -> Result<R> {
        let required = self.inputs().len();
        if inputs.len() != required {
            return Err(err!(Input, "the model takes {required} inputs, not {}", inputs.len()));
        }
        let size = |(input, axis): (usize, usize)| inputs[input].as_tensor().ok()?.shape().get(axis).copied();
        let is_usual = overrides.is_empty() && self.equal_axes.iter().all(|&[a, b]| size(a) == size(b));
        if let Some(plan) = self.usual.as_ref().filter(|_| is_usual) {
            // Any error may come of a false assumption, so only the general plan's are believed.
            match run(plan, &inputs) {
                Err(error) if error.kind() != ErrorKind::Interrupted => {}
                result => return result,
            }
        }
        inputs.extend(self.loaded.default_values.iter().map(Value::from));
        for (index, value) in overrides {
            *inputs[required..]
                .get_mut(index)
                .ok_or_else(|| err!(Input, "the model has no default {index}"))? = value;
        }
        run(self.general()?, &inputs)
    }

    fn general(&self) -> Result<&Plan> {
        let build =
            || if self.optimizes { self.optimized(false) } else { Plan::new(self.loaded.program.clone()) };
        self.general.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    fn optimized(&self, assumes: bool) -> Result<Plan> {
        let (mut program, mut inputs) = (Program::new(self.loaded.program.cpu), Vec::new());
        if assumes {
            program.allow_assumptions();
        }
        for input in self.inputs() {
            inputs.push(program.add_input(declared_fact(input, assumes)?));
        }
        for (input, value) in self.defaults().iter().zip(&self.loaded.default_values) {
            inputs.push(if assumes {
                program.constant(value.clone())
            } else {
                program.add_input(declared_fact(input, false)?)
            });
        }
        let mut program = self.loaded.program.replayed_into(program, &inputs)?;
        optimize(&mut program)?;
        Plan::new(program)
    }
}

fn equal_axes(inputs: &[ValueInfo]) -> Vec<[(usize, usize); 2]> {
    let (mut firsts, mut pairs) = (HashMap::new(), Vec::new());
    for (input, info) in inputs.iter().enumerate() {
        let shape = info.ty.as_ref().and_then(|ty| ty.as_tensor()?.shape.as_ref());
        for (axis, name) in
            shape.into_iter().flatten().enumerate().filter_map(|(axis, size)| Some((axis, size.name()?)))
        {
            let first = *firsts.entry(name).or_insert((input, axis));
            pairs.extend((first != (input, axis)).then_some([first, (input, axis)]));
        }
    }
    pairs
}
