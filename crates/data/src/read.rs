use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use sardonyx_format::identify::identify;
use sardonyx_format::{file, read_value};
use sardonyx_graph::{TensorType, Type, ValueInfo};
use sardonyx_tensor::{DType, Error, Result, Value, err};

use crate::{
    Columns, Format, ModelFolder, Normalization, Origin, PictureOptions, TableOptions, convert, unreadable,
};
use crate::{json, numpy, parquet, picture, safetensors, sound, table, text};

/// How pictures and sounds become tensors. What a caller sets goes before what the model's folder says.
#[derive(Clone, Debug, Default)]
pub struct Preprocessing {
    pub normalization: Option<Normalization>,
    pub picture: PictureOptions,
    pub sample_rate: Option<u32>,
    pub folder: Option<Arc<ModelFolder>>,
}

/// What a data file holds.
#[derive(Debug, PartialEq)]
pub enum Contents {
    /// One unnamed value, for the first of the reading's targets.
    One(Value),
    /// Values by name. A table's heading that means an input is spelled as the model spells it.
    Named(Vec<(String, Value)>),
}

/// The context for reading a data file: the model's inputs, and the user's options.
#[derive(Default)]
pub struct Reading<'a> {
    /// Every input that a file may name.
    pub inputs: &'a [ValueInfo],
    /// The inputs that values without a name fill, in order.
    pub targets: &'a [&'a ValueInfo],
    /// The sizes of named axes, to which a picture is resized.
    pub sizes: &'a [(String, usize)],
    pub preprocessing: Preprocessing,
    pub table: TableOptions,
    pub columns: Columns,
    /// Notes for the user on how the data was changed, such as by resizing or conversion.
    pub notes: Vec<String>,
    /// Where the rows and columns are in the file, if a table was read as one matrix.
    pub origin: Origin,
    /// The name and shape of the mask of ones that transformers gives beside the picture or sound that was read.
    pub mask: Option<(&'static str, Vec<usize>)>,
}

impl<'a> Reading<'a> {
    /// Reads a file in the format that its first bytes show, or else its extension.
    pub fn file(&mut self, path: &Path) -> Result<Contents> {
        let contents = match Format::of_extension(path) {
            Some(Format::Parquet) => parquet::read(path, self),
            by_extension => {
                let bytes = file::read(path)?;
                let contents =
                    detect(&bytes, by_extension, self.table).and_then(|format| self.decode(&bytes, format));
                contents.map_err(|error| explain(&bytes, error))
            }
        };
        contents.map_err(|error| unreadable(path, error))
    }

    /// Reads JSON text as a value for the first target.
    pub fn literal(&mut self, text: &str) -> Result<Value> {
        json::to_value(&json::Json::parse(text)?, self.target_type())
    }

    fn decode(&mut self, bytes: &[u8], format: Format) -> Result<Contents> {
        if self.preprocessing.normalization.is_some() && format != Format::Image {
            self.notes.push("it is not a picture, and was not normalized".into());
        }
        let text = || text::decode(bytes, self.table.encoding);
        let typed = match format {
            Format::Json | Format::JsonLines => {
                return json::read(&text()?, format == Format::JsonLines, self);
            }
            Format::Table(delimiter) => return table::read(&text()?, delimiter, self),
            Format::Text => {
                return match self.takes_lines() {
                    Some(declared) => {
                        let has_header = self.table.header == Some(true);
                        Ok(Contents::One(table::read_lines(&text()?, has_header, declared)?.into()))
                    }
                    None => table::read(&text()?, b',', self),
                };
            }
            Format::Image => return Ok(Contents::One(picture::read(bytes, self)?.into())),
            Format::Sound => return Ok(Contents::One(sound::read(bytes, self)?.into())),
            Format::Parquet => {
                return Err(err!(Format, "it is Parquet").with_hint("give it the extension .parquet"));
            }
            Format::Npy => Contents::One(numpy::read_npy(bytes)?),
            Format::Protobuf => Contents::One(read_value(bytes, self.target_type())?),
            Format::Npz => Contents::Named(self.name_positional(numpy::read_npz(bytes)?)),
            Format::Safetensors => Contents::Named(safetensors::read(bytes)?),
        };
        Ok(match typed {
            Contents::One(value) => Contents::One(convert(value, self.target(), &mut self.notes)?),
            Contents::Named(values) => {
                let fallback = self.target().filter(|_| values.len() == 1);
                let converted = values.into_iter().map(|(name, value)| {
                    let value = convert(value, self.input_named(&name).or(fallback), &mut self.notes)?;
                    Ok((name, value))
                });
                Contents::Named(converted.collect::<Result<_>>()?)
            }
        })
    }

