//! Decodes a chunk, runs its samples in batches, and encodes their results.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_data::results::{Encoded, Encoder, Output, Rows};
use sardonyx_data::{Feed, Kept, Samples, batch, unreadable};
use sardonyx_tensor::{Error, Result, Tensor, Value, err};

use super::columns::{Presenter, Shape};
use super::source::Chunk;
use super::splitting::Splitting;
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

    fn run(&self, inputs: impl IntoIterator<Item = (String, Value)>) -> Result<Vec<(String, Value)>> {
        let shared = self.job.inputs.iter().map(|(name, value)| (name.to_owned(), value.clone()));
        Ok(self.plan.session.run_with(shared.chain(inputs), &self.limits)?.into_iter().collect())
    }

    /// Runs inputs that are one sample, and have no batch axis.
    fn run_whole(&self, work: &mut Work, position: usize, inputs: Vec<(String, Value)>) -> Result<()> {
        match self.run(inputs) {
            Ok(outputs) => {
                work.results.push((vec![position], self.presenter.present(outputs, Shape::Whole)?))
            }
            Err(error) => work.faults.push((position, self.locate(work, position, error))),
        }
        Ok(())
    }

    /// Joins the parts of like shapes, and runs them in batches.
    fn run_parts(&self, work: &mut Work) -> Result<()> {
        let row_shapes = |(_, feed): &(Range<usize>, Feed)| {
            feed.iter().map(|(name, tensor)| (name.clone(), tensor.shape()[1..].to_vec())).collect_vec()
        };
        let groups = std::mem::take(&mut work.samples.parts).into_iter().into_group_map_by(row_shapes);
        let each_alone = work.has_many_files || self.job.tokenizer.is_some();
        if let Splitting::Never(why) = &self.plan.splitting {
            let is_lone_row = work.samples.lines.len() == 1 && self.job.files.len() > 1;
            if why.is_certain && (is_lone_row || each_alone && work.names_rows)
                || groups.len() > 1 && !each_alone
            {
                let error =
                    err!(Input, "{}, so the results depend on which samples run together", why.reason);
                return Err(
                    error.with_hint(format!("put the samples in one array or table; or, {ROW_BY_ROW}"))
                );
            }
        }
        for parts in groups.into_values().sorted_by_key(|parts| parts[0].0.start) {
            let positions = parts.iter().flat_map(|(range, _)| range.clone()).collect_vec();
            let join = |(index, (name, _)): (usize, &(String, Tensor))| {
                Ok((
                    name.clone(),
                    batch::join(&parts.iter().map(|(_, feed)| feed[index].1.clone()).collect_vec())?,
                ))
            };
            let feed: Feed = parts[0].1.iter().enumerate().map(join).collect::<Result<_>>()?;
            let is_never = matches!(self.plan.splitting, Splitting::Never(_));
            let size = if is_never && each_alone { 1 } else { self.plan.splitting.batch_size(&feed) };
            for start in (0..positions.len()).step_by(size) {
                self.run_batch(
                    work,
                    &feed,
                    &positions,
                    start..positions.len().min(start.saturating_add(size)),
                )?;
            }
        }
        Ok(())
    }

    /// Runs some rows of a feed. If that fails, it runs each half, until the bad samples are found.
    fn run_batch(&self, work: &mut Work, feed: &Feed, positions: &[usize], rows: Range<usize>) -> Result<()> {
        let first = positions[rows.start];
        if !self.job.options.skip_errors && work.faults.iter().any(|(earlier, _)| *earlier < first) {
            return Ok(());
        }
        let padded = if let Splitting::Fixed(size) = self.plan.splitting { size } else { rows.len() };
        let own = |(name, tensor): &(String, Tensor)| {
            let padding =
                std::iter::repeat_n(batch::rows(tensor, rows.start..rows.start + 1)?, padded - rows.len());
            let parts = std::iter::once(batch::rows(tensor, rows.clone())?).chain(padding);
            Ok((name.clone(), batch::join(&parts.collect_vec())?.into()))
        };
        let (outcome, count) = (self.run(feed.iter().map(own).collect::<Result<Vec<_>>>()?), rows.len());
        let all_have = |outputs: &[(String, Value)], rows| {
            outputs.iter().all(|(_, value)| batch::row_count(value) == Some(rows))
        };
        match (outcome, &self.plan.splitting) {
            (Err(error), _) if self.stop.is_cancelled() => return Err(error),
            (Ok(outputs), Splitting::Never(_) | Splitting::Fixed(1)) if count == 1 => {
                work.results.push((vec![first], self.presenter.present(outputs, Shape::OneRow)?));
            }
            (Ok(outputs), _) if all_have(&outputs, padded) => {
                let outputs = outputs
                    .into_iter()
                    .map(|(name, value)| Ok((name, batch::rows_of_value(&value, 0..count)?)));
                work.results.push((
                    positions[rows].to_vec(),
                    self.presenter.present(outputs.collect::<Result<_>>()?, Shape::Rows)?,
                ));
            }
            (Ok(outputs), Splitting::Never(_)) if work.samples.kept.is_empty() => {
                work.names_rows = false;
                work.results.push((vec![first], self.presenter.present(outputs, Shape::Whole)?));
            }
            (Ok(_), _) => {
                let error = err!(Input, "the model does not give one result for each of its {count} rows");
                return Err(error.at(self.path(work, first).display()).with_hint(ROW_BY_ROW));
            }
            (Err(error), Splitting::Never(why))
                if count > 1 || error.kind() == sardonyx_tensor::ErrorKind::Input =>
            {
                let error =
                    error.with_detail(format!("the rows are not split or padded, because {}", why.reason));
                work.faults.push((first, error.at(self.path(work, first).display())));
            }
            (Err(error), _) if count == 1 => work.faults.push((first, self.locate(work, first, error))),
            (Err(_), _) => {
                let middle = rows.start + count / 2;
                self.run_batch(work, feed, positions, rows.start..middle)?;
                self.run_batch(work, feed, positions, middle..rows.end)?;
            }
        }
        Ok(())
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
