//! Writes the values of one run, whole.

use std::iter;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_format::access::Access;
use sardonyx_format::{atomic, file};
use sardonyx_graph::Model;
use sardonyx_tensor::{DType, Error, Map, Result, Tensor, Value, err};

use crate::results::{Destination, Encoder, Output, Rows, Writer};
use crate::scalars::scalars;
use crate::{Format, PixelRange, extension};

/// Checks, ahead of a long run, that a file of this name can take so many values.
pub fn check_destination(path: &Path, count: usize) -> Result<()> {
    encoder_for(path, count).map(drop)
}

/// Writes values by name, atomically, in the format of the file's extension.
pub fn write(path: &Path, values: &[(&str, &Value)]) -> Result<()> {
    write_with(path, values, &Access::of([path]))
}

/// Like [`write()`], for a model's weights. A new file is as private as that model.
pub fn write_weights(path: &Path, values: &[(&str, &Value)], model: &Model) -> Result<()> {
    write_with(path, values, &Access::of([path]).for_weights_of(model))
}

fn write_with(path: &Path, values: &[(&str, &Value)], access: &Access) -> Result<()> {
    let encoder = encoder_for(path, values.len())?;
    if !encoder.is_tabular() {
        return write_whole(path, values, &encoder, access);
    }
    let encoded = side_by_side(values).and_then(|rows| encoder.encode(&rows)).map_err(cannot_write(path))?;
    let mut writer = Writer::with_access(Destination::File(path.into()), encoder, iter::empty(), access)?;
    writer.write(encoded).and_then(|()| writer.finish())
}

fn write_whole(path: &Path, values: &[(&str, &Value)], encoder: &Encoder, access: &Access) -> Result<()> {
    let bytes = encoder.encode_whole(values).map_err(cannot_write(path))?;
    atomic::write(path, access, |sink| sink(&bytes))
}

/// Writes a tensor as a picture in the format of the file's extension, with this range from black to white.
pub fn save_picture(path: impl AsRef<Path>, tensor: &Tensor, range: PixelRange) -> Result<()> {
    let refusal = "a pixel range is for a picture, such as a .png file";
    save_as(path.as_ref(), tensor, (Format::Image, refusal), |encoder| encoder.pixel_range = Some(range))
}

/// Writes floats from -1 to 1, or int16, as a `.wav` file of this sample rate.
pub fn save_sound(path: impl AsRef<Path>, tensor: &Tensor, sample_rate: u32) -> Result<()> {
    let refusal = "sound is written to a .wav file";
    save_as(path.as_ref(), tensor, (Format::Sound, refusal), |encoder| {
        encoder.sample_rate = Some(sample_rate)
    })
}

fn save_as(
    path: &Path,
    tensor: &Tensor,
    (format, refusal): (Format, &str),
    set: impl FnOnce(&mut Encoder),
) -> Result<()> {
    let mut encoder = encoder_for(path, 1)?;
    if Format::of_extension(path) != Some(format) {
        return Err(cannot_write(path)(err!(Input, "{refusal}")));
    }
    set(&mut encoder);
    write_whole(path, &[("", &tensor.into())], &encoder, &Access::of([path]))
}

pub(super) fn cannot_write(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("cannot write {}", path.display()))
}

/// Refuses two values that would be stored under one name, such as a sequence `a` and a tensor `a.0`.
pub(super) fn check_distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    match names.into_iter().duplicates().next() {
        Some(name) => Err(err!(Input, "two values would be named {name:?}")
            .with_hint("write them to .json, or choose one with --fetch")),
        None => Ok(()),
    }
}

pub(super) fn check_folder(path: &Path) -> Result<()> {
    if file::folder_of(path).is_dir() {
        Ok(())
    } else {
        Err(cannot_write(path)(err!(Io, "its folder does not exist")))
    }
}

