//! Decodes a chunk, runs its samples in batches, and encodes their results.

mod run;

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_data::results::{Encoded, Encoder, Output, Rows};
use sardonyx_data::{Kept, Samples, batch, unreadable};
use sardonyx_tensor::{Error, Result, Value};

use super::columns::Presenter;
use super::source::Chunk;
use super::{BatchJob, Plan};
use crate::{CancelToken, RunOptions};

pub(super) const ROW_BY_ROW: &str = "if each row is a sample by itself, add --row-by-row";

pub(super) struct Worker<'a, 'm> {
    pub job: &'a BatchJob<'m>,
    pub plan: &'a Plan,
    pub presenter: Presenter<'a>,
    pub encoder: Encoder,
    pub limits: RunOptions,
    pub stop: CancelToken,
}

/// What became of a chunk.
#[derive(Default)]
pub(super) struct Done {
    pub encoded: Vec<Encoded>,
    pub samples: usize,
    /// In the samples' order.
    pub faults: Vec<Error>,
    pub notes: Vec<String>,
}

/// A chunk's samples on their way.
#[derive(Default)]
struct Work {
    samples: Samples,
    /// The first sample's file. Each further sample has the next, if `has_many_files`.
    file: usize,
    has_many_files: bool,
    /// Whether a sample is named by its row as well as its file.
    names_rows: bool,
    /// The positions of some samples, and their outputs.
    results: Vec<(Vec<usize>, Vec<Output>)>,
    faults: Vec<(usize, Error)>,
}

impl Worker<'_, '_> {
    /// An error ends the job, even one that skips bad samples.
    pub fn process(&self, chunk: Chunk) -> Result<Done> {
        let mut work = match chunk {
            Chunk::Fault(error) => return Ok(Done { faults: vec![error], ..Done::default() }),
            Chunk::Files(files) => self.read_files(files)?,
            Chunk::Run { file, inputs } => {
                let mut work = Work {
                    file,
                    samples: Samples { lines: vec![1], ..Samples::default() },
                    ..Work::default()
                };
                self.run_whole(&mut work, 0, inputs)?;
                work
            }
            Chunk::Rows { file, block, is_whole_file } => match block() {
                Ok(samples) => self.prepare_rows(Work {
                    file,
                    names_rows: !is_whole_file || samples.lines.len() > 1,
                    samples,
                    ..Work::default()
                })?,
                Err(error) => {
                    return self.process(Chunk::Fault(unreadable(&self.job.files[file].path, error)));
                }
            },
        };
        if work.faults.is_empty() || self.job.options.skip_errors {
            self.run_parts(&mut work)?;
        }
        self.encode(work)
    }

    fn path(&self, work: &Work, position: usize) -> &Path {
        &self.job.files[work.file + if work.has_many_files { position } else { 0 }].path
    }

    fn locate(&self, work: &Work, position: usize, error: Error) -> Error {
        let error = if work.names_rows {
            error.at(format_args!("row {}", work.samples.lines[position]))
        } else {
            error
        };
        error.at(self.path(work, position).display())
    }

    fn prepare_rows(&self, mut work: Work) -> Result<Work> {
        #[cfg(feature = "tokenizers")]
        self.plan.tokenizer.iter().try_for_each(|tokenizer| tokenizer.apply(&mut work.samples))?;
        let path = self.path(&work, 0);
        work.faults = work
            .samples
            .faults
            .drain(..)
            .map(|(position, error)| (position, unreadable(path, error)))
            .collect();
        work.samples.notes.iter_mut().for_each(|note| *note = format!("{}: {note}", path.display()));
        Ok(work)
    }

    fn read_files(&self, files: Range<usize>) -> Result<Work> {
        let mut work = Work { file: files.start, has_many_files: true, ..Work::default() };
        work.samples.lines = vec![1; files.len()];
        for (position, file) in self.job.files[files].iter().enumerate() {
            let mut inputs = self.job.inputs.clone();
            if let Err(error) = inputs.read(&file.path).and_then(|()| inputs.fill_masks()) {
                work.faults.push((position, error));
                continue;
            }
            work.samples.notes.extend_from_slice(&inputs.notes()[self.job.inputs.notes().len()..]);
            let own = self.job.own_values(&inputs);
            let as_row = |(name, value): &(String, Value)| {
                Some((
                    name.clone(),
                    value.as_tensor().ok().filter(|_| batch::row_count(value) == Some(1))?.clone(),
                ))
            };
            match own.iter().map(as_row).collect() {
                Some(feed) => work.samples.parts.push((position..position + 1, feed)),
                None => self.run_whole(&mut work, position, own)?,
            }
        }
        Ok(work)
    }

    /// Puts the results back in the samples' order, and encodes each stretch that comes from one run.
    fn encode(&self, mut work: Work) -> Result<Done> {
        let mut done = Done { notes: std::mem::take(&mut work.samples.notes), ..Done::default() };
        let mut kept = std::mem::take(&mut work.samples.kept);
        if self.job.names_files() && self.encoder.has_columns() {
            let names = (0..work.samples.lines.len())
                .map(|position| self.path(&work, position).display().to_string());
            kept.push(Kept::of_text("file", names));
        }
        let stem = |position: usize| {
            let mut stem = self.job.files[work.file + if work.has_many_files { position } else { 0 }]
                .stem
                .clone()
                .into_os_string();
            stem.extend(
                work.names_rows
                    .then(|| std::ffi::OsString::from(format!("_{}", work.samples.lines[position]))),
            );
            PathBuf::from(stem)
        };
        let stretches = work.results.iter().flat_map(|(positions, outputs)| {
            let consecutive = positions.chunk_by(|a, b| a + 1 == *b);
            consecutive.scan(0, move |offset, own| {
                Some((own[0], std::mem::replace(offset, *offset + own.len()), own.len(), outputs))
            })
        });
        let mut unwritable = Vec::new();
        for (position, offset, len, outputs) in stretches.sorted_by_key(|stretch| stretch.0) {
            // A value that a picture or a sound cannot hold is the fault of one sample.
            let step = if self.encoder.is_for_folder() { 1 } else { len };
            for start in (0..len).step_by(step) {
                let own = |output: &Output| {
                    let is_taken = kept.iter().any(|kept| kept.name() == output.name);
                    let name = if is_taken { format!("{}_output", output.name) } else { output.name.clone() };
                    Ok(Output {
                        name,
                        tensor: batch::rows(&output.tensor, offset + start..offset + start + step)?,
                        is_ragged: output.is_ragged,
                    })
                };
                let (range, outputs) = (
                    position + start..position + start + step,
                    outputs.iter().map(own).collect::<Result<_>>()?,
                );
                match self.encoder.encode(&Rows { kept: &kept, range, outputs, stem: &stem }) {
                    Ok(encoded) => {
                        done.encoded.push(encoded);
                        done.samples += step;
                    }
                    Err(error) if self.encoder.is_for_folder() => {
                        unwritable.push((position + start, self.locate(&work, position + start, error)))
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        done.faults = work
            .faults
            .into_iter()
            .chain(unwritable)
            .sorted_by_key(|fault| fault.0)
            .map(|(_, error)| error)
            .collect();
        Ok(done)
    }
}
