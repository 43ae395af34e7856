//! Reads a file of many samples a block at a time: a table, lines of text, JSON Lines, Parquet or a `.npy` array.
//!
//! Reading a block is quick and in order. Decoding it is the slow part, which any thread can do.

mod array;
mod kept;
mod lines;
mod records;
mod selection;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use kept::Kept;
#[cfg(feature = "parquet")]
pub(crate) use kept::KeptValues;
#[cfg(feature = "parquet")]
pub(crate) use records::{Field, gather};
use sardonyx_format::file;
use sardonyx_format::identify::HEAD;
use sardonyx_tensor::{DType, Error, Result, Tensor, err};
pub use selection::Columns;
pub(crate) use selection::{Fill, Selection, doubtful_column};

use crate::read::{by_signature, explain};
use crate::{Format, Reading, parquet, table};

/// Some samples that are read, but not yet decoded.
pub type Block = Box<dyn FnOnce() -> Result<Samples> + Send>;

/// Tensors by the names of the inputs that they fill.
pub type Feed = Vec<(String, Tensor)>;

/// Consecutive samples of one file.
#[derive(Default)]
pub struct Samples {
    /// The number of each sample's line or row, from 1.
    pub lines: Vec<u64>,
    /// Ranges of samples, with tensors whose first axis counts them. Samples of unlike shapes are in parts of their own.
    pub parts: Vec<(Range<usize>, Feed)>,
    /// The samples that cannot be read, with errors that name their rows.
    pub faults: Vec<(usize, Error)>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
}

impl Samples {
    /// Decodes all samples at once if that works, and otherwise one at a time.
    pub(crate) fn decode(lines: Vec<u64>, values: impl Fn(Range<usize>) -> Result<Feed>) -> Self {
        let (all, mut samples) = (0..lines.len(), Self { lines, ..Self::default() });
        match values(all.clone()) {
            _ if all.is_empty() => {}
            Ok(feed) => samples.parts.push((all, feed)),
            Err(_) => all.for_each(|row| match values(row..row + 1) {
                Ok(feed) => samples.parts.push((row..row + 1, feed)),
                Err(error) => samples.faults.push((row, error)),
            }),
        }
        samples
    }

    pub(crate) fn has_nan(&self) -> bool {
        let floats =
            self.parts.iter().flat_map(|(_, feed)| feed).filter(|(_, tensor)| tensor.dtype().is_float());
        let mut floats = floats.filter_map(|(_, tensor)| tensor.cast(DType::F32).ok());
        floats.any(|tensor| {
            tensor.as_slice::<f32>().is_ok_and(|values| values.iter().any(|value| value.is_nan()))
        })
    }
}

/// What a file's samples fill.
pub(crate) struct Filled {
    pub inputs: Vec<String>,
    pub ordered_headings: Vec<String>,
}

impl Filled {
    fn one(input: &str) -> Self {
        Self { inputs: vec![input.into()], ordered_headings: Vec::new() }
    }
}

/// An open file of samples.
pub struct SampleReader {
    filled: Filled,
    next: Box<dyn FnMut(usize) -> Result<Option<Block>> + Send>,
    /// How much is read, out of how much, in bytes or rows.
    pub(crate) progress: (Arc<AtomicU64>, u64),
}

impl SampleReader {
    pub(crate) fn new(
        filled: Filled,
        next: impl FnMut(usize) -> Result<Option<Block>> + Send + 'static,
    ) -> Self {
        Self { filled, next: Box::new(next), progress: Default::default() }
    }

    /// The reader of a file that has no samples.
    pub(crate) fn empty(reading: &Reading) -> Self {
        let inputs = reading.targets.iter().map(|input| input.name.clone()).collect();
        Self::new(Filled { inputs, ordered_headings: Vec::new() }, |_| Ok(None))
    }

    /// Gives `None` if the file is not made of rows that are samples. [`Reading::file`] then reads it whole.
    pub fn open(path: &Path, reading: &mut Reading) -> Result<Option<Self>> {
        let has_columns = reading.columns.names().next().is_some();
        let format = match Format::of_extension(path) {
            Some(Format::Parquet) => {
                return parquet::open(path, reading).map_err(|error| unreadable(path, error));
            }
            // A pipe cannot be read a second time, and has no extension.
            _ if has_columns && !path.is_file() => Format::of_extension(path).unwrap_or(Format::Table(b',')),
            Some(format @ (Format::Table(_) | Format::Text | Format::JsonLines | Format::Npy))
                if path.is_file() =>
            {
                format
            }
            None if has_columns => Format::Table(b','),
            _ => return Ok(None),
        };
        let (file, mut head) = (file::open(path)?, Vec::new());
        (&file).take(HEAD as u64).read_to_end(&mut head).map_err(|error| file::read_error(path, &error))?;
        let len = file.metadata().map_or(0, |metadata| metadata.len());
        let position = Arc::new(AtomicU64::new(head.len() as u64));
        let source = io::Cursor::new(head.clone()).chain(Counted(file, position.clone()));
        let opened = match by_signature(&head).unwrap_or(format) {
            Format::Npy => array::open(source, len, reading),
            Format::JsonLines => records::open_json_lines(source, reading),
            Format::Text if reading.takes_lines().is_some() => lines::open(source, reading),
            Format::Text => table::open(source, b',', reading),
            Format::Table(delimiter) => table::open(source, delimiter, reading),
            _ => Ok(None),
        };
        let opened = opened.map_err(|error| unreadable(path, explain(&head, error)))?;
        Ok(opened.map(|reader| Self { progress: (position, len), ..reader }))
    }

    /// The names of the inputs that each sample fills.
    pub fn filled(&self) -> &[String] {
        &self.filled.inputs
    }

    /// The headings of the columns, if nothing but their order says which is which.
    pub fn ordered_headings(&self) -> &[String] {
        &self.filled.ordered_headings
    }

    /// The next `count` samples, or fewer. `usize::MAX` asks for all.
    pub fn next_block(&mut self, count: usize) -> Result<Option<Block>> {
        (self.next)(count)
    }

    /// The share of the file that has been read.
    pub fn share_read(&self) -> f64 {
        (self.progress.0.load(Relaxed) as f64 / self.progress.1.max(1) as f64).min(1.0)
    }
}

/// Names the file that an error is about.
pub fn unreadable(path: &Path, error: Error) -> Error {
    let place = format!("cannot read {}", path.display());
    if error.message().starts_with(&place) { error } else { error.at(place) }
}

pub fn no_columns(what: &str) -> Error {
    err!(Input, "{what} has no columns").with_hint("leave out --keep and --column, or give a table")
}

/// A file that counts the bytes that are read from it.
struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