pub(super) fn check_count(format: Format, extension: &str, count: usize) -> Result<()> {
    if count != 1 && matches!(format, Format::Npy | Format::Protobuf | Format::Image | Format::Sound) {
        let error = err!(Input, "a .{extension} file holds one value, but there are {count}");
        return Err(error.with_hint("write them to .npz, .safetensors or .json, or choose one with --fetch"));
    }
    Ok(())
}

fn encoder_for(path: &Path, count: usize) -> Result<Encoder> {
    check_folder(path)?;
    let unknown =
        || err!(Input, "its extension names no format").with_hint(format!("use {}", Format::CHOICES));
    let checked = Format::of_extension(path)
        .ok_or_else(unknown)
        .and_then(|format| check_count(format, &extension(path), count));
    checked.and_then(|()| Encoder::new(&Destination::File(path.into()), None)).map_err(cannot_write(path))
}

/// Tensors as the columns of a table, with a row for each position on their first axis.
fn side_by_side(values: &[(&str, &Value)]) -> Result<Rows<'static>> {
    let mut outputs = Vec::<Output>::new();
    for (name, tensor) in flatten(values)? {
        let tensor = if tensor.rank() == 0 { tensor.reshape(&[1])? } else { tensor };
        if let Some(first) = outputs.first().filter(|first| first.tensor.shape()[0] != tensor.shape()[0]) {
            let error = err!(
                Input,
                "{name:?} has {} rows, but {:?} has {}",
                tensor.shape()[0],
                first.name,
                first.tensor.shape()[0]
            );
            return Err(error.with_hint("write them to .npz or .json, or choose one with --fetch"));
        }
        outputs.push(Output { name, tensor, is_ragged: false });
    }
    let range = 0..outputs.first().map_or(0, |first| first.tensor.shape()[0]);
    Ok(Rows { kept: &[], range, outputs, stem: &|_| PathBuf::new() })
}

/// Flattens a sequence or a map into tensors called `name.0` or `name.key`. A sequence of maps with the same keys,
/// which is what a classifier gives, becomes one vector for each key.
pub fn flatten(values: &[(&str, &Value)]) -> Result<Vec<(String, Tensor)>> {
    let mut tensors = Vec::new();
    values.iter().try_for_each(|(name, value)| flatten_into(name, value, &mut tensors))?;
    check_distinct(tensors.iter().map(|(name, _)| name)).map(|()| tensors)
}

fn flatten_into(name: &str, value: &Value, tensors: &mut Vec<(String, Tensor)>) -> Result<()> {
    match value {
        Value::Tensor(tensor) => tensors.push((name.to_owned(), tensor.clone())),
        Value::Map(map) => {
            for (index, key) in scalars(map.keys())?.iter().enumerate() {
                tensors.push((format!("{name}.{}", key.plain()), map.values().window(index, &[])?));
            }
        }
        Value::Sequence(sequence) => match like_maps(sequence.items()) {
            Some(maps) => {
                let (dtype, size) = (maps[0].values().dtype(), maps[0].values().dtype().size());
                for (index, key) in scalars(maps[0].keys())?.iter().enumerate() {
                    let column = maps.iter().flat_map(|map| &map.values().bytes()[index * size..][..size]);
                    let column =
                        Tensor::from_bytes(dtype, &[maps.len()], &column.copied().collect::<Vec<_>>())?;
                    tensors.push((format!("{name}.{}", key.plain()), column));
                }
            }
            None => {
                for (index, item) in sequence.items().iter().enumerate() {
                    flatten_into(&format!("{name}.{index}"), item, tensors)?;
                }
            }
        },
        _ => {}
    }
    Ok(())
}

/// The items, if they are all maps from the same keys to numbers of one type.
pub fn like_maps(items: &[Value]) -> Option<Vec<&Map>> {
    let Some(Value::Map(first)) = items.first() else { return None };
    let dtype = Some(first.values().dtype()).filter(|&dtype| dtype != DType::String)?;
    let maps = items.iter().map(|item| match item {
        Value::Map(map) if map.keys() == first.keys() && map.values().dtype() == dtype => Some(map),
        _ => None,
    });
    maps.collect()
}
