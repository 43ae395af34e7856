//! Puts encoded rows where they go. A file or a folder gets all of them or none.

use std::collections::HashSet;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use sardonyx_format::access::Access;
use sardonyx_format::atomic::Replacement;
use sardonyx_format::file::write_error;
use sardonyx_tensor::{DType, Error, Result, Tensor, Value, err};

use super::folder::StagedFolder;
use super::{Contents, Encoded, Encoder};
use crate::parquet::ParquetWriter;
use crate::{Format, batch, numpy, write};

/// Where results go.
pub enum Destination {
    /// A file, which is replaced whole or not at all.
    File(PathBuf),
    /// A folder, which gets a picture, a sound or an array for each sample.
    Folder(PathBuf),
    /// A stream, such as standard output.
    Stream(Box<dyn Write + Send>),
}

impl Destination {
    /// The path of a file or a folder.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Folder(path) => Some(path),
            Self::Stream(_) => None,
        }
    }
}

pub struct Writer {
    encoder: Encoder,
    /// What the results are called in errors.
    name: PathBuf,
    inputs: HashSet<PathBuf>,
    /// The file, until a format's own writer takes it.
    sink: Option<Sink>,
    state: State,
}

enum Sink {
    File(Replacement),
    Stream(Box<dyn Write + Send>),
}

enum State {
    Empty,
    Text {
        header: Vec<u8>,
    },
    Parquet(Box<ParquetWriter<Replacement>>),
    /// A `.npy` file, whose header is written again at the end.
    Array {
        first: Tensor,
        rows: usize,
    },
    /// The parts of each value, for a format that is written whole.
    Gathered(Vec<(String, Vec<Tensor>)>),
    Folder(StagedFolder),
}

pub(super) fn check_not_input(target: &Path, inputs: &HashSet<PathBuf>) -> Result<()> {
    match target.is_file() && target.canonicalize().is_ok_and(|target| inputs.contains(&target)) {
        true => Err(err!(Input, "cannot write {}: the job reads it", target.display())
            .with_hint("write the results elsewhere")),
        false => Ok(()),
    }
}

fn io_error(error: io::Error) -> Error {
    err!(Io, "{error}")
}

fn ragged(error: Error) -> Error {
    error.with_hint("write results of unlike shapes to .jsonl or .parquet")
}

