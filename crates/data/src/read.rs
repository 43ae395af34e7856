use std::path::Path;

use itertools::Itertools;
use sardonyx_graph::{TensorType, Type, ValueInfo};
use sardonyx_tensor::{DType, Error, Result, Value, err};

use super::{
    Format, Normalization, Origin, TableOptions, convert, json, numpy, picture, safetensors, table, text,
};
use sardonyx_format::identify::identify;
use sardonyx_format::{file, read_value};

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
    pub normalization: Option<&'a Normalization>,
    pub table: TableOptions,
    /// Notes for the user on how the data was changed, such as by resizing or conversion.
    pub notes: Vec<String>,
    /// Where the rows and columns are in the file, if a table was read as one matrix.
    pub origin: Origin,
}

impl<'a> Reading<'a> {
    /// Reads a file in the format that its first bytes show, or else its extension.
    pub fn file(&mut self, path: &Path) -> Result<Contents> {
        let bytes = file::read(path)?;
        self.decode(&bytes, Format::of_extension(path))
            .map_err(|error| error.at(format_args!("cannot read {}", path.display())))
    }

    /// Reads JSON text as a value for the first target.
    pub fn literal(&mut self, text: &str) -> Result<Value> {
        json::to_value(&json::Json::parse(text)?, self.target_type())
    }

    fn decode(&mut self, bytes: &[u8], by_extension: Option<Format>) -> Result<Contents> {
        let not_data = |error: Error| match identify(bytes).filter(|found| found.is_failed_download()) {
            Some(found) => found.into_error("data"),
            None => error,
        };
        self.decode_as(bytes, detect(bytes, by_extension, self.table).map_err(not_data)?).map_err(not_data)
    }

    fn decode_as(&mut self, bytes: &[u8], format: Format) -> Result<Contents> {
        if self.normalization.is_some() && format != Format::Image {
            self.notes.push("it is not a picture, and was not normalized".into());
        }
        let text = || text::decode(bytes, self.table.encoding);
        let typed = match format {
            Format::Json | Format::JsonLines => {
                return json::read(&text()?, format == Format::JsonLines, self);
            }
            Format::Table(delimiter) => return table::read(&text()?, delimiter, self),
            Format::Text => {
                let takes_lines =
                    |to: &&TensorType| to.dtype == Some(DType::String) && table::takes_one_column(to);
                let by_lines = self.target_tensor().filter(takes_lines);
                return match by_lines.filter(|_| self.table.delimiter.is_none()) {
                    Some(declared) => {
                        let has_header = self.table.header == Some(true);
                        Ok(Contents::One(table::read_lines(&text()?, has_header, declared)?.into()))
                    }
                    None => table::read(&text()?, b',', self),
                };
            }
            Format::Image => return Ok(Contents::One(picture::read(bytes, self)?.into())),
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

fn detect(bytes: &[u8], by_extension: Option<Format>, options: TableOptions) -> Result<Format> {
    Ok(match (bytes, by_extension) {
        ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], _) => Format::Npy,
        ([b'P', b'K', 3, 4, ..], _) => Format::Npz,
        ([0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..], _) => Format::Image,
        (_, Some(format)) => format,
        // A pipe has no extension.
        _ => match text::decode(bytes, options.encoding) {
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
