use std::path::PathBuf;

use sardonyx_tensor::{Result, bail};

use crate::{SessionOptions, TableOptions};

/// The loss function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The targets are class indices. The output is treated as logits. If the model ends in Softmax, that node's input
    /// is used.
    CrossEntropy,
    /// The targets have the output's shape.
    MeanSquaredError,
    /// The mean of this value of the model. There are no targets but its own inputs.
    Value(String),
}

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
#[derive(Clone, Debug)]
#[must_use]
pub struct TrainOptions {
    pub(super) loss: Loss,
    pub(super) output: Option<String>,
    pub(super) target: Option<String>,
    pub(super) table: TableOptions,
    pub(super) patterns: Vec<String>,
    pub(super) classes: Option<usize>,
    pub(super) optimizer: Optimizer,
    pub(super) learning_rate: f64,
    pub(super) weight_decay: f64,
    pub(super) epochs: usize,
    pub(super) batch_size: Option<usize>,
    pub(super) validation: f64,
    pub(super) seed: u64,
    pub(super) checkpoint: Option<PathBuf>,
    pub(super) resume: bool,
    pub(super) session: SessionOptions,
}

impl Loss {
    /// `cross_entropy` or `mse`, or else the name of a value.
    pub fn named(name: &str) -> Self {
        match name.replace('-', "_").as_str() {
            "cross_entropy" => Self::CrossEntropy,
            "mse" | "mean_squared_error" => Self::MeanSquaredError,
            _ => Self::Value(name.into()),
        }
    }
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
            classes: None,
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

    /// The value that is compared with the targets, if the model has several outputs.
    pub fn output(mut self, name: &str) -> Self {
        self.output = Some(name.into());
        self
    }

    /// The array or column of the data that holds the targets. By default it is the one that names no input.
    pub fn target(mut self, name: &str) -> Self {
        self.target = Some(name.into());
        self
    }

    /// How a table of examples is read.
    pub fn table(mut self, options: TableOptions) -> Self {
        self.table = options;
        self
    }

    /// Trains only the weights that match one of these, in which `*` is any text and `?` any character.
    pub fn weights(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.patterns = patterns.into_iter().map(Into::into).collect();
        self
    }

    /// Replaces the last layer with a new one for so many classes. Only that is trained, and any [`weights`](Self::weights).
    pub fn new_head(mut self, classes: usize) -> Self {
        self.classes = Some(classes);
        self
    }

    /// By default, AdamW.
    pub fn optimizer(mut self, optimizer: Optimizer) -> Self {
        self.optimizer = optimizer;
        self
    }

    /// By default, 0.001.
    pub fn learning_rate(mut self, rate: f64) -> Self {
        self.learning_rate = rate;
        self
    }

    /// By default, none.
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.weight_decay = decay;
        self
    }

    /// The number of epochs, including those of a checkpoint that is resumed.
    pub fn epochs(mut self, epochs: usize) -> Self {
        self.epochs = epochs;
        self
    }

    /// By default 32, or the size that the model is fixed at.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batch_size = Some(rows);
        self
    }

    /// The share of the rows to hold out for validation after each epoch.
    pub fn validation(mut self, share: f64) -> Self {
        self.validation = share;
        self
    }

    /// Seeds a new head, the split, the order of the rows and the model's random operators.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// A `.safetensors` file to keep the state in after each epoch. It must not exist, unless it is [resumed](Self::resume).
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.checkpoint = Some(path.into());
        self
    }

    /// Whether to resume from the checkpoint, if it exists. With the same data, the result equals that of an
    /// uninterrupted run.
    pub fn resume(mut self, resume: bool) -> Self {
        self.resume = resume;
        self
    }

    /// The session options, for threads and custom operators.
    pub fn session(mut self, options: SessionOptions) -> Self {
        self.session = options;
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
        if self.batch_size == Some(0) || self.classes == Some(0) {
            bail!(Input, "neither a batch nor a head can have the size 0");
        }
        if self.resume && self.checkpoint.is_none() {
            bail!(Input, "there is no checkpoint to resume from; name one");
        }
        Ok(())
    }
}
