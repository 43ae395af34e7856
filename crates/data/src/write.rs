use std::path::Path;

use itertools::Itertools;
use sardonyx_graph::Model;
use sardonyx_tensor::{DType, Error, Map, Result, Tensor, Value, bail, err};

use super::scalars::scalars;
use super::{Format, PixelRange, extension, numpy, picture, safetensors, table, to_json};
use sardonyx_format::access::Access;
use sardonyx_format::atomic;
use sardonyx_format::{file, write_file, write_value};

/// Checks, ahead of a long run, that a file of this name can take so many values.
pub fn check_destination(path: &Path, count: usize) -> Result<()> {
    format_for(path, count).map(drop).map_err(cannot_write(path))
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
    let bytes = encode(path, values).map_err(cannot_write(path))?;
    atomic::write(path, access, |sink| sink(&bytes))
}

/// Writes a tensor as a picture in the format of the file's extension, with this range from black to white.
pub fn save_picture(path: impl AsRef<Path>, tensor: &Tensor, range: PixelRange) -> Result<()> {
    let path = path.as_ref();
    let bytes = format_for(path, 1).and_then(|format| match format {
        Format::Image => picture::encode(tensor, &extension(path), Some(range)),
        _ => bail!(Input, "a pixel range is for a picture, such as a .png file"),
    });
    write_file(path, &bytes.map_err(cannot_write(path))?)
}

fn cannot_write(path: &Path) -> impl Fn(Error) -> Error {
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

fn format_for(path: &Path, count: usize) -> Result<Format> {
    match Format::of_extension(path) {
        _ if !file::folder_of(path).is_dir() => bail!(Io, "its folder does not exist"),
        None => {
            Err(err!(Input, "its extension names no format").with_hint(format!("use {}", Format::CHOICES)))
        }
        Some(Format::Npy | Format::Protobuf | Format::Image) if count != 1 => {
            let error = err!(Input, "a .{} file holds one value, but there are {count}", extension(path));
            Err(error.with_hint("write them to .npz, .safetensors or .json, or choose one with --fetch"))
        }
        Some(format) => Ok(format),
    }
}

fn encode(path: &Path, values: &[(&str, &Value)]) -> Result<Vec<u8>> {
    let flattened = || {
        let mut tensors = Vec::new();
        values.iter().try_for_each(|(name, value)| flatten(name, value, &mut tensors))?;
        check_distinct(tensors.iter().map(|(name, _)| name)).map(|()| tensors)
    };
    match format_for(path, values.len())? {
        Format::Npy => numpy::encode_npy(values[0].1.as_tensor()?),
        Format::Protobuf => write_value(values[0].0, values[0].1),
        Format::Image => picture::encode(values[0].1.as_tensor()?, &extension(path), None),
        Format::Npz => numpy::encode_npz(&flattened()?),
        Format::Safetensors => safetensors::encode(&flattened()?),
        Format::Table(delimiter) => table::encode(&flattened()?, delimiter),
        Format::Text => table::encode(&flattened()?, b','),
        Format::Json | Format::JsonLines => {
            let entries = values.iter().map(|&(name, value)| Ok((name, to_json(value)?)));
            Ok(format!("{}\n", entries.collect::<Result<serde_json::Value>>()?).into_bytes())
        }
    }
}

/// Flattens a sequence or a map into tensors called `name.0` or `name.key`. A sequence of maps with the same keys,
/// which is what a classifier gives, becomes one vector for each key.
fn flatten(name: &str, value: &Value, tensors: &mut Vec<(String, Tensor)>) -> Result<()> {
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
                    flatten(&format!("{name}.{index}"), item, tensors)?;
                }
            }
        },
        _ => {}
    }
    Ok(())
}

/// The items, if they are all maps from the same keys to numbers of one type.
fn like_maps(items: &[Value]) -> Option<Vec<&Map>> {
    let Some(Value::Map(first)) = items.first() else { return None };
    let dtype = Some(first.values().dtype()).filter(|&dtype| dtype != DType::String)?;
    let maps = items.iter().map(|item| match item {
        Value::Map(map) if map.keys() == first.keys() && map.values().dtype() == dtype => Some(map),
        _ => None,
    });
    maps.collect()
}
