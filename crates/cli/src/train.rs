use std::path::PathBuf;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use sardonyx::{Epoch, Loss, Model, Optimizer, Progress, Result, SessionOptions, TrainOptions, Trainer};
use serde::Serialize;

use crate::args::{Tables, check_folder, count};
use crate::text::{counted, number, print, print_json};

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    Adamw,
    Sgd,
}

#[derive(Args)]
pub struct Train {
    /// An .onnx file
    model: PathBuf,

    /// An .npz or .safetensors file with an array for each input and one of targets, or a CSV table
    data: PathBuf,

    /// cross_entropy, mse, or the name of a value of the model
    #[arg(long)]
    loss: String,

    /// Train the weights that match this, in which * is any text [default: all, or the new head]
    #[arg(long, value_name = "PATTERN")]
    train: Vec<String>,

    /// Replace the last layer with a new one for this many classes
    #[arg(long, value_name = "N", value_parser = count)]
    head: Option<usize>,

    /// The value that is compared with the targets [default: the only output]
    #[arg(long, value_name = "NAME")]
    of: Option<String>,

    /// The array or column that holds the targets [default: target, label or y, or else the last]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,

    /// The number of epochs
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: usize,

    /// The rows in a batch [default: 32, or the model's own]
    #[arg(long, value_name = "N", value_parser = count)]
    batch_size: Option<usize>,

    /// The optimiser
    #[arg(long, value_enum, default_value = "adamw")]
    optimizer: Method,

    /// The learning rate
    #[arg(long, visible_alias = "lr", value_name = "RATE", default_value_t = 1e-3)]
    learning_rate: f64,

    /// The momentum of SGD
    #[arg(long, value_name = "SHARE", default_value_t = 0.9)]
    momentum: f64,

    /// The weight decay
    #[arg(long, value_name = "RATE", default_value_t = 0.0)]
    weight_decay: f64,

    /// The share of the rows to hold out for validation
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    validation: f64,

    /// The seed of a new head, the split and the order of the rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// A .safetensors file to keep the state in after each epoch
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,

    /// Resume from the checkpoint, if it exists
    #[arg(long, requires = "checkpoint")]
    resume: bool,

    /// Use at most this many threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Stop after the batch that passes this much time
    #[arg(long, value_name = "SECONDS", value_parser = crate::args::seconds)]
    timeout: Option<std::time::Duration>,

    /// The .onnx file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    tables: Tables,
}

#[derive(Serialize)]
struct TrainReport<'a> {
    file: String,
    weights: Vec<&'a str>,
    epochs: &'a [Epoch],
}

impl Train {
    fn options(&self) -> TrainOptions {
        let optimizer = match self.optimizer {
            Method::Adamw => Optimizer::AdamW,
            Method::Sgd => Optimizer::Sgd { momentum: self.momentum },
        };
        let options = TrainOptions::new(Loss::named(&self.loss))
            .weights(&self.train)
            .table(self.tables.options())
            .epochs(self.epochs)
            .optimizer(optimizer)
            .learning_rate(self.learning_rate)
            .weight_decay(self.weight_decay)
            .validation(self.validation)
            .seed(self.seed)
            .resume(self.resume)
            .session(SessionOptions::new().threads(self.threads.unwrap_or(0)));
        let options = self.head.into_iter().fold(options, TrainOptions::new_head);
        let options = self.batch_size.into_iter().fold(options, TrainOptions::batch_size);
        let options = self.of.iter().fold(options, TrainOptions::output);
        let options = self.target.iter().fold(options, TrainOptions::target);
        self.checkpoint.iter().fold(options, TrainOptions::checkpoint)
    }

    pub fn execute(&self) -> Result<()> {
        check_folder(&self.output)?;
        let mut trainer = Trainer::new(&Model::load(&self.model)?, &self.options())?;
        let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = style.into_iter().fold(ProgressBar::new(0), ProgressBar::with_style);
        let outcome = trainer.fit_file(&self.data, |progress| self.show(&bar, progress));
        bar.finish_and_clear();
        if let Err(error) = outcome {
            if !trainer.has_diverged() {
                return Err(error);
            }
            // The output path may hold a better model, so it is not replaced.
            let original = if self.output.is_file() { &self.output } else { &self.model };
            let path =
                trainer.model()?.save_beside(&self.output.with_extension("last-good.onnx"), original)?;
            return Err(error.with_detail(format!("they are in {}", path.display())));
        }
        trainer.model()?.save(&self.output)?;
        let file = self.output.display().to_string();
        let report = TrainReport { file, weights: trainer.weights().collect(), epochs: trainer.history() };
        if self.json {
            return print_json(&report);
        }
        let last = report.epochs.last().map_or(String::new(), |epoch| format!(": {}", summary(epoch)));
        print(format!(
            "wrote {}, with {} trained{last}",
            report.file,
            counted(report.weights.len(), "weight")
        ))
    }

    fn show(&self, bar: &ProgressBar, progress: &Progress) -> Result<()> {
        let prefix = format!("epoch {}/{}", progress.epoch, self.epochs);
        if let Some(epoch) = &progress.finished {
            bar.suspend(|| crate::text::tell(&prefix, summary(epoch)));
        }
        bar.set_prefix(prefix);
        bar.set_length(progress.batches.unwrap_or(0) as u64);
        bar.set_position(progress.batch as u64);
        bar.set_message(format!("loss {}", number(progress.loss)));
        match self.timeout {
            Some(limit) if bar.elapsed() > limit => {
                Err(sardonyx::Error::new(sardonyx::ErrorKind::Interrupted, "training reached its time limit"))
            }
            _ => Ok(()),
        }
    }
}

fn summary(epoch: &Epoch) -> String {
    let held_out = epoch.validation_loss.map_or(String::new(), |loss| format!(", held out {}", number(loss)));
    let right =
        epoch.validation_accuracy.map_or(String::new(), |share| format!(", {:.1}% right", 100.0 * share));
    format!("loss {}{held_out}{right}", number(epoch.loss))
}