    /// `numpy.savez` calls the arrays that it got no names for `arr_0`, `arr_1` and so on.
    fn name_positional(&self, mut arrays: Vec<(String, Value)>) -> Vec<(String, Value)> {
        for (name, _) in arrays.iter_mut().filter(|(name, _)| self.input_named(name).is_none()) {
            let position = name.strip_prefix("arr_").and_then(|number| number.parse::<usize>().ok());
            if let Some(input) = position.and_then(|position| self.targets.get(position)) {
                name.clone_from(&input.name);
            }
        }
        arrays
    }

    pub(super) fn target(&self) -> Option<&'a ValueInfo> {
        self.targets.first().copied()
    }

    pub(super) fn target_type(&self) -> Option<&'a Type> {
        self.target()?.ty.as_ref()
    }

    pub(super) fn target_tensor(&self) -> Option<&'a TensorType> {
        self.target_type()?.as_tensor()
    }

    /// The target's type, if a text file gives it one string from each line.
    pub(super) fn takes_lines(&self) -> Option<&'a TensorType> {
        let takes_lines = |to: &&TensorType| to.dtype == Some(DType::String) && table::takes_one_column(to);
        self.target_tensor().filter(takes_lines).filter(|_| self.table.delimiter.is_none())
    }

    pub(super) fn input_named(&self, name: &str) -> Option<&'a ValueInfo> {
        self.inputs.iter().find(|input| input.name == name)
    }

    /// The input with this name, or else the only one that differs from it in case and punctuation.
    pub(super) fn input_headed(&self, heading: &str) -> Option<&'a ValueInfo> {
        let plain = |name: &str| -> String {
            name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
        };
        self.input_named(heading).or_else(|| {
            let wanted = Some(plain(heading)).filter(|wanted| !wanted.is_empty())?;
            self.inputs.iter().filter(|input| plain(&input.name) == wanted).exactly_one().ok()
        })
    }
}

/// Says so if a file that could not be read is compressed, or is what a failed download leaves.
pub(super) fn explain(head: &[u8], error: Error) -> Error {
    if head.starts_with(&[0x1f, 0x8b]) {
        return err!(Format, "it is compressed with gzip").with_hint("unpack it, or give it as <(zcat FILE)");
    }
    identify(head).filter(|found| found.is_failed_download()).map_or(error, |found| found.into_error("data"))
}

/// The formats whose first bytes no text starts with.
pub(super) fn by_signature(head: &[u8]) -> Option<Format> {
    Some(match head {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
        [b'P', b'K', 3, 4, ..] => Format::Npz,
        [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => Format::Image,
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => Format::Sound,
        [b'f', b'L', b'a', b'C', 0 | 0x80, ..]
        | [b'O', b'g', b'g', b'S', 0, ..]
        | [b'I', b'D', b'3', 2..=4, ..] => Format::Sound,
        _ => return None,
    })
}

fn detect(bytes: &[u8], by_extension: Option<Format>, options: TableOptions) -> Result<Format> {
    Ok(match by_signature(bytes).or(by_extension) {
        Some(format) => format,
        // A pipe has no extension.
        None => match text::decode(bytes, options.encoding) {
            Ok(text) if text.trim_start().starts_with(['[', '{']) => Format::Json,
            Ok(text) if !text.is_empty() => Format::Table(b','),
            Err(error) if !bytes.contains(&0) => return Err(error),
            _ => {
                return Err(
                    err!(Format, "its format is unknown").with_hint(format!("use {}", Format::CHOICES))
                );
            }
        },
    })
}
