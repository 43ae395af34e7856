mod summary;
mod top;

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use sardonyx::{Model, Outputs, PixelRange, Result, Session};
use serde_json::json;
use top::Ranking;

use crate::args::{Running, count};
use crate::feed::Feed;
use crate::text::{print, tell, warn};

/// How many classes `--labels` shows by itself.
const USUAL_TOP: usize = 5;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    feed: Feed,

    /// Fill the inputs not given with seeded values: floats standard normal, integers 0 or 1
    #[arg(long)]
    random: bool,

    /// Write the outputs by name: .npz, .safetensors, .json or .csv; a single one also as .npy, .pb or .png
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The values that a written picture shows as black and white; the rest is clipped [default: 0:1]
    #[arg(long, value_name = "BLACK:WHITE", requires = "output", allow_hyphen_values = true)]
    pixel_range: Option<PixelRange>,

    /// Compute this value of the graph in place of the declared outputs
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,

    /// Show the K classes with the highest scores
    #[arg(long, value_name = "K", value_parser = count)]
    top: Option<usize>,

    /// The names of the classes: one to a line, a JSON list, or a Hugging Face config.json
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,

    /// Print the outputs, whole, as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    running: Running,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        let outputs = self.compute()?;
        if let Some(path) = &self.output {
            match (self.pixel_range, &outputs.iter().collect::<Vec<_>>()[..]) {
                (Some(range), [(_, value)]) => sardonyx::save_picture(path, value.as_tensor()?, range)?,
                _ => outputs.save(path)?,
            }
            tell("wrote", path.display());
        }
        let top = self.top.or(self.labels.is_some().then_some(USUAL_TOP));
        let (labels, table) = (self.labels.as_deref(), self.feed.sources.tables.options());
        let ranking = top.map(|top| Ranking::new(&outputs, top, labels, table)).transpose()?;
        if self.json {
            let described = outputs.iter().map(|(name, value)| summary::json(name, value));
            let mut report = json!({ "outputs": described.collect::<Result<Vec<_>>>()? });
            if let Some(ranking) = ranking {
                report["top"] = ranking.json();
            }
            return print(report);
        }
        for (name, value) in outputs.iter() {
            match ranking.as_ref().filter(|ranking| ranking.output == name) {
                Some(ranking) => print(format_args!("{}\n{ranking}", summary::heading(name, value)))?,
                None => print(summary::text(name, value)?)?,
            }
        }
        Ok(())
    }

    fn compute(&self) -> Result<Outputs> {
        let model = Model::load(&self.feed.model)?;
        let (mut options, mut count) = (self.running.session_options(), model.outputs().len());
        if !self.fetch.is_empty() {
            let names = self.fetch.iter().unique().collect_vec();
            (count, options) = (names.len(), options.outputs(names));
        }
        self.output.iter().try_for_each(|path| Outputs::check_destination(path, count))?;
        let inputs = self.feed.sources.read(&model, self.random)?;
        let session = Session::with_options(&model, &options)?;
        drop(model);
        warn(session.warnings());

        let is_incomplete =
            session.inputs().iter().any(|port| inputs.iter().all(|input| input.0 != port.name()));
        session.run_with(inputs, &self.running.run_options()).map_err(|error| match error.hint() {
            None if is_incomplete => {
                error.with_hint("give each input as FILE, NAME=FILE or NAME=JSON, or add --random")
            }
            _ => error,
        })
    }
}
