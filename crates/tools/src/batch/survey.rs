//! What kind of job the files make, which is found before any of them runs.

use std::path::{Path, PathBuf};

use sardonyx_data::Medium;
use sardonyx_data::results::{Destination, Encoder};
use sardonyx_tensor::Result;

use super::BatchJob;
use super::splitting::Splitting;
use super::worker::ROW_BY_ROW;

/// The inputs that [`Inputs::fill_masks`](crate::Inputs::fill_masks) fills.
const MASKS: [&str; 2] = ["pixel_mask", "attention_mask"];

/// How many rows show whether a file has tokens or texts.
const FIRST_ROWS: usize = 64;

/// The size from which reading a file whole matters.
const LARGE_FILE: u64 = 16 << 20;

/// The size from which one run of all its rows may need much memory.
const NOTEWORTHY_FILE: u64 = 256 << 10;

impl BatchJob<'_> {
    /// Whether the files are more than the inputs of one run: a folder, texts to tokenize, or more files than inputs.
    pub fn has_many_samples(&self) -> bool {
        let is_complete = |path: &Path| {
            let mut inputs = self.inputs.clone();
            self.is_one_sample(path) && Medium::of(path) == Medium::of(&self.files[1].path)
                || self.may_name_inputs(path)
                    && path.is_file()
                    && (self.open_rows(path, false, false).is_ok_and(|rows| rows.is_some())
                        || inputs.read(path).is_ok() && inputs.is_complete())
        };
        self.tokenizer.is_some()
            || self.paths.iter().any(|path| path.is_dir())
            || self.files.len() > self.inputs.unfilled().len().max(1)
            || self.files.len() > 1 && is_complete(&self.files[0].path)
    }

    /// Whether one file of rows should stream to this destination, and not be the input of a single run. Both give the
    /// same results, but for the best classes, which only a job writes. A large file that cannot stream gets a note.
    #[doc(hidden)]
    pub fn should_stream(&self, destination: &Destination, note: impl FnOnce(String)) -> Result<bool> {
        let ([file], Ok(encoder)) = (&self.files[..], Encoder::new(destination, None)) else {
            return Ok(false);
        };
        let has_top = self.options.top.is_some() || self.options.labels.is_some();
        if self.inputs.is_complete()
            || !file.path.is_file()
            || !(encoder.is_tabular() || encoder.streams() && !has_top)
        {
            return Ok(false);
        }
        let len = file.path.metadata().map_or(0, |metadata| metadata.len());
        let is_large = len > LARGE_FILE;
        let mut reader = match self.open_rows(&file.path, false, true) {
            Ok(Some((reader, _))) => reader,
            Err(error) if is_large => return Err(error),
            // A single run has other ways to read a table, and its own errors.
            _ => return Ok(false),
        };
        Ok(match self.splitting() {
            _ if has_top => true,
            Splitting::Never(why) => {
                (len > NOTEWORTHY_FILE).then(|| {
                    note(format!(
                        "{} is read whole, because {}; {ROW_BY_ROW}",
                        file.path.display(),
                        why.reason
                    ))
                });
                false
            }
            Splitting::Fixed(rows) => {
                is_large
                    || reader
                        .next_block(rows + 1)?
                        .is_some_and(|block| block().is_ok_and(|own| own.lines.len() != rows))
            }
            Splitting::Free { .. } => true,
        })
    }

    /// Takes the files that hold nothing but weights out of the samples, and gives their values to all.
    pub(super) fn share_overrides(&mut self) {
        if self.inputs.model.optional_inputs().is_empty() || self.paths.len() < 2 {
            return;
        }
        for path in std::mem::take(&mut self.paths) {
            let mut inputs = self.inputs.clone();
            let is_shared =
                Medium::of(&path) == Medium::Other && self.may_name_inputs(&path) && path.is_file();
            match is_shared
                && inputs.read(&path).is_ok()
                && inputs.unfilled().len() == self.inputs.unfilled().len()
            {
                true => self.inputs = inputs,
                false => self.paths.push(path),
            }
        }
    }

    pub(super) fn overrides_weights(&self) -> bool {
        self.inputs
            .iter()
            .any(|(name, _)| self.inputs.model.optional_inputs().iter().any(|port| port.name() == name))
    }

    /// The folder's tokenizer, if the model takes tokens and the first file has none.
    pub(super) fn find_tokenizer(&self) -> Option<PathBuf> {
        let (unfilled, first) = (self.inputs.unfilled(), &self.files.first()?.path);
        let may_be_text =
            cfg!(feature = "tokenizers") && matches!(Medium::of(first), Medium::Text | Medium::Table);
        let takes_tokens = unfilled.iter().any(|input| input.name == "input_ids");
        let tokenizer = self
            .inputs
            .preprocessing
            .folder
            .as_ref()
            .filter(|_| may_be_text && takes_tokens)?
            .find("tokenizer.json")?;
        let has_tokens = || match self.open_rows(first, false, true) {
            Ok(Some((mut reader, _))) => reader
                .next_block(FIRST_ROWS)
                .ok()
                .flatten()
                .is_some_and(|block| block().is_ok_and(|rows| rows.faults.is_empty())),
            // Each of several files may fill one input.
            Ok(None) => self.files.len() >= unfilled.len() && self.inputs.clone().read(first).is_ok(),
            Err(_) => false,
        };
        (!first.is_file() || !has_tokens()).then_some(tokenizer)
    }

    #[cfg(feature = "tokenizers")]
    pub(super) fn has_pairs(&self) -> bool {
        let first = &self.files[0].path;
        self.options.columns.chosen.len() == 2
            || first.is_file()
                && self
                    .open_rows(first, true, false)
                    .ok()
                    .flatten()
                    .is_some_and(|(reader, _)| reader.filled().len() == 2)
    }

    /// Whether a file is a picture or a sound that needs no other file beside it.
    pub(super) fn is_one_sample(&self, path: &Path) -> bool {
        matches!(Medium::of(path), Medium::Picture | Medium::Sound)
            && self.inputs.unfilled().iter().filter(|input| !MASKS.contains(&&*input.name)).count() == 1
    }

    /// Whether a file's format can hold several inputs.
    pub(super) fn may_name_inputs(&self, path: &Path) -> bool {
        let is_one_value = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("npy") || end.eq_ignore_ascii_case("pb"));
        !is_one_value && !matches!(Medium::of(path), Medium::Picture | Medium::Sound)
    }

    /// Whether the caller has named columns, which only tables have.
    pub(super) fn has_columns(&self) -> bool {
        self.options.columns.names().next().is_some()
    }

    /// Whether the samples are rows, and not whole files.
    pub(super) fn has_rows(&self) -> bool {
        !matches!(Medium::of(&self.files[0].path), Medium::Picture | Medium::Sound)
    }

    /// Whether rows can differ in shape, as the lists in records and the arrays of several files can.
    pub(super) fn may_have_lists(&self) -> bool {
        let is_open = self
            .inputs
            .unfilled()
            .iter()
            .any(|input| input.axes().iter().skip(1).any(|axis| axis.fixed().is_none()));
        let is_records = |end: &std::ffi::OsStr| {
            ["jsonl", "ndjson", "parquet", "pq"].iter().any(|known| end.eq_ignore_ascii_case(known))
        };
        is_open && (self.files.len() > 1 || self.files[0].path.extension().is_some_and(is_records))
    }

    /// Whether each result comes with the name of its file.
    pub(super) fn names_files(&self) -> bool {
        self.options.columns.kept.is_empty()
            && (self.files.len() > 1 || !self.has_rows() || self.paths.iter().any(|path| path.is_dir()))
    }
}
