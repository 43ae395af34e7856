use std::path::PathBuf;

use clap::Args;
use sardonyx::{DiffOptions, Model, Result};

use crate::args::{Running, Tolerances};
use crate::feed::Sources;
use crate::progress::locate;
use crate::text::{print, print_json};

#[derive(Args)]
#[command(mut_arg("rtol", |arg| arg.help("The relative tolerance [default: 1e-3 for computed floats, and 0 for weights]")))]
#[command(mut_arg("atol", |arg| arg.help("The absolute tolerance [default: 1e-5 for computed floats, and 0 for weights]")))]
pub struct Diff {
    /// An .onnx file
    #[arg(value_name = "A")]
    first: PathBuf,

    /// The .onnx file to compare it with
    #[arg(value_name = "B")]
    second: PathBuf,

    #[command(flatten)]
    sources: Sources,

    /// Run both, and fill the inputs not given with seeded values: floats standard normal, integers 0 or 1
    #[arg(long)]
    random: bool,

    /// Compare only the outputs of a run, however the models arrive at them
    #[arg(long)]
    outputs_only: bool,

    /// List the layers by the error that each adds in a run, on seeded values if no inputs are given
    #[arg(long, conflicts_with = "outputs_only")]
    rank: bool,

    #[command(flatten)]
    tolerances: Tolerances,

    /// List every difference, not just the first of each kind
    #[arg(long)]
    all: bool,

    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    running: Running,
}

impl Diff {
    /// Whether the models are the same.
    pub fn execute(&self) -> Result<bool> {
        let file = locate(&self.first)?;
        let (first, second) = (Model::load(&file)?, Model::load(locate(&self.second)?)?);
        let options =
            DiffOptions::new().session(self.running.session_options()).run(self.running.run_options());
        let options = self.tolerances.rtol.into_iter().fold(options, DiffOptions::rtol);
        let options = self.tolerances.atol.into_iter().fold(options, DiffOptions::atol);
        let options = self.tolerances.decimal.into_iter().fold(options, DiffOptions::decimal);
        let mut options = options.outputs_only(self.outputs_only).rank(self.rank);
        let is_random = self.random || (self.rank && self.sources.is_empty());
        if is_random || !self.sources.is_empty() {
            let mut inputs = self.sources.read(&first, &file, is_random)?;
            if is_random {
                inputs.extend(self.sources.random_beyond(&first, &second)?);
            }
            options = options.inputs(inputs);
        }
        let diff = first.diff_with(&second, &options)?;
        if self.json {
            print_json(&diff)?;
        } else if self.all {
            print(format_args!("{diff:#}"))?;
        } else {
            print(&diff)?;
        }
        Ok(diff.is_same())
    }
}
