//! Runs a model over files and folders of samples, in batches, and writes a row of results for each.

mod columns;
mod files;
mod options;
mod pipeline;
mod source;
mod splitting;
mod survey;
#[cfg(feature = "tokenizers")]
mod text;
mod worker;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use columns::Presenter;
use files::SampleFile;
use itertools::Itertools;
pub use options::{BatchOptions, Pooling};
use sardonyx_data::Medium;
use sardonyx_data::results::{Destination, Encoder, Writer};
use sardonyx_tensor::{Error, Result, Value, bail, err};
use serde::Serialize;
use source::Source;
use splitting::Splitting;
use worker::{ROW_BY_ROW, Worker};

use crate::{CancelToken, Inputs, Session};

/// Streams samples through a model, and writes their results in the same order.
///
/// Rows are split into batches only where the model is proved to keep them apart. Otherwise each file runs whole.
///
/// ```
/// use sardonyx::{BatchJob, BatchOptions, Destination, Inputs, Model};
///
/// # std::env::set_current_dir("../..").unwrap();
/// # let folder = std::env::temp_dir();
/// let model = Model::load("examples/digits.onnx")?;
/// let job = BatchJob::new(Inputs::new(&model), ["examples/seven.png"], BatchOptions::new().top(3))?;
/// let report = job.run(Destination::File(folder.join("digits.csv")), |_| Ok(()))?;
/// assert_eq!((report.samples, report.skipped), (1, 0));
/// # Ok::<(), sardonyx::Error>(())
/// ```
pub struct BatchJob<'m> {
    /// The values that every sample shares, and how files are read.
    inputs: Inputs<'m>,
    paths: Vec<PathBuf>,
    files: Vec<SampleFile>,
    /// The `tokenizer.json`, if the samples are texts for it.
    tokenizer: Option<PathBuf>,
    options: BatchOptions,
}

/// What a running job tells its caller.
#[derive(Debug)]
pub enum BatchEvent<'a> {
    /// How the data was changed or is run. Each kind of note comes once.
    Note(&'a str),
    /// A sample or a file was left out.
    Skipped(&'a Error),
    /// More results were written.
    Progress {
        /// How many there are so far.
        samples: u64,
        /// How much of the job is done, from 0 to 1.
        share: f64,
    },
}

/// What a job has done.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct BatchReport {
    /// The rows of results.
    pub samples: u64,
    /// The samples and files that were left out.
    pub skipped: u64,
}

/// What every thread of a job shares.
struct Plan {
    session: Session,
    splitting: Splitting,
    #[cfg(feature = "tokenizers")]
    tokenizer: Option<text::Tokenizer>,
}

impl<'m> BatchJob<'m> {
    /// The files and folders fill the inputs that `inputs` leaves open, and are read as it says.
    pub fn new(
        inputs: Inputs<'m>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: BatchOptions,
    ) -> Result<Self> {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect_vec();
        let mut job = Self { inputs, paths, files: Vec::new(), tokenizer: None, options };
        job.share_overrides();
        job.files = files::list(&job.paths, None, job.has_columns(), &mut Vec::new())?;
        job.tokenizer = job.find_tokenizer();
        Ok(job)
    }

    /// Runs every sample. `watch` hears of the progress, and stops the job with an error.
    ///
    /// A file or a folder gets its results only if the job ends well, or [skips](BatchOptions::skip_errors) its bad samples.
    pub fn run(
        mut self,
        destination: Destination,
        mut watch: impl FnMut(BatchEvent) -> Result<()>,
    ) -> Result<BatchReport> {
        let (results, mut notes) = (destination.path().map(Path::to_owned), Vec::new());
        self.files = files::list(&self.paths, results.as_deref(), self.has_columns(), &mut notes)?;
        if self.files.is_empty() || self.inputs.is_complete() {
            return Err(err!(Input, "there are no samples, or no input is left for them")
                .with_hint("give their files or folders without NAME="));
        }
        let encoder = self.encoder(&destination)?;
        let mut writer = Writer::new(
            destination,
            encoder.clone(),
            self.files.iter().map(|file| &*file.path).chain(self.options.labels.as_deref()),
        )?;
        let plan = self.plan()?;
        notes.extend(plan.session.warnings().iter().cloned());
        if let Splitting::Never(why) = &plan.splitting
            && (self.has_rows() || self.options.batch_size.is_some())
        {
            notes.push(match self.tokenizer {
                None if self.has_rows() => {
                    format!("each file runs whole, because {}; {ROW_BY_ROW}", why.reason)
                }
                _ => format!("each sample runs by itself, because {}", why.reason),
            });
        }
        let (stop, mut told, mut report) = (CancelToken::new(), HashSet::new(), BatchReport::default());
        let limits = {
            let stop = stop.clone();
            self.options.run.clone().also_stop_if(move || stop.is_cancelled())
        };
        let presenter = Presenter::new(&self, plan.session.outputs());
        let worker = Worker { job: &self, plan: &plan, presenter, encoder, limits, stop: stop.clone() };
        let work = |(chunk, notes, share)| (worker.process(chunk), notes, share);
        let take = |(done, opening, share): (Result<worker::Done>, Vec<String>, f64)| {
            let done = done?;
            for note in
                notes.drain(..).chain(opening).chain(done.notes).filter(|note| told.insert(kind_of(note)))
            {
                watch(BatchEvent::Note(&note))?;
            }
            for fault in done.faults {
                if self.options.skip_errors {
                    watch(BatchEvent::Skipped(&fault))?
                } else {
                    return Err(fault);
                }
                report.skipped += 1;
            }
            done.encoded.into_iter().try_for_each(|rows| writer.write(rows))?;
            report.samples += done.samples as u64;
            watch(BatchEvent::Progress { samples: report.samples, share })
        };
        pipeline::map_in_order(plan.session.threads(), Source::new(&self, &plan), work, take, &stop)?;
        if report.samples == 0 {
            bail!(Input, "no sample has a result, so nothing was written");
        }
        writer.finish().map(|()| report)
    }

