//! Fitting a model's weights to data.

mod checkpoint;
mod epochs;
mod examples;
mod files;
mod options;
mod parameters;

use std::fmt;
use std::iter::zip;

pub use epochs::{Epoch, Progress};
use examples::{Examples, Layout};
pub use options::{Optimizer, TrainOptions};
use parameters::Parameter;
use sardonyx_passes::train::{Loss, chosen_weights, objective, with_new_head};
use sardonyx_tensor::{DType, Error, Result, Tensor, Value, bail, err};

use crate::{ModelData, Port, Session, names};

/// The state of training. A `sardonyx::Trainer` dereferences to it.
pub struct Trainer {
    options: TrainOptions,
    /// The model with any new head, and with its initial weights.
    model: ModelData,
    layout: Layout,
    parameters: Vec<Parameter>,
    /// For each parameter, whether the loss is differentiable with respect to it.
    is_differentiable: Vec<bool>,
    /// The gradient model and the evaluation model. The session of each is built when first needed.
    graphs: [(ModelData, Option<Session>); 2],
    steps: u64,
    history: Vec<Epoch>,
    has_diverged: bool,
}

const GRADIENTS: usize = 0;
const EVALUATION: usize = 1;

impl Trainer {
    /// Adds the loss and its gradients to the model, and reads a checkpoint that is to be resumed.
    pub fn new(model: &ModelData, options: &TrainOptions) -> Result<Self> {
        options.check()?;
        let output = match (&options.loss, &options.output, model.outputs()) {
            (Loss::Value(name), ..) | (_, Some(name), _) => name,
            (.., [only]) => only.name(),
            (.., outputs) => {
                return Err(err!(Input, "name the output to compare with the targets")
                    .with_detail(names::its("outputs", outputs)));
            }
        };
        let (mut ir, mut patterns) = (model.ir().clone(), options.patterns.clone());
        if let Some(classes) = options.new_head {
            let (mut generator, head) =
                (fastrand::Rng::with_seed(options.seed), options.output.as_deref().unwrap_or(output));
            let (with_head, names) = with_new_head(&ir, head, classes, &mut || generator.f64())?;
            ir = with_head;
            patterns.extend(names);
        } else if patterns.is_empty() {
            patterns.push("*".into());
        }
        let chosen = chosen_weights(&ir, &patterns)?;
        let stored = ir.graph.initializers.iter().filter(|stored| chosen.contains(&stored.name));
        let parameters =
            stored.map(|stored| Parameter::new(&stored.name, stored.weight.tensor()?, options.optimizer));
        let (parameters, objective) =
            (parameters.collect::<Result<_>>()?, objective(&ir, output, &options.loss, &chosen)?);
        let is_differentiable = objective.is_differentiable;
        let named = zip(&chosen, &is_differentiable)
            .find(|&(name, has_gradient)| !has_gradient && patterns.contains(name));
        let first = chosen.first().filter(|_| !is_differentiable.contains(&true));
        if let Some(name) = named.map(|(name, _)| name).or(first) {
            bail!(Input, "the loss has no slope with respect to {name:?}, so that weight cannot be trained");
        }

        let model = ModelData::new(ir);
        let ports = [model.inputs(), &Port::list(&objective.target)].concat();
        let mut trainer = Self {
            options: options.clone(),
            layout: Layout { ports, input_count: model.inputs().len(), target: options.target.clone() },
            model,
            parameters,
            is_differentiable,
            graphs: [objective.gradients, objective.evaluation].map(|graph| (ModelData::new(graph), None)),
            steps: 0,
            history: Vec::new(),
            has_diverged: false,
        };
        if let Some(path) = &options.checkpoint {
            checkpoint::check_destination(path)?;
            match (path.exists(), options.resume) {
                (true, true) => trainer
                    .load_checkpoint(path)
                    .map_err(|error| error.at(format_args!("cannot resume from {}", path.display())))?,
                (true, false) => {
                    return Err(err!(Input, "the checkpoint {} exists", path.display())
                        .with_hint("resume from it, or remove it"));
                }
                _ => {}
            }
        }
        Ok(trainer)
    }

