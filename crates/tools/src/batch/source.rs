//! Cuts a job's files into chunks of samples, in order.

use std::ops::Range;
use std::path::Path;

use itertools::Itertools;
use sardonyx_data::{
    Block, Columns, Feed, Medium, Reading, SampleReader, Samples, batch, no_columns, unreadable,
};
use sardonyx_graph::{Axis, AxisSize, Type, ValueInfo};
use sardonyx_tensor::{DType, Error, Result, Tensor, Value, err};

use super::splitting::Splitting;
use super::{BatchJob, Plan};

/// What one thread reads, runs and encodes at a time.
pub(super) enum Chunk {
    /// Rows of one file.
    Rows { file: usize, block: Block, is_whole_file: bool },
    /// Pictures or sounds.
    Files(Range<usize>),
    /// The inputs of a run that is one sample.
    Run { file: usize, inputs: Vec<(String, Value)> },
    /// A file that cannot be read, or no further.
    Fault(Error),
}

pub(super) struct Source<'a, 'm> {
    job: &'a BatchJob<'m>,
    plan: &'a Plan,
    next_file: usize,
    /// The file that is being read, what is left of it, and whether any of it has been taken.
    open: Option<(usize, Rest, bool)>,
    notes: Vec<String>,
    /// The first file whose columns were taken in their order, and their headings.
    first_order: Option<(usize, Vec<String>)>,
}

enum Rest {
    Stream(SampleReader),
    /// Some rows of arrays that were read whole.
    Arrays(Feed, Range<usize>),
}

impl BatchJob<'_> {
    /// Opens a file of rows: for the tokenizer, or for the inputs that have no value. A `fixed` batch axis takes any size.
    pub(super) fn open_rows(
        &self,
        path: &Path,
        as_text: bool,
        frees_batch: bool,
    ) -> Result<Option<(SampleReader, Vec<String>)>> {
        let batch = || Axis { size: AxisSize::Unknown, denotation: String::new() };
        let text = |name| ValueInfo::new(name, Type::tensor(DType::String, Some(vec![batch()])));
        let mut declared = if as_text {
            vec![text("text"), text("text_pair")]
        } else {
            self.inputs.unfilled().into_iter().cloned().collect()
        };
        for input in declared.iter_mut().filter(|_| frees_batch) {
            input.ty.iter_mut().filter_map(|ty| ty.axes_mut().next()).for_each(|axis| *axis = batch());
        }
        let columns: Columns = self.options.columns.clone();
        let targets = declared
            .iter()
            .take(if as_text { columns.chosen.len().max(1) } else { usize::MAX })
            .collect_vec();
        let mut reading = Reading { inputs: &declared, columns, ..self.inputs.reading(&targets) };
        let reader = SampleReader::open(path, &mut reading)?
            .filter(|reader| as_text || reader.filled().len() == declared.len());
        Ok(reader.map(|reader| (reader, reading.notes)))
    }
}

impl<'a, 'm> Source<'a, 'm> {
    pub fn new(job: &'a BatchJob<'m>, plan: &'a Plan) -> Self {
        Self { job, plan, next_file: 0, open: None, notes: Vec::new(), first_order: None }
    }

    /// Starts on the next file. Gives a chunk unless the file is left open.
    fn start(&mut self) -> Result<Option<Chunk>> {
        let (job, file) = (self.job, self.next_file);
        let path = &job.files[file].path;
        let has_columns = job.has_columns();
        if job.is_one_sample(path) && !has_columns {
            let alike = job.files[file..]
                .iter()
                .take(self.plan.splitting.chunk_files())
                .take_while(|file| job.is_one_sample(&file.path));
            self.next_file += alike.count();
            return Ok(Some(Chunk::Files(file..self.next_file)));
        }
        self.next_file += 1;
        let frees_batch = matches!(self.plan.splitting, Splitting::Fixed(_));
        if let Some((reader, notes)) = job.open_rows(path, job.tokenizer.is_some(), frees_batch)? {
            self.check_order(file, reader.ordered_headings()).map_err(|error| unreadable(path, error))?;
            self.notes.extend(notes.iter().map(|note| format!("{}: {note}", path.display())));
            self.open = Some((file, Rest::Stream(reader), false));
            return Ok(None);
        } else if has_columns {
            let unfilled = quoted(&job.inputs.unfilled());
            return Err(unreadable(
                path,
                match Medium::of(path) {
                    Medium::Table => err!(Input, "its columns do not fill all of the inputs {unfilled}"),
                    _ => no_columns("such a file"),
                },
            ));
        }
        // Files fill the inputs in turn.
        let mut inputs = job.inputs.clone();
        let mut outcome = inputs.read(path);
        let mut files_left = job.inputs.unfilled().len().saturating_sub(1);
        while !inputs.is_complete()
            && files_left > 0
            && let Some(next) = job.files.get(self.next_file)
        {
            // After a bad file, the others of its sample are passed over too, unless each file has all the inputs.
            if outcome.is_err() && job.may_name_inputs(path) {
                break;
            }
            outcome = outcome.and_then(|()| inputs.read(&next.path));
            (self.next_file, files_left) = (self.next_file + 1, files_left - 1);
        }
        outcome?;
        inputs.fill_masks()?;
        if !inputs.is_complete() && self.next_file == job.files.len() && file > 0 {
            let error = err!(
                Input,
                "{} starts a sample that has no file for {}",
                path.display(),
                quoted(&inputs.unfilled())
            );
            return Err(error.with_hint(
                "files fill the model's inputs in turn; give one for each, or NAME=FILE for all samples",
            ));
        }
        self.notes.extend_from_slice(&inputs.notes()[job.inputs.notes().len()..]);
        let own = job
            .own_values(&inputs)
            .into_iter()
            .map(|(name, value)| Ok((name.clone(), job.with_batch_axis(&name, value)?)));
        let own: Vec<(String, Value)> = own.collect::<Result<_>>()?;
        let tensors: Option<Feed> =
            own.iter().map(|(name, value)| Some((name.clone(), value.as_tensor().ok()?.clone()))).collect();
        let rows = own.iter().map(|(_, value)| batch::row_count(value)).all_equal_value().ok().flatten();
        let has_batch_axis = |(name, tensor): &(String, Tensor)| {
            let rank = |input: &ValueInfo| input.ty.as_ref().and_then(Type::shape).map(<[_]>::len);
            job.inputs
                .unfilled()
                .iter()
                .any(|input| input.name == *name && rank(input).is_none_or(|rank| rank == tensor.rank()))
        };
        let is_picture = matches!(Medium::of(path), Medium::Picture | Medium::Sound) && rows != Some(1);
        match tensors
            .zip(rows)
            .filter(|(feed, rows)| *rows > 0 && !is_picture && feed.iter().all(has_batch_axis))
        {
            Some((feed, rows)) => self.open = Some((file, Rest::Arrays(feed, 0..rows), false)),
            None => return Ok(Some(Chunk::Run { file, inputs: own })),
        }
        Ok(None)
    }

