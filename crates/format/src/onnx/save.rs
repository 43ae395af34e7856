//! Saves a model, and its external data.

use std::fs;
use std::path::Path;

use sardonyx_graph::{Model, Weight};
use sardonyx_tensor::{Result, err};

use super::encode::Encoder;
use super::packing::pack;
use crate::atomic::{self, Sink, Staged, temporary_names};
use crate::file::{folder_of, write_error};
use crate::wire::Writer;

/// The most that other protobuf readers accept.
const MAX_MESSAGE: u64 = i32::MAX as u64;

/// Where a saved model's weights go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WeightPlacement {
    /// Into the model, unless that would take it past 2 GB.
    #[default]
    Automatic,
    Embedded,
    /// Into a file beside the model, with `.data` added to its name.
    External,
}

/// Encodes a model with its weights embedded.
pub fn model_to_bytes(model: &Model) -> Result<Vec<u8>> {
    within_limit(Encoder::default().model(model)?)?.to_bytes()
}

/// The same without the limit of 2 GB, which other protobuf readers have and ours has not.
pub fn model_to_unlimited_bytes(model: &Model) -> Result<Vec<u8>> {
    Encoder::default().model(model)?.to_bytes()
}

/// Saves a model, holding one weight in memory at a time.
///
/// If this fails or is killed, `path` has the old model or the new one, and the data that goes with it.
pub fn save_model(model: &Model, path: impl AsRef<Path>, placement: WeightPlacement) -> Result<()> {
    let path = path.as_ref();
    if placement != WeightPlacement::External {
        let encoded = Encoder::default().model(model)?;
        if encoded.len() <= MAX_MESSAGE || placement == WeightPlacement::Embedded {
            let encoded = within_limit(encoded)?;
            return atomic::write(path, |sink| encoded.write_to(sink));
        }
    }
    save_with_data_file(model, path)
}

fn save_with_data_file(model: &Model, path: &Path) -> Result<()> {
    let location = format!("{}.data", file_name(path)?);
    let data_path = path.with_file_name(&location);
    let mut encoder = Encoder::with_data_file(&location);
    let encoded = within_limit(encoder.model(model)?)?;
    if encoder.external.is_empty() {
        return atomic::write(path, |sink| encoded.write_to(sink));
    }
    let data = Staged::write(&data_path, |sink| write_data(&encoder.external, sink))?;
    let staged = Staged::write(path, |sink| encoded.write_to(sink))?;

    // Two files cannot be replaced in one step. So the old model first gives way to one that finds
    // the new data under a second name, on file systems that can give it one.
    let link = |name: &Path| fs::hard_link(data.path(), name);
    let alias = data_path.exists().then(|| temporary_names().make_in(folder_of(path), link).ok()).flatten();
    let mut kept_alias = None;
    if let Some(alias) = alias {
        let interim = Encoder::with_data_file(file_name(alias.path())?).model(model)?;
        Staged::write(path, |sink| interim.write_to(sink))?.commit()?;
        kept_alias =
            Some(alias.into_temp_path().keep().map_err(|failure| write_error(path, &failure.error))?);
    }
    data.commit()?;
    staged.commit()?;
    kept_alias.map_or(Ok(()), fs::remove_file).map_err(|error| write_error(path, &error))
}

fn write_data(weights: &[(u64, Weight)], sink: &mut Sink) -> Result<()> {
    let mut position = 0;
    for (offset, weight) in weights {
        let tensor = weight.tensor()?;
        let bytes = pack(&tensor);
        sink(&vec![0; (offset - position) as usize])?;
        sink(&bytes)?;
        position = offset + bytes.len() as u64;
    }
    Ok(())
}

fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| err!(Input, "cannot name a data file after {}: choose a UTF-8 name", path.display()))
}

fn within_limit(encoded: Writer) -> Result<Writer> {
    if encoded.len() > MAX_MESSAGE {
        let error =
            err!(Input, "the model takes {} bytes, and an ONNX file holds 2 GB at most", encoded.len());
        return Err(error.with_hint("save it to a path, with external data"));
    }
    Ok(encoded)
}