impl Writer {
    /// Fails at once if the destination cannot be written, or is one of the `inputs`.
    pub fn new<'a>(
        destination: Destination,
        encoder: Encoder,
        inputs: impl Iterator<Item = &'a Path>,
    ) -> Result<Self> {
        let access = Access::of(if let Destination::File(path) = &destination { Some(path) } else { None });
        Self::with_access(destination, encoder, inputs, &access)
    }

    pub(crate) fn with_access<'a>(
        destination: Destination,
        encoder: Encoder,
        inputs: impl Iterator<Item = &'a Path>,
        access: &Access,
    ) -> Result<Self> {
        let inputs = inputs.flat_map(Path::canonicalize).collect();
        let (name, sink, state) = match destination {
            Destination::File(path) => {
                check_not_input(&path, &inputs)?;
                write::check_folder(&path)?;
                let file = Replacement::create(&path, access).map_err(|error| write_error(&path, &error))?;
                (path, Some(Sink::File(file)), State::Empty)
            }
            Destination::Folder(path) => (path.clone(), None, State::Folder(StagedFolder::new(&path)?)),
            Destination::Stream(stream) => ("the results".into(), Some(Sink::Stream(stream)), State::Empty),
        };
        Ok(Self { encoder, name, inputs, sink, state })
    }

    pub fn write(&mut self, Encoded(contents): Encoded) -> Result<()> {
        match (contents, &mut self.state) {
            (Contents::Files(files), State::Folder(folder)) => {
                files.into_iter().try_for_each(|(name, bytes)| folder.write(name, &bytes, &self.inputs))
            }
            (contents, _) => self.append(contents).map_err(write::cannot_write(&self.name)),
        }
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.sink {
            Some(Sink::File(file)) => file.write_all(bytes),
            Some(Sink::Stream(stream)) => stream.write_all(bytes).and_then(|()| stream.flush()),
            None => Ok(()),
        }
        .map_err(io_error)
    }

    fn append(&mut self, contents: Contents) -> Result<()> {
        if matches!(self.state, State::Empty) {
            self.state = self.start(&contents)?;
        }
        match (contents, &mut self.state) {
            (Contents::Text { header, lines }, State::Text { header: first }) if header == *first => {
                self.put(&lines)
            }
            (Contents::Parquet(columns, len), State::Parquet(writer)) => writer.write(&columns, len),
            (Contents::Tensors(tensors), State::Array { first, rows }) if tensors.len() == 1 => {
                batch::check_like_rows(first, &tensors[0].1).map_err(ragged)?;
                *rows += tensors[0].1.shape()[0];
                self.put(&numpy::describe(&tensors[0].1)?.1)
            }
            (Contents::Tensors(tensors), State::Gathered(all))
                if tensors.iter().map(|new| &new.0).eq(all.iter().map(|own| &own.0)) =>
            {
                tensors.into_iter().zip(all).try_for_each(|((name, tensor), (_, parts))| {
                    batch::check_like_rows(parts.first().unwrap_or(&tensor), &tensor)
                        .map_err(|error| ragged(error.at(format_args!("{name:?}"))))?;
                    tensor.copied().map(|own| parts.push(own))
                })
            }
            _ => Err(ragged(err!(Input, "the samples' results do not all have the same columns"))),
        }
    }

    /// The first rows decide the columns.
    fn start(&mut self, first: &Contents) -> Result<State> {
        Ok(match (first, self.sink.take()) {
            (Contents::Parquet(columns, _), Some(Sink::File(file))) => {
                State::Parquet(ParquetWriter::new(file, columns)?.into())
            }
            (Contents::Tensors(tensors), Some(Sink::File(mut file))) => {
                write::check_count(self.encoder.format, &self.encoder.extension, tensors.len())?;
                let first = &tensors[0].1;
                // The longest string decides an array's type, and a pipe cannot go back to the header.
                let can_stream = self.encoder.format == Format::Npy
                    && first.dtype() != DType::String
                    && file.stream_position().is_ok();
                self.sink = Some(Sink::File(file));
                if !can_stream {
                    return Ok(State::Gathered(
                        tensors.iter().map(|(name, _)| (name.clone(), Vec::new())).collect(),
                    ));
                }
                self.put(&array_header(first, 0)?)?;
                State::Array { first: first.clone(), rows: 0 }
            }
            (first, sink) => {
                self.sink = sink;
                let header =
                    if let Contents::Text { header, .. } = first { header.clone() } else { Vec::new() };
                self.put(&header)?;
                State::Text { header }
            }
        })
    }

    /// Puts the file or the folder's files in place.
    pub fn finish(self) -> Result<()> {
        let file = match (self.state, self.sink) {
            (State::Folder(folder), _) => return folder.commit(),
            (State::Parquet(writer), _) => writer.finish(),
            (State::Array { first, rows }, Some(Sink::File(mut file))) => {
                let header = array_header(&first, rows)?;
                file.rewind().and_then(|()| file.write_all(&header)).map(|()| file).map_err(io_error)
            }
            (State::Gathered(all), Some(Sink::File(mut file))) => {
                let joined = all.into_iter().map(|(name, parts)| Ok((name, batch::join(&parts)?.into())));
                let joined = joined.collect::<Result<Vec<(String, Value)>>>()?;
                let values: Vec<_> = joined.iter().map(|(name, value)| (name.as_str(), value)).collect();
                let bytes = self.encoder.encode_whole(&values);
                bytes.and_then(|bytes| file.write_all(&bytes).map(|()| file).map_err(io_error))
            }
            (_, Some(Sink::File(file))) => Ok(file),
            _ => return Ok(()),
        };
        file.map_err(write::cannot_write(&self.name))?.commit()
    }
}

fn array_header(first: &Tensor, rows: usize) -> Result<Vec<u8>> {
    let (descr, _) = numpy::describe(&batch::rows(first, 0..0)?)?;
    numpy::encode_header(&descr, &[&[rows], &first.shape()[1..]].concat())
}
