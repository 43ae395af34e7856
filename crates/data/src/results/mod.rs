//! Writes the results of many samples as they come, one row for each.
//!
//! Encoding some rows is the slow part, which any thread can do. Writing them is quick and in order.

mod folder;
mod text;
mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};

use sardonyx_format::write_value;
use sardonyx_tensor::{Result, Tensor, Value, bail, err};
pub use writer::{Destination, Writer};

use crate::write::{check_count, check_distinct, flatten};
use crate::{Format, Kept, PixelRange, extension, numpy, parquet, picture, safetensors, sound, to_json};

/// One output of some samples. The tensor's first axis counts them.
#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub tensor: Tensor,
    /// Whether other samples may give another shape, so that a table has one cell for it, and not one for each element.
    pub is_ragged: bool,
}

/// The results of consecutive samples.
pub struct Rows<'a> {
    pub kept: &'a [Kept],
    /// Which of the kept values belong to these samples.
    pub range: Range<usize>,
    pub outputs: Vec<Output>,
    /// For a folder of results, the name of a sample's file, without an extension. It takes an index in `range`.
    pub stem: &'a dyn Fn(usize) -> PathBuf,
}

/// Some rows, ready to be written.
pub struct Encoded(Contents);

enum Contents {
    Text { header: Vec<u8>, lines: Vec<u8> },
    Parquet(Vec<parquet::Column>, usize),
    Tensors(Vec<(String, Tensor)>),
    Files(Vec<(PathBuf, Vec<u8>)>),
}

/// Turns rows into one format.
#[derive(Clone, Debug)]
pub struct Encoder {
    format: Format,
    extension: String,
    /// Whether each sample gets files of its own.
    is_for_folder: bool,
    pub pixel_range: Option<PixelRange>,
    pub sample_rate: Option<u32>,
}

impl Encoder {
    /// `format` is an extension, such as `csv`. A file's own extension is its default, and a stream's is `csv`.
    pub fn new(destination: &Destination, format: Option<&str>) -> Result<Self> {
        let extension = match (format, destination) {
            (Some(format), _) => format.trim_start_matches('.').to_lowercase(),
            (None, Destination::File(path)) => extension(path),
            (None, _) => "csv".into(),
        };
        let is_for_folder = matches!(destination, Destination::Folder(_));
        let (format, choices) = match (
            Format::of_extension(&Path::new("_").with_extension(extension.replace(['/', '\\'], "_"))),
            destination,
        ) {
            (Some(Format::Sound), _) if extension != "wav" => (None, "wav for sound"),
            (format, Destination::Folder(_)) => (
                format.filter(|format| matches!(format, Format::Image | Format::Sound | Format::Npy)),
                "png, jpg, wav or npy for a folder",
            ),
            (format, Destination::Stream(_)) => (
                format.filter(|format| matches!(format, Format::Table(_) | Format::JsonLines)),
                "csv, tsv or jsonl for standard output",
            ),
            (format, Destination::File(_)) => {
                (format, ".csv, .tsv, .jsonl, .parquet or .npy, or end a folder's name in /")
            }
        };
        let unknown =
            || err!(Input, "results cannot be written as {extension:?}").with_hint(format!("use {choices}"));
        Ok(Self {
            format: format.ok_or_else(unknown)?,
            extension,
            is_for_folder,
            pixel_range: None,
            sample_rate: None,
        })
    }

    /// Whether rows are written as they come, and not gathered.
    pub fn streams(&self) -> bool {
        self.is_tabular() || self.format == Format::Npy
    }

    pub fn is_for_folder(&self) -> bool {
        self.is_for_folder
    }

    /// Whether the format has a place for file names and kept columns.
    pub fn has_columns(&self) -> bool {
        !self.is_for_folder
            && !matches!(
                self.format,
                Format::Npy | Format::Protobuf | Format::Image | Format::Sound | Format::Safetensors
            )
    }

    /// Whether the format is a table or records.
    pub fn is_tabular(&self) -> bool {
        matches!(self.format, Format::Table(_) | Format::Text | Format::JsonLines | Format::Parquet)
    }

    pub fn encode(&self, rows: &Rows) -> Result<Encoded> {
        let names =
            rows.kept.iter().map(|kept| &kept.name).chain(rows.outputs.iter().map(|output| &output.name));
        check_distinct(names)?;
        if rows.outputs.is_empty() {
            bail!(Input, "there are no values to write");
        }
        Ok(Encoded(match self.format {
            _ if self.is_for_folder => Contents::Files(folder::encode(self, rows)?),
            Format::Table(delimiter) => text::table(rows, delimiter)?,
            Format::Text => text::table(rows, b',')?,
            Format::JsonLines => text::json_lines(rows)?,
            Format::Parquet => {
                parquet::columns_of(rows).map(|(columns, len)| Contents::Parquet(columns, len))?
            }
            _ => {
                let kept = rows.kept.iter().map(|kept| {
                    let values = rows.range.clone().map(|row| kept.get(row).plain().into_owned()).collect();
                    Ok((kept.name.clone(), Tensor::from_strings(&[rows.range.len()], values)?))
                });
                let outputs =
                    rows.outputs.iter().map(|output| Ok((output.name.clone(), output.tensor.clone())));
                Contents::Tensors(kept.chain(outputs).collect::<Result<_>>()?)
            }
        }))
    }

    /// Encodes values in a format that is not [tabular](Self::is_tabular).
    pub(crate) fn encode_whole(&self, values: &[(&str, &Value)]) -> Result<Vec<u8>> {
        check_count(self.format, &self.extension, values.len())?;
        match self.format {
            Format::Npy => numpy::encode_npy(values[0].1.as_tensor()?),
            Format::Protobuf => write_value(values[0].0, values[0].1),
            Format::Image => picture::encode(values[0].1.as_tensor()?, &self.extension, self.pixel_range),
            Format::Sound => sound::encode(values[0].1.as_tensor()?, self.sample_rate),
            Format::Npz => numpy::encode_npz(&flatten(values)?),
            Format::Safetensors => safetensors::encode(&flatten(values)?),
            _ => {
                let entries = values.iter().map(|&(name, value)| Ok((name, to_json(value)?)));
                Ok(format!("{}\n", entries.collect::<Result<serde_json::Value>>()?).into_bytes())
            }
        }
    }
}
