//! Writes an inference response.

use sardonyx_data::{batch, like_maps, to_json, write_elements};
use sardonyx_tensor::{DType, Result, Tensor, Value, err};
use serde::Serialize;
use serde_json::json;

use super::request::Wishes;
use super::{VERSION, datatype};

pub(crate) struct Response {
    pub body: Vec<u8>,
    /// The length of the JSON, if binary data follows it.
    pub json_len: Option<usize>,
}

fn put(body: &mut Vec<u8>, before: &str, value: impl Serialize) {
    body.extend(before.as_bytes());
    // Writing a string or a list of numbers to memory cannot fail.
    _ = serde_json::to_writer(body, &value);
}

/// `values` are in the order of the wishes. The JSON is put together by hand, so that the elements go straight into it.
pub(crate) fn encode(model: &str, wishes: &Wishes, values: &[Value]) -> Result<Response> {
    let (mut body, mut binary) = (Vec::with_capacity(256), Vec::new());
    put(&mut body, "{\"model_name\":", model);
    put(&mut body, ",\"model_version\":", VERSION);
    wishes.id.iter().for_each(|id| put(&mut body, ",\"id\":", id));
    body.extend(b",\"outputs\":[");
    for (index, ((name, is_binary), value)) in wishes.outputs.iter().zip(values).enumerate() {
        let (tensor, classes) = as_tensor(value)?;
        put(&mut body, if index == 0 { "{\"name\":" } else { ",{\"name\":" }, name);
        let unsupported =
            || err!(Unsupported, "output {name:?} is {}, which the protocol cannot carry", tensor.dtype());
        put(&mut body, ",\"datatype\":", datatype(tensor.dtype()).ok_or_else(unsupported)?);
        put(&mut body, ",\"shape\":", tensor.shape());
        // A parameter is a string, a number or a truth value, so the list of classes is JSON text.
        let mut parameters =
            serde_json::Map::from_iter(classes.map(|classes| ("classes".into(), classes.into())));
        if *is_binary {
            let start = binary.len();
            write_binary(&tensor, &mut binary)?;
            parameters.insert("binary_data_size".into(), json!(binary.len() - start));
        } else {
            body.extend(b",\"data\":");
            write_elements(&tensor, &mut body)?;
        }
        if !parameters.is_empty() {
            put(&mut body, ",\"parameters\":", parameters);
        }
        body.push(b'}');
    }
    body.extend(b"]}");
    let json_len = wishes.outputs.iter().any(|output| output.1).then_some(body.len());
    body.append(&mut binary);
    Ok(Response { body, json_len })
}

/// A classifier's map for each row becomes a matrix, and a JSON list of its classes.
fn as_tensor(value: &Value) -> Result<(Tensor, Option<String>)> {
    let Value::Sequence(rows) = value else { return Ok((value.as_tensor()?.clone(), None)) };
    let Some(maps) = like_maps(rows.items()) else {
        return if rows.items().is_empty() {
            Ok((Tensor::zeros(DType::F32, &[0, 0])?, None))
        } else {
            Err(err!(Unsupported, "the maps of an output differ in their keys"))
        };
    };
    let scores =
        maps.iter().map(|map| map.values().reshape(&[1, map.values().len()])).collect::<Result<Vec<_>>>()?;
    Ok((batch::join(&scores)?, Some(to_json(&maps[0].keys().into())?.to_string())))
}

fn write_binary(tensor: &Tensor, to: &mut Vec<u8>) -> Result<()> {
    if tensor.dtype() != DType::String {
        to.extend(tensor.bytes());
        return Ok(());
    }
    for string in tensor.as_strings()? {
        let len =
            u32::try_from(string.len()).map_err(|_| err!(Unsupported, "a string has more than 4 GiB"))?;
        to.extend(len.to_le_bytes().into_iter().chain(string.bytes()));
    }
    Ok(())
}
