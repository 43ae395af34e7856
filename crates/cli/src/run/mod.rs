mod batch;
mod summary;
mod top;

use std::path::{Path, PathBuf};

use batch::Batching;
use clap::Args;
use itertools::Itertools;
use sardonyx::reports::{Labels, Ranking};
use sardonyx::{
    BatchJob, BatchOptions, Destination, Error, ErrorKind, Inputs, Model, Outputs, PixelRange, Result,
    Session, SessionOptions,
};
use serde_json::json;

use crate::args::{Running, count};
use crate::feed::Feed;
use crate::progress::locate;
use crate::text::{print, tell, warn};

#[derive(Args)]
#[command(mut_arg("inputs", |arg| arg.help("FILE, FOLDER, NAME=FILE or NAME=JSON")))]
pub struct Run {
    #[command(flatten)]
    feed: Feed,

    /// Fill the inputs not given with seeded values: floats standard normal, integers 0 or 1
    #[arg(long)]
    random: bool,

    /// Write the results to a file, a FOLDER/, or with - to standard output
    ///
    /// .csv, .tsv, .jsonl and .parquet get a row for each sample. .npz, .safetensors and .json hold the outputs by name,
    /// and .npy, .pb, .wav or a picture holds a single one. A folder gets a picture, a sound or an array for each sample.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The values that a written picture shows as black and white; the rest is clipped [default: 0:1]
    #[arg(long, value_name = "BLACK:WHITE", requires = "output", allow_hyphen_values = true)]
    pixel_range: Option<PixelRange>,

    /// The sample rate of written sound, if it is not that of the input
    #[arg(long, value_name = "HZ", requires = "output", value_parser = clap::value_parser!(u32).range(1..))]
    output_rate: Option<u32>,

    /// Compute this value of the graph in place of the declared outputs
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,

    /// Give the K classes with the highest scores
    #[arg(long, value_name = "K", value_parser = count)]
    top: Option<usize>,

    /// The names of the classes: one to a line, a JSON list, or a Hugging Face config.json
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,

    /// Print the outputs, whole, as JSON, or those of many samples as JSON Lines
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    batching: Batching,

    #[command(flatten)]
    running: Running,
}

impl Run {
    /// Says whether every sample has its result.
    pub fn execute(&self) -> Result<bool> {
        let (file, destination) = (locate(&self.feed.model)?, batch::destination(self.output.as_deref()));
        let model = Model::load(&file)?;
        let wants_rows = self.batching.is_asked_for()
            || self.output.is_some() && !matches!(destination, Destination::File(_));
        let (inputs, files) = self.feed.sources.read_named(&model, &file, wants_rows)?;
        let job = BatchJob::new(inputs.clone(), &files, self.batch_options(&destination))?;
        let may_stream = self.output.is_some() && !self.json && !self.random;
        if wants_rows
            || job.has_many_samples()
            || may_stream && job.should_stream(&destination, |note| tell("note", note))?
        {
            if self.random {
                return Err(Error::new(ErrorKind::Input, "--random is for a single run")
                    .with_hint("give the other inputs as NAME=FILE or NAME=JSON"));
            }
            inputs.notes().iter().for_each(|note| tell("note", note));
            return batch::execute(job, destination, self.json);
        }
        let labels =
            Labels::new(self.labels.clone(), inputs.labels_file(), self.feed.sources.tables.options());
        let is_sound = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|end| end.eq_ignore_ascii_case("wav"));
        let sample_rate = if is_sound { self.output_rate.or(inputs.sample_rate()?) } else { None };
        let outputs = self.compute(&model, inputs, &files)?;
        self.output.iter().try_for_each(|path| self.save(&outputs, path, sample_rate))?;
        self.show(&outputs, &labels).map(|()| true)
    }

    fn session_options(&self) -> SessionOptions {
        let options = self.running.session_options();
        if self.fetch.is_empty() { options } else { options.outputs(self.fetch.iter().unique()) }
    }

    fn batch_options(&self, destination: &Destination) -> BatchOptions {
        let options = self.batching.options((self.json && destination.path().is_none()).then_some("jsonl"));
        let options = options.session(self.session_options()).run(self.running.run_options());
        let options = self.top.into_iter().fold(options, BatchOptions::top);
        let options = self.labels.iter().fold(options, BatchOptions::labels);
        let options = self.pixel_range.into_iter().fold(options, BatchOptions::pixel_range);
        self.output_rate.into_iter().fold(options, BatchOptions::output_rate)
    }

    fn compute(&self, model: &Model, inputs: Inputs, files: &[&Path]) -> Result<Outputs> {
        let count =
            if self.fetch.is_empty() { model.outputs().len() } else { self.fetch.iter().unique().count() };
        self.output.iter().try_for_each(|path| Outputs::check_destination(path, count))?;
        let inputs = self.feed.sources.read_rest(inputs, files, self.random)?;
        let session = Session::with_options(model, &self.session_options())?;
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

    fn save(&self, outputs: &Outputs, path: &Path, sample_rate: Option<u32>) -> Result<()> {
        match (self.pixel_range, sample_rate, &outputs.iter().collect_vec()[..]) {
            (Some(range), _, [(_, value)]) => sardonyx::save_picture(path, value.as_tensor()?, range)?,
            (_, Some(rate), [(_, value)]) => sardonyx::save_sound(path, value.as_tensor()?, rate)?,
            _ => outputs.save(path)?,
        }
        tell("wrote", path.display());
        Ok(())
    }

    fn show(&self, outputs: &Outputs, labels: &Labels) -> Result<()> {
        let top = self.top.or(self.labels.is_some().then_some(Ranking::USUAL_TOP));
        let ranking = top.map(|top| Ranking::new(outputs.iter(), top, labels)).transpose()?;
        if self.json {
            let described = outputs.iter().map(|(name, value)| summary::json(name, value));
            let mut report = json!({ "outputs": described.collect::<Result<Vec<_>>>()? });
            if let Some(ranking) = ranking {
                report["top"] = top::json(&ranking);
            }
            return print(report);
        }
        for (name, value) in outputs.iter() {
            match ranking.as_ref().filter(|ranking| ranking.output == name) {
                Some(ranking) => {
                    print(format_args!("{}\n{}", summary::heading(name, value), top::text(ranking)))?
                }
                None => print(summary::text(name, value)?)?,
            }
        }
        Ok(())
    }
}