    /// The model with the weights as they are now.
    #[doc(hidden)]
    pub fn trained_model(&self) -> Result<ModelData> {
        let weights =
            self.parameters.iter().map(|parameter| (parameter.name.clone(), parameter.value.clone()));
        sardonyx_passes::edit::with_weights(self.model.ir(), &weights.collect::<Vec<_>>()).map(ModelData::new)
    }

    /// The names of the weights that it trains.
    pub fn weights(&self) -> impl Iterator<Item = &str> {
        let all = zip(&self.parameters, &self.is_differentiable);
        all.filter_map(|(parameter, is_trained)| is_trained.then_some(parameter.name.as_str()))
    }

    /// Each finished epoch, with those of a checkpoint that was resumed.
    pub fn history(&self) -> &[Epoch] {
        &self.history
    }

    /// Whether it stopped because a loss or a weight was not finite. The model is then the last good one.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    /// Takes one step on a batch, and gives the loss before it. The arrays are named as for [`fit`](Self::fit).
    pub fn step(&mut self, batch: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Result<f64> {
        self.step_on(&self.arrange(batch)?)
    }

    fn arrange(&self, arrays: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Result<Examples> {
        self.layout.arrange(arrays.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect())
    }

    fn step_on(&mut self, batch: &Examples) -> Result<f64> {
        if self.has_diverged {
            bail!(Input, "this training has diverged; start another from its model");
        }
        let outputs = self.run(GRADIENTS, batch)?;
        let (loss, step) = (number(&outputs[0])?, self.steps + 1);
        if !loss.is_finite() {
            self.parameters.iter_mut().for_each(Parameter::swap);
            return Err(self.diverged(format!("the loss is {loss} at step {step}")));
        }
        let trainable =
            zip(&mut self.parameters, &self.is_differentiable).filter(|(_, is_trained)| **is_trained);
        for ((parameter, _), gradient) in trainable.zip(outputs.into_iter().skip(1)) {
            if !parameter.prepare_step(gradient.as_tensor()?, step, &self.options)? {
                let problem = format!("step {step} makes {:?} NaN or infinite", parameter.name);
                return Err(self.diverged(problem));
            }
        }
        self.parameters.iter_mut().for_each(Parameter::swap);
        self.steps = step;
        Ok(loss)
    }

    fn diverged(&mut self, problem: String) -> Error {
        self.has_diverged = true;
        err!(Invalid, "{problem}, so training stopped at the last good weights")
            .with_hint("lower the learning rate, or look for NaN in the data")
    }

    fn run(&mut self, graph: usize, batch: &Examples) -> Result<Vec<Value>> {
        let seed = self.seed_of_epoch(self.history.len());
        let session = match &mut self.graphs[graph] {
            (_, Some(session)) => session,
            (model, session) => {
                let options = self.options.session.with_declared_outputs().seed(seed);
                session.insert(Session::with_options(model, &options)?)
            }
        };
        let data = self.layout.ports.iter().map(Port::name).zip(&batch.columns);
        let weights = self.parameters.iter().map(|parameter| (parameter.name.as_str(), &parameter.value));
        Ok(session.run(data.chain(weights))?.into_values())
    }

    fn seed_of_epoch(&self, epoch: usize) -> u64 {
        fastrand::Rng::with_seed(self.options.seed).u64(..).wrapping_add(epoch as u64 + 1)
    }
}

fn number(value: &Value) -> Result<f64> {
    Ok(value.as_tensor()?.cast(DType::F64)?.as_slice::<f64>()?.first().copied().unwrap_or(f64::NAN))
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer")
            .field("steps", &self.steps)
            .field("history", &self.history)
            .finish_non_exhaustive()
    }
}
