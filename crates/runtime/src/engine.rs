use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use sardonyx_graph::{Model, ValueInfo};
use sardonyx_kernels::Cpu;
use sardonyx_kernels::copy::Region;
use sardonyx_ops::import::CustomOperators;
use sardonyx_ops::random::with_seed;
use sardonyx_tensor::{BufferCache, Sequence, Value};

use crate::StepProfile;
use crate::buffer_pool::Pool;
use crate::load::{Loaded, load};
use crate::plan::{Plan, PlanStep};
use crate::plans::{OptLevel, PlanInput, Plans};
use crate::prelude::*;

#[derive(Clone, Debug)]
pub struct Options {
    /// The most threads that a run uses. Zero means all that the process may.
    pub threads: usize,
    /// If false, no optimiser pass runs and nothing is assumed. The optimiser is tested against that plan.
    pub optimize: bool,
    /// Whether to skip the rewrites that change rounding.
    pub strict: bool,
    /// The values to compute, which may be any of the graph. By default they are the graph's outputs.
    pub outputs: Option<Vec<String>>,
    pub custom: Registry,
    /// The seed for random operators that have no seed of their own.
    pub seed: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: 0,
            optimize: true,
            strict: false,
            outputs: None,
            custom: Registry::default(),
            seed: None,
        }
    }
}

/// The custom operators, by domain and name.
#[derive(Clone, Default)]
pub struct Registry(pub CustomOperators);

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A model that is ready to run, on any number of threads at once.
pub struct Engine {
    loaded: Loaded,
    plans: Plans,
    /// Pairs of (input, axis) with the same name, which the specialised plan assumes to be of equal size.
    equal_axes: Vec<[(usize, usize); 2]>,
    /// For each output, the cache of the buffer that it is copied to if it shares its memory.
    copy_caches: Vec<Arc<BufferCache>>,
}

impl Engine {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let loaded = with_seed(options.seed, || load(model, options))?;
        let required = loaded.inputs.iter().map(|input| declared_fact(input, true).map(PlanInput::Variable));
        let defaults = loaded.default_values.iter().map(|value| Ok(PlanInput::Fixed(value.clone().into())));
        let level = if options.optimize { OptLevel::Specialized } else { OptLevel::Unoptimized };
        let specialized: Vec<_> = required.chain(defaults).collect::<Result<_>>()?;
        let fallback = loaded.inputs.iter().chain(&loaded.defaults).map(|input| declared_fact(input, false));
        let fallback = fallback.collect::<Result<_>>()?;
        let plans = Plans::new(loaded.program.clone(), level, &specialized, fallback, Default::default())?;
        let copy_caches = loaded.outputs.iter().map(|_| Arc::default()).collect();
        Ok(Self { equal_axes: equal_axes(&loaded.inputs), copy_caches, loaded, plans })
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

    /// The steps of the plan that a run tries first.
    pub fn plan(&self) -> Result<Vec<PlanStep>> {
        let names: Vec<_> =
            self.inputs().iter().chain(self.defaults()).map(|input| input.name.as_str()).collect();
        Ok(self.plans.preferred()?.describe(&names))
    }

    /// How often the model or one of its subgraphs has run on a fallback plan.
    pub fn fallback_count(&self) -> u64 {
        self.plans.fallback_count()
    }

    /// The values must have the declared types, ranks and fixed sizes. `overrides` are by index in
    /// [`defaults`](Self::defaults). The outputs share memory with nothing else.
    ///
    /// It computes only the outputs at the `chosen` positions, and times each step into `profile`.
    pub fn run(
        &self,
        mut inputs: Vec<Value>,
        overrides: Vec<(usize, Value)>,
        chosen: Option<&[usize]>,
        cancellation: &Cancellation,
        mut profile: Option<&mut Vec<StepProfile>>,
    ) -> Result<Vec<Value>> {
        let mut run = |plan: &Plan, inputs: &mut [Value]| {
            profile.iter_mut().for_each(|steps| steps.clear());
            let mut outputs =
                cancellation.over(|| plan.run(inputs, chosen, cancellation, profile.as_deref_mut()))?;
            for (index, output) in outputs.iter_mut().enumerate() {
                unshare(
                    plan.cpu,
                    output,
                    self.copy_caches.get(chosen.map_or(index, |chosen| chosen[index])),
                )?;
            }
            Ok(outputs)
        };
        let required = self.inputs().len();
        if inputs.len() != required {
            return Err(err!(Input, "the model takes {required} inputs, not {}", inputs.len()));
        }
        if let Some((index, _)) = overrides.iter().find(|(index, _)| *index >= self.defaults().len()) {
            return Err(err!(Input, "the model has no default {index}"));
        }
        let checked =
            |plan: &Plan| self.check_assumptions(&inputs, &overrides).and_then(|()| run(plan, &mut inputs));
        if let Some(result) = self.plans.try_specialized(checked) {
            return result;
        }
        inputs.extend(self.loaded.default_values.iter().map(Value::from));
        for (index, value) in overrides {
            inputs[required + index] = value;
        }
        run(self.plans.fallback()?, &mut inputs)
    }

    /// Checks what the specialised plan assumes of the inputs. Its guards check the rest.
    #[inline]
    fn check_assumptions(&self, inputs: &[Value], overrides: &[(usize, Value)]) -> Result<()> {
        if let Some(default) = overrides.first().and_then(|(index, _)| self.defaults().get(*index)) {
            return Err(err!(Assumption, "the run overrides the weight {:?}", default.name));
        }
        let size = |(input, axis): (usize, usize)| inputs[input].as_tensor().ok()?.shape().get(axis).copied();
        let Some(pair) = self.equal_axes.iter().find(|&&[a, b]| size(a) != size(b)) else { return Ok(()) };
        let [a, b] = pair.map(|(input, axis)| format!("axis {axis} of {:?}", self.inputs()[input].name));
        Err(err!(Assumption, "{a} and {b} have the same name, but different sizes"))
    }
}

/// Copies an output that shares memory with an input, a weight, another output or a larger value. A KV cache stays
/// shared.
fn unshare(cpu: Cpu, value: &mut Value, cache: Option<&Arc<BufferCache>>) -> Result<()> {
    match value {
        Value::Tensor(tensor)
            if (tensor.is_shared() || tensor.is_small_view()) && !tensor.is_append_only() =>
        {
            let Some(cache) = cache.filter(|_| tensor.dtype() != DType::String) else {
                return tensor.copied().map(|copy| *tensor = copy);
            };
            let (buffer, home) = Pool::default().for_caller(cache, tensor.bytes().len())?;
            let mut copy = Tensor::from_buffer(tensor.dtype(), tensor.shape(), buffer, home)?;
            Region::gathering(&[tensor.len()], 0, &[1]).copy_tensor(cpu, tensor, &mut copy)?;
            *tensor = copy;
        }
        Value::Sequence(sequence) => {
            let mut items = std::mem::take(sequence).into_items();
            items.iter_mut().try_for_each(|item| unshare(cpu, item, None))?;
            *sequence = Sequence::new(items);
        }
        _ => {}
    }
    Ok(())
}

fn equal_axes(inputs: &[ValueInfo]) -> Vec<[(usize, usize); 2]> {
    let (mut firsts, mut pairs) = (HashMap::new(), Vec::new());
    for (input, info) in inputs.iter().enumerate() {
        for (axis, size) in info.axes().iter().enumerate() {
            let Some(name) = size.name() else { continue };
            let first = *firsts.entry(name).or_insert((input, axis));
            pairs.extend((first != (input, axis)).then_some([first, (input, axis)]));
        }
    }
    pairs
}
