//! A model that is ready to run.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use sardonyx_graph::{Graph, Node};
use sardonyx_runtime::Engine;
use sardonyx_tensor::{Error, Result, Value, err};

use smallvec::SmallVec;

use crate::outputs::position_of;
use crate::signature::Signature;
use crate::trace::Trace;
use crate::{AsModel, Metadata, Outputs, PlanStep, Port, RunOptions, SessionOptions, Step, names, ops};

/// A model that is ready to run: optimised, with its weights packed for this processor.
///
/// It no longer needs the `Model`, so drop that to free its memory. Nor does it need the file, unless external data
/// holds an embedding table of 64 MiB or more, which is read as runs need its rows. Any number of threads may run one session at once, each with inputs of its own sizes.
pub struct Session {
    engine: Engine,
    signature: Signature,
    outputs: Arc<[Port]>,
    warnings: Vec<String>,
    metadata: Metadata,
    ir_version: i64,
    trace: Option<Trace>,
}

/// What can be given to a session as an input.
///
/// A [`Value`] or a [`Tensor`](sardonyx_tensor::Tensor), or a reference to one, is shared without a copy, and an owned
/// `ndarray` array in row-major order is taken over. A view of an array, or a reference to one, is copied.
pub trait IntoValue {
    /// Converts it. This can fail for lack of memory.
    fn into_value(self) -> Result<Value>;
}

impl<T: TryInto<Value, Error: Into<Error>>> IntoValue for T {
    #[inline]
    fn into_value(self) -> Result<Value> {
        self.try_into().map_err(Into::into)
    }
}

impl Session {
    /// Prepares a model to compute its declared outputs on all cores.
    ///
    /// If the model has operators that are not supported, the error lists them all.
    pub fn new(model: &impl AsModel) -> Result<Self> {
        Self::with_options(model, &SessionOptions::new())
    }

    /// Like [`new`](Self::new), with a choice of threads, outputs and custom operators.
    pub fn with_options(model: &impl AsModel, options: &SessionOptions) -> Result<Self> {
        let model = model.model_data();
        options.engine.outputs.iter().try_for_each(|names| check_exist(names, &model.ir().graph))?;
        let (model_ir, trace) = (model.ir(), options.profiling.then(Trace::new));
        #[cfg(feature = "tools")]
        let decomposed = sardonyx_passes::has_gradient_nodes(model_ir)
            .then(|| sardonyx_passes::expand_gradient_nodes(model_ir))
            .transpose()?;
        #[cfg(feature = "tools")]
        let model_ir = decomposed.as_ref().unwrap_or(model_ir);
        let engine = Engine::new(model_ir, &options.engine)?;
        let signature = Signature::new(
            Port::list(engine.inputs()),
            Port::list(engine.defaults()),
            options.squeezes_scalars,
        );
        let warnings = ops::opset_warnings(model, options);
        let (metadata, ir_version) = (Metadata::of(model.ir()), model.ir().ir_version);
        trace.iter().for_each(|trace| trace.record("session_initialization", trace.origin, &[]));
        Ok(Self {
            signature,
            outputs: Port::list(engine.outputs()).into(),
            engine,
            warnings,
            metadata,
            ir_version,
            trace,
        })
    }

    /// The inputs that a run needs. One of an optional type may be left out.
    pub fn inputs(&self) -> &[Port] {
        self.signature.required()
    }

    /// The inputs for which a weight is the default.
    pub fn optional_inputs(&self) -> &[Port] {
        self.signature.optional()
    }

    /// The optional inputs that are meant to be overridden. Before IR version 4 every weight had to be listed as an
    /// input, so none of those is.
    pub fn overridable_weights(&self) -> &[Port] {
        if self.ir_version >= 4 { self.optional_inputs() } else { &[] }
    }

    /// What the model's author wrote about it.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// What a run gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Warnings to show to the user, such as that the model's opset is newer than this release knows.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The most threads that a run uses.
    pub fn threads(&self) -> usize {
        self.engine.threads()
    }

    /// The optimised steps that a run takes, in order. An operator with subgraphs is one step.
    ///
    /// The log target `sardonyx::optimize` shows how the optimiser arrived at them: each pass at the level `info`, and
    /// each rewrite at `debug`.
    pub fn plan(&self) -> Result<Vec<PlanStep>> {
        self.engine.plan()
    }

    /// How often the model or one of its subgraphs has run on its fallback plan, which is slower.
    ///
    /// That happens when an assumption of the specialised plan fails, as when a run overrides a weight, or two axes of
    /// one name differ in size. The log target `sardonyx::fallback` gives each cause, at the level `info`.
    pub fn fallback_count(&self) -> u64 {
        self.engine.fallback_count()
    }