    fn splitting(&self) -> Splitting {
        let model = self.inputs.model;
        let declared = model.outputs().iter().map(|port| port.name());
        let outputs = self
            .options
            .session
            .chosen_outputs()
            .map_or(declared.collect_vec(), |names| names.iter().map(String::as_str).collect());
        match (self.options.session.has_custom_operators() || self.overrides_weights())
            && !self.options.row_by_row
        {
            true => Splitting::unproved("an operator or a weight of the model is replaced"),
            false => Splitting::of(model.ir(), &self.inputs.unfilled(), &outputs, &self.options),
        }
    }

    fn plan(&self) -> Result<Plan> {
        Ok(Plan {
            #[cfg(feature = "tokenizers")]
            tokenizer: self
                .tokenizer
                .as_deref()
                .map(|file| text::Tokenizer::new(file, self.has_pairs(), &self.inputs.unfilled()))
                .transpose()?,
            session: Session::with_options(self.inputs.model, &self.options.session)?,
            splitting: self.splitting(),
        })
    }

    fn encoder(&self, destination: &Destination) -> Result<Encoder> {
        let is_for_folder = matches!(destination, Destination::Folder(_));
        let may_be_sound =
            is_for_folder || destination.path().is_some_and(|path| Medium::of(path) == Medium::Sound);
        let sample_rate =
            if may_be_sound { self.options.output_rate.or(self.inputs.sample_rate()?) } else { None };
        let gives_pictures =
            self.inputs.model.outputs().iter().all(|port| port.shape().is_some_and(|axes| axes.len() == 4));
        let usual = match Medium::of(&self.files[0].path) {
            Medium::Picture => "png",
            Medium::Sound => "wav",
            _ if sample_rate.is_some() => "wav",
            _ if gives_pictures => "png",
            _ => "npy",
        };
        let mut encoder =
            Encoder::new(destination, self.options.format.as_deref().or(is_for_folder.then_some(usual)))?;
        (encoder.pixel_range, encoder.sample_rate) = (self.options.pixel_range, sample_rate);
        if !encoder.has_columns()
            && (!self.options.columns.kept.is_empty()
                || self.options.top.is_some()
                || self.options.labels.is_some())
        {
            let error =
                err!(Input, "results of this format have no place for kept columns or the best classes");
            return Err(error.with_hint("write them to .csv, .jsonl or .parquet"));
        }
        Ok(encoder)
    }

    /// The values that a sample has added to the shared ones.
    fn own_values(&self, sample: &Inputs) -> Vec<(String, Value)> {
        sample
            .iter()
            .skip(self.inputs.iter().len())
            .map(|(name, value)| (name.to_owned(), value.clone()))
            .collect()
    }

    /// Gives the batch axis to an array that was saved without it.
    fn with_batch_axis(&self, name: &str, value: Value) -> Result<Value> {
        let rank =
            self.inputs.declared().iter().find(|input| input.name == name).map(|input| input.axes().len());
        match &value {
            Value::Tensor(tensor) if rank == Some(tensor.rank() + 1) => {
                tensor.reshape(&[&[1], tensor.shape()].concat()).map(Value::from)
            }
            _ => Ok(value),
        }
    }
}

/// A note without its file and its numbers, which differ from sample to sample.
fn kind_of(note: &str) -> String {
    note.split_once(": ").map_or(note, |(_, rest)| rest).replace(|c: char| c.is_ascii_digit(), "")
}
