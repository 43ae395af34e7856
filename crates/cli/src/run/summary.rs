//! An output in a few lines, or whole as JSON.

use sardonyx::reports::{as_real, to_json};
use sardonyx::{DType, Result, Tensor, TypeClass, Value};
use serde_json::{Value as Json, json};

use crate::text::{counted, grouped, number, one_line};

/// How many elements of a tensor or a map are shown.
const SHOWN: usize = 10;

/// How many items of a sequence are shown.
const SHOWN_ITEMS: usize = 3;

pub fn heading(name: &str, value: &Value) -> String {
    let form = match value {
        Value::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
        Value::Sequence(sequence) => format!("sequence of {}", counted(sequence.items().len(), "item")),
        Value::Map(map) => format!("map of {}", counted(map.keys().len(), "key")),
        _ => "none".into(),
    };
    format!("{}  {form}", one_line(name))
}

pub fn text(name: &str, value: &Value) -> Result<String> {
    let mut lines = Vec::new();
    match value {
        Value::Tensor(tensor) if !tensor.is_empty() => {
            lines.push(listed(head(tensor)?, tensor.len()));
            if tensor.len() > SHOWN && (tensor.dtype().is_float() || tensor.dtype().is_integer()) {
                lines.push(statistics(tensor)?);
            }
        }
        Value::Map(map) => {
            let entries = std::iter::zip(head(map.keys())?, head(map.values())?);
            let entries = entries.map(|(key, value)| format!("{key}: {value}"));
            lines.push(listed(entries.collect(), map.keys().len()));
        }
        Value::Sequence(sequence) => {
            for (index, item) in sequence.items().iter().take(SHOWN_ITEMS).enumerate() {
                lines.extend(text(&format!("[{index}]"), item)?.lines().map(str::to_owned));
            }
            lines.extend((sequence.items().len() > SHOWN_ITEMS).then(|| "...".to_owned()));
        }
        _ => {}
    }
    Ok(lines.iter().fold(heading(name, value), |text, line| text + "\n  " + line))
}

pub fn json(name: &str, value: &Value) -> Result<Json> {
    let tensor = value.as_tensor().ok();
    let values = to_json(&tensor.map(as_real).transpose()?.map_or(value.clone(), Value::from))?;
    let (dtype, shape) = (tensor.map(|tensor| tensor.dtype().name()), tensor.map(Tensor::shape));
    Ok(json!({ "name": name, "dtype": dtype, "shape": shape, "values": values }))
}

fn listed(mut shown: Vec<String>, total: usize) -> String {
    shown.extend((total > shown.len()).then(|| "...".to_owned()));
    shown.join(", ")
}

fn head(tensor: &Tensor) -> Result<Vec<String>> {
    let head = tensor.window(0, &[tensor.len().min(SHOWN)])?;
    Ok(match head.dtype().class() {
        TypeClass::Float => head.cast(DType::F64)?.as_slice()?.iter().copied().map(number).collect(),
        TypeClass::Complex => {
            let parts = as_real(&head)?.cast(DType::F64)?;
            let pairs = parts.as_slice()?.as_chunks().0.iter();
            pairs.map(|&[re, im]| format!("{}+{}i", number(re), number(im)).replace("+-", "-")).collect()
        }
        _ => to_json(&head.into())?.as_array().into_iter().flatten().map(Json::to_string).collect(),
    })
}

fn statistics(tensor: &Tensor) -> Result<String> {
    let wide = tensor.cast(DType::F64)?;
    let numbers = || wide.as_slice::<f64>().unwrap_or_default().iter().copied().filter(|x| !x.is_nan());
    let count = numbers().count();
    let (least, most) = (numbers().fold(f64::NAN, f64::min), numbers().fold(f64::NAN, f64::max));
    let [least, most, mean] = [least, most, numbers().sum::<f64>() / count as f64].map(number);
    let range = format!("min {least}, max {most}, mean {mean}");
    Ok(match tensor.len() - count {
        0 => range,
        missing => format!("{range}, and {} NaN", grouped(missing as u64)),
    })
}
