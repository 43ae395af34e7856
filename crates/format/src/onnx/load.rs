//! Loads a model from a path, bytes or a stream.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use sardonyx_graph::Model;
use sardonyx_tensor::{ErrorKind, Result, err};

use super::external::{ExternalData, LoadOptions};
use super::tensors::Decoder;
use crate::access::Access;
use crate::file;
use crate::identify::{HEAD, identify};
use crate::model_folder::model_file;
use crate::open_file::OpenFile;
use crate::wire::Reader;

/// Loads a model and finds its external data.
///
/// A large file stays open, and its large tensors are read from it when they are needed.
pub fn load_model(path: impl AsRef<Path>) -> Result<Model> {
    load_model_with(path.as_ref(), &LoadOptions::new())
}

pub fn load_model_with(path: &Path, options: &LoadOptions) -> Result<Model> {
    let path = &model_file(path)?;
    let mut decoder = Decoder { external: ExternalData::new(Some(path), options), ..Decoder::default() };
    let outcome = if path.is_file() {
        let file = Arc::new(OpenFile::open(path)?);
        decoder.file = Some(file.clone());
        let outcome = decode(&mut decoder, || Reader::of_file(&file), file.len());
        // A save replaces the model before its data. So if the model is still in place, the data that was opened is its
        // own.
        match (outcome.is_err() || decoder.external.is_used()) && !file.is_in_place() {
            true => Err(err!(Io, "it was replaced while it was being loaded").with_hint("load it again")),
            false => outcome.map(|model| {
                let access = Access::of([path.to_owned()].into_iter().chain(decoder.external.paths()));
                Model { denied_permissions: access.denied_permissions(), ..model }
            }),
        }
    } else {
        // A pipe can be read only once, and in order.
        let bytes = file::read(path)?;
        decode(&mut decoder, || Reader::of_bytes(&bytes), bytes.len() as u64)
    };
    outcome.map_err(|error| error.at(format_args!("cannot load {}", path.display())))
}

/// Decodes a model that has no external data.
pub fn model_from_bytes(bytes: &[u8]) -> Result<Model> {
    model_from_bytes_with(bytes, &LoadOptions::new())
}

pub fn model_from_bytes_with(bytes: &[u8], options: &LoadOptions) -> Result<Model> {
    let mut decoder = Decoder { external: ExternalData::new(None, options), ..Decoder::default() };
    decode(&mut decoder, || Reader::of_bytes(bytes), bytes.len() as u64)
        .map_err(|error| error.at("cannot load the model"))
}

/// Reads a model that has no external data, to the end of the stream.
pub fn model_from_reader(mut reader: impl Read) -> Result<Model> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(|error| err!(Io, "cannot read the model: {error}"))?;
    model_from_bytes(&bytes)
}

fn decode<'a>(decoder: &mut Decoder, start: impl Fn() -> Reader<'a>, len: u64) -> Result<Model> {
    let error = match decoder.model(&mut start()) {
        Err(error) if error.kind() != ErrorKind::Io => error,
        outcome => return outcome,
    };
    let mut head = vec![0; len.min(HEAD as u64) as usize];
    start().copy(0, &mut head)?;
    // Every writer puts the IR version first, and a model's other bytes can look like any format.
    let is_protobuf = head.first() == Some(&0x08);
    if let Some(found) = identify(&head).filter(|_| !is_protobuf) {
        return Err(found.into_error("an ONNX model"));
    }
    if decoder.tensor(&mut start()).is_ok() {
        let error = err!(Format, "it is a single tensor, not an ONNX model");
        return Err(error.with_hint("this is data; the model comes first, and its inputs after it"));
    }
    Err(error)
}