    /// Runs the model on inputs by name, in any order.
    ///
    /// The names, types and shapes are checked first. Inputs are never written to.
    ///
    /// ```
    /// use sardonyx::{Model, Session, Tensor};
    ///
    /// # std::env::set_current_dir("../..").unwrap();
    /// let session = Session::new(&Model::load("examples/digits.onnx")?)?;
    /// let image = Tensor::new(&[1, 1, 8, 8], vec![0.5f32; 64])?;
    /// let outputs = session.run([("image", &image)])?;
    /// assert_eq!(outputs[0].as_tensor()?.shape(), [1, 10]);
    /// # Ok::<(), sardonyx::Error>(())
    /// ```
    ///
    /// For inputs of different element types, make each a [`Tensor`](sardonyx_tensor::Tensor) first.
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::new())
    }

    #[doc(hidden)]
    pub fn check_inputs(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
    ) -> Result<()> {
        self.signature.bind(inputs).map(drop)
    }

    /// Like [`run`](Self::run), with a time limit or a way to cancel.
    pub fn run_with(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        Ok(Outputs::new(self.outputs.clone(), self.execute(inputs, None, options, None)?))
    }

    /// Like [`run_with`](Self::run_with), for some of the session's [`outputs`](Self::outputs), in the order given.
    ///
    /// The nodes that those do not depend on are skipped. Custom operators and the checks on sizes still run.
    pub fn run_for(
        &self,
        outputs: &[impl AsRef<str>],
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let chosen = outputs.iter().map(|name| position_of(name.as_ref(), &self.outputs));
        let chosen: SmallVec<[usize; 8]> = chosen.collect::<Result<_>>()?;
        if chosen.iter().copied().eq(0..self.outputs.len()) {
            return self.run_with(inputs, options);
        }
        let values = self.execute(inputs, Some(&chosen), options, None)?;
        Ok(Outputs::new(chosen.iter().map(|&position| self.outputs[position].clone()).collect(), values))
    }

    /// Runs the model and times each kernel. The first run of a session also allocates its memory, so warm it up first.
    pub fn profile(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        options: &RunOptions,
    ) -> Result<(Outputs, Vec<Step>)> {
        let mut steps = Vec::new();
        let values = self.execute(inputs, None, options, Some(&mut steps))?;
        Ok((Outputs::new(self.outputs.clone(), values), steps))
    }

    /// Ends [profiling](SessionOptions::profiling), and writes the runs so far as a trace for Perfetto or Chrome.
    ///
    /// The file is `STEM.json`, with a number added if that exists. Gives its path, or `None` if profiling is off.
    pub fn end_profiling(&self, stem: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        self.active_trace().map(|trace| trace.finish(stem.as_ref())).transpose()
    }

    /// When the trace's clock started, if the session was built with profiling.
    pub fn profiling_start(&self) -> Option<SystemTime> {
        self.trace.as_ref().map(|trace| trace.started)
    }

    fn active_trace(&self) -> Option<&Trace> {
        self.trace.as_ref().filter(|trace| trace.is_on())
    }

    fn execute(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        chosen: Option<&[usize]>,
        options: &RunOptions,
        profile: Option<&mut Vec<Step>>,
    ) -> Result<Vec<Value>> {
        let (required, overrides) = self.signature.bind(inputs)?;
        let Some(trace) = self.active_trace() else {
            return self.engine.run(required, overrides, chosen, &options.start(), profile);
        };
        let (start, mut own_steps) = (Instant::now(), Vec::new());
        let steps = profile.unwrap_or(&mut own_steps);
        let values = self.engine.run(required, overrides, chosen, &options.start(), Some(steps))?;
        trace.record("model_run", start, steps);
        Ok(values)
    }
}

fn check_exist(names: &[String], graph: &Graph) -> Result<()> {
    let values = || {
        let given = graph.inputs.iter().map(|input| input.name.as_str()).chain(graph.weight_names());
        graph.nodes.iter().rev().flat_map(Node::named_outputs).chain(given.filter(|name| !name.is_empty()))
    };
    let known: HashSet<&str> = values().collect();
    let Some(name) = names.iter().map(String::as_str).find(|name| !known.contains(name)) else {
        return Ok(());
    };
    let error = err!(Input, "the model has no value named {name:?}")
        .with_detail(names::its("outputs", &Port::list(&graph.outputs)))
        .with_hint("`sardonyx inspect --nodes` lists every value");
    match graph.nodes.iter().find(|node| node.name == name).and_then(|node| node.outputs.first()) {
        Some(output) => Err(error.with_hint(format!("that is a node's name; its output is {output:?}"))),
        None => Err(names::suggest(error, name, values())),
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Session");
        fields.field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish_non_exhaustive()
    }
}
