use std::path::PathBuf;

use derive_setters::Setters;
use sardonyx_tensor::{Result, bail};

use crate::{Loss, SessionOptions, TableOptions};

/// The optimiser. Both follow PyTorch's definitions.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Optimizer {
    /// Stochastic gradient descent.
    Sgd {
        /// The momentum factor, from 0 to under 1.
        momentum: f64,
    },
    /// Adam with decoupled weight decay.
    AdamW,
}

/// What a [`Trainer`](crate::Trainer) does.
#[derive(Clone, Debug, Setters)]
#[setters(strip_option)]
#[must_use]
pub struct TrainOptions {
    #[setters(skip)]
    pub(super) loss: Loss,
    /// The value that is compared with the targets, if the model has several outputs.
    #[setters(into)]
    pub(super) output: Option<String>,
    /// The array or column of the data that holds the targets. By default it is the one that names no input.
    #[setters(into)]
    pub(super) target: Option<String>,
    /// How a table of examples is read.
    pub(super) table: TableOptions,
    #[setters(skip)]
    pub(super) patterns: Vec<String>,
    /// Replaces the last layer with a new one for so many classes. Only that is trained, and any [`weights`](Self::weights).
    pub(super) new_head: Option<usize>,
    /// By default, AdamW.
    pub(super) optimizer: Optimizer,
    /// By default, 0.001.
    pub(super) learning_rate: f64,
    /// By default, none.
    pub(super) weight_decay: f64,
    /// The number of epochs, including those of a checkpoint that is resumed.
    pub(super) epochs: usize,
    /// By default 32, or the size that the model is fixed at.
    pub(super) batch_size: Option<usize>,
    /// The share of the rows to hold out for validation after each epoch.
    pub(super) validation: f64,
    /// Seeds a new head, the split, the order of the rows and the model's random operators.
    pub(super) seed: u64,
    /// A `.safetensors` file to keep the state in after each epoch. It must not exist, unless it is [resumed](Self::resume).
    #[setters(into)]
    pub(super) checkpoint: Option<PathBuf>,
    /// Whether to resume from the checkpoint, if it exists. With the same data, the result equals that of an
    /// uninterrupted run.
    pub(super) resume: bool,
    /// The session options, for threads and custom operators.
    pub(super) session: SessionOptions,
}

impl TrainOptions {
    /// One epoch of AdamW at a rate of 0.001, on every weight, in batches of 32.
    pub fn new(loss: Loss) -> Self {
        Self {
            loss,
            output: None,
            target: None,
            table: TableOptions::new(),
            patterns: Vec::new(),
            new_head: None,
            optimizer: Optimizer::AdamW,
            learning_rate: 1e-3,
            weight_decay: 0.0,
            epochs: 1,
            batch_size: None,
            validation: 0.0,
            seed: 0,
            checkpoint: None,
            resume: false,
            session: SessionOptions::new(),
        }
    }

    /// Trains only the weights that match one of these, in which `*` is any text and `?` any character.
    pub fn weights(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.patterns = patterns.into_iter().map(Into::into).collect();
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let momentum = if let Optimizer::Sgd { momentum } = self.optimizer { momentum } else { 0.0 };
        for (what, value) in [("momentum", momentum), ("share for validation", self.validation)] {
            if !(0.0..1.0).contains(&value) {
                bail!(Input, "the {what} must be at least 0 and under 1, not {value}");
            }
        }
        for (what, value) in [("learning rate", self.learning_rate), ("weight decay", self.weight_decay)] {
            if !(0.0..f64::INFINITY).contains(&value) {
                bail!(Input, "the {what} cannot be {value}");
            }
        }
        if self.batch_size == Some(0) || self.new_head == Some(0) {
            bail!(Input, "neither a batch nor a head can have the size 0");
        }
        if self.resume && self.checkpoint.is_none() {
            bail!(Input, "there is no checkpoint to resume from; name one");
        }
        Ok(())
    }
}
