use std::collections::HashMap;

use sardonyx_graph::{Model, ValueInfo};
use sardonyx_ops::import::CustomOperators;
use sardonyx_ops::random::with_seed;
use sardonyx_tensor::{Sequence, Value};

use crate::StepProfile;
use crate::load::{Loaded, load};
use crate::plan::Plan;
use crate::plans::{Given, OptLevel, Plans};
use crate::prelude::*;

#[derive(Clone)]
pub struct Options {
    /// The most threads that a run uses. By default, all that the process may.
    pub threads: Option<usize>,
    /// Without it, each op runs by itself and nothing is assumed: the reference for the optimiser.
    pub optimize: bool,
    /// Whether to do without the rewrites that change rounding.
    pub strict: bool,
    /// Any values of the graph. By default, its outputs.
    pub outputs: Option<Vec<String>>,
    pub custom: CustomOperators,
    /// For the random operators that have none of their own.
    pub seed: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: None,
            optimize: true,
            strict: false,
            outputs: None,
            custom: HashMap::new(),
            seed: None,
        }
    }
}

/// A model that is ready to run, on any number of threads at once.
pub struct Engine {
    loaded: Loaded,
    plans: Plans,
    /// Pairs of an input and an axis, which the usual plan takes to be of one size.
    equal_axes: Vec<[(usize, usize); 2]>,
}

impl Engine {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let loaded = with_seed(options.seed, || load(model, options))?;
        let required = loaded.inputs.iter().map(|input| declared_fact(input, true).map(Given::Input));
        let defaults = loaded.default_values.iter().map(|value| Ok(Given::Fixed(value.clone().into())));
        let effort = if options.optimize { OptLevel::Usual } else { OptLevel::Plain };
        let usual: Vec<_> = required.chain(defaults).collect::<Result<_>>()?;
        let general = loaded.inputs.iter().chain(&loaded.defaults).map(|input| declared_fact(input, false));
        let plans = Plans::new(loaded.program.clone(), effort, &usual, general.collect::<Result<_>>()?)?;
        Ok(Self { equal_axes: equal_axes(&loaded.inputs), loaded, plans })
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
        control: &Cancellation,
    ) -> Result<Vec<Value>> {
        self.with_plan(inputs, overrides, |plan, inputs| {
            let mut outputs = control.over(|| plan.run(inputs, control, None))?;
            outputs.iter_mut().try_for_each(unshare)?;
            Ok(outputs)
        })
    }

    /// Runs the model, and says what each step took.
    pub fn profile(
        &self,
        inputs: Vec<Value>,
        overrides: Vec<(usize, Value)>,
        control: &Cancellation,
    ) -> Result<(Vec<Value>, Vec<StepProfile>)> {
        self.with_plan(inputs, overrides, |plan, inputs| {
            let mut steps = Vec::new();
            let mut outputs = control.over(|| plan.run(inputs, control, Some(&mut steps)))?;
            outputs.iter_mut().try_for_each(unshare)?;
            Ok((outputs, steps))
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
        if let Some(result) = is_usual.then(|| self.plans.try_usual(|plan| run(plan, &inputs))).flatten() {
            return result;
        }
        inputs.extend(self.loaded.default_values.iter().map(Value::from));
        for (index, value) in overrides {
            *inputs[required..]
                .get_mut(index)
                .ok_or_else(|| err!(Input, "the model has no default {index}"))? = value;
        }
        run(self.plans.general()?, &inputs)
    }
}

/// Copies whatever is a view of an input, a weight, another output or a larger value, but for a decoder's cache.
fn unshare(value: &mut Value) -> Result<()> {
    match value {
        Value::Tensor(tensor) if (tensor.is_shared() || tensor.is_small_view()) && !tensor.is_growing() => {
            *tensor = tensor.copied()?
        }
        Value::Sequence(sequence) => {
            let mut items = std::mem::take(sequence).into_items();
            items.iter_mut().try_for_each(unshare)?;
            *sequence = Sequence::new(items);
        }
        _ => {}
    }
    Ok(())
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