    /// Refuses a table that has other columns than the first table, or has them in another order.
    fn check_order(&mut self, file: usize, headings: &[String]) -> Result<()> {
        if headings.is_empty() {
            return Ok(());
        }
        let (first, known) = self.first_order.get_or_insert_with(|| (file, headings.to_vec()));
        match headings.iter().zip(&*known).find(|(own, usual)| own != usual) {
            Some((own, usual)) => {
                let error = err!(
                    Input,
                    "it has the column {own:?} where {} has {usual:?}",
                    self.job.files[*first].path.display()
                );
                Err(error.with_hint("name the model's columns, in its order, with --column"))
            }
            None => Ok(()),
        }
    }

    fn next_chunk(&mut self) -> Option<Chunk> {
        loop {
            let Some((file, rest, has_begun)) = &mut self.open else {
                self.job.files.get(self.next_file)?;
                match self.start() {
                    Ok(None) => continue,
                    outcome => return outcome.unwrap_or_else(|error| Some(Chunk::Fault(error))),
                }
            };
            let splitting = &self.plan.splitting;
            let (file, is_first) = (*file, !std::mem::replace(has_begun, true));
            let fault = match rest.next(if self.job.tokenizer.is_some() {
                splitting.chunk_texts()
            } else {
                splitting.chunk_rows()
            }) {
                Ok(Some(block)) => {
                    return Some(Chunk::Rows {
                        file,
                        block,
                        is_whole_file: is_first && rest.share_read() == 1.0,
                    });
                }
                Ok(None) if is_first && self.job.files.len() > 1 => {
                    self.notes.push(format!(
                        "{}: files without rows of data are left out",
                        self.job.files[file].path.display()
                    ));
                    None
                }
                Ok(None) => is_first.then(|| err!(Format, "it has no rows of data")),
                Err(error) if is_first || !self.job.options.skip_errors => Some(error),
                Err(error) => {
                    Some(error.with_detail("the rest of the file was skipped, from some rows before that"))
                }
            };
            self.open = None;
            if let Some(error) = fault {
                return Some(Chunk::Fault(unreadable(&self.job.files[file].path, error)));
            }
        }
    }
}

fn quoted(inputs: &[&ValueInfo]) -> String {
    inputs.iter().map(|input| format!("{:?}", input.name)).join(", ")
}

/// A chunk, the notes that opening its file gave, and the share of the job that has been read with it.
impl Iterator for Source<'_, '_> {
    type Item = (Chunk, Vec<String>, f64);

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.next_chunk()?;
        let unread = self.open.as_ref().map_or(0.0, |(_, rest, _)| 1.0 - rest.share_read());
        Some((
            chunk,
            std::mem::take(&mut self.notes),
            (self.next_file as f64 - unread) / self.job.files.len() as f64,
        ))
    }
}

impl Rest {
    fn next(&mut self, count: usize) -> Result<Option<Block>> {
        match self {
            Self::Stream(reader) => reader.next_block(count),
            Self::Arrays(_, left) if Range::is_empty(left) => Ok(None),
            Self::Arrays(arrays, left) => {
                let rows = left.start..left.start + count.min(left.len());
                let feed =
                    arrays.iter().map(|(name, array)| Ok((name.clone(), batch::rows(array, rows.clone())?)));
                let (parts, lines) = (
                    vec![(0..rows.len(), feed.collect::<Result<_>>()?)],
                    rows.clone().map(|row| row as u64 + 1).collect(),
                );
                left.start = rows.end;
                Ok(Some(Box::new(|| Ok(Samples { lines, parts, ..Samples::default() }))))
            }
        }
    }

    fn share_read(&self) -> f64 {
        match self {
            Self::Stream(reader) => reader.share_read(),
            Self::Arrays(_, left) => left.start as f64 / left.end as f64,
        }
    }
}
