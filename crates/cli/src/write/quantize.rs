use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;
use sardonyx::{
    Model, Precision, QuantizeOptions, QuantizeProgress, QuantizeReport, Quantizer, Result, SessionOptions,
};
use serde::Serialize;

use super::Destination;
use crate::args::{check_folder, tolerance};
use crate::feed::Sources;
use crate::progress;
use crate::text::{print, print_json};

#[derive(Args)]
#[command(mut_arg("seed", |arg| arg.hide(true)))]
#[command(mut_arg("inputs", |arg| arg.value_name("DATA").help("Samples to calibrate on: files, folders, or NAME=FILE").long_help(DATA_HELP)))]
pub struct Quantize {
    /// An .onnx file
    model: PathBuf,

    #[command(flatten)]
    sources: Sources,

    /// int8, int4 (for language models), float16 or bfloat16
    #[arg(long, value_name = "TYPE", default_value = "int8")]
    to: Precision,

    /// Leave the most sensitive layers in float, until the relative error of the outputs is at most this
    #[arg(long, value_name = "E", value_parser = tolerance)]
    max_error: Option<f64>,

    /// Use at most this many threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    #[command(flatten)]
    destination: Destination,
}

const DATA_HELP: &str = "Samples to calibrate on, in any form that `run` reads, or folders of such files

Files fill the inputs in turn, and once all are filled the next file starts a new sample. A file may hold many rows of a \
batch. NAME=FILE and NAME=JSON go into every sample. Without data, int8 activations are quantised at run time.";

#[derive(Serialize)]
struct Written<'a> {
    file: String,
    #[serde(flatten)]
    report: &'a QuantizeReport,
}

impl Quantize {
    pub fn execute(&self) -> Result<()> {
        check_folder(&self.destination.output)?;
        let bar = progress::bar("{prefix} {bar:30} {pos}/{len} {elapsed}");
        let outcome = self.quantize(&bar);
        bar.finish_and_clear();
        let (model, report) = outcome?;
        self.destination.save(&model)?;
        let file = self.destination.output.display().to_string();
        if self.destination.json {
            print_json(&Written { file, report: &report })
        } else {
            print(format!("wrote {file}: {report}"))
        }
    }

    fn quantize(&self, bar: &ProgressBar) -> Result<(Model, QuantizeReport)> {
        let file = progress::locate(&self.model)?;
        let model = Model::load(&file)?;
        let options = QuantizeOptions::new()
            .to(self.to)
            .session(SessionOptions::new().threads(self.threads.unwrap_or(0)));
        let mut quantizer =
            Quantizer::new(&model, &self.max_error.into_iter().fold(options, QuantizeOptions::max_error))?;
        let show = |progress: &QuantizeProgress, expected: usize| {
            bar.set_prefix(progress.stage);
            bar.set_length(progress.total.unwrap_or(expected.max(progress.done)) as u64);
            bar.set_position(progress.done as u64);
            Ok(())
        };
        self.sources.for_each_sample(&model, &file, |inputs, files| {
            quantizer.add(inputs.iter(), |progress| show(progress, files))
        })?;
        quantizer.finish(|progress| show(progress, 1))
    }
}
