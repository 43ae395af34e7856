//! JSON: nested lists for a tensor, and an object for values by name.

mod records;
mod syntax;
mod write;

use std::path::Path;

use sardonyx_graph::{TensorType, Type, TypeKind};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Map, Result, Sequence, Tensor, Value, bail, err};
pub(crate) use syntax::Json;
pub use syntax::quote_non_finite;
pub(crate) use write::Elements;
pub use write::write_elements;

use super::fit::add_leading_axes;
use super::scalars::{Collector, Scalar, scalars};
use super::table::{shape_column, takes_one_column};
use super::{Contents, Encoding, Reading, text};
use sardonyx_format::file;

/// Reads a file of settings.
pub fn read_json(path: &Path) -> Result<serde_json::Value> {
    text::decode(&file::read(path)?, Encoding::default())
        .and_then(|text| {
            serde_json::from_str(&syntax::quote_non_finite(&text))
                .map_err(|error| err!(Format, "it is not valid JSON: {error}"))
        })
        .map_err(|error| error.at(path.display()))
}

/// In JSON Lines, even a lone object is a record, which may have fields that name no input.
pub(super) fn read(text: &str, is_lines: bool, reading: &mut Reading) -> Result<Contents> {
    let json = Json::parse(text)?;
    let names_an_input =
        |entries: &[(String, Json)]| entries.iter().any(|(name, _)| reading.input_named(name).is_some());
    let takes_map = reading.target_type().is_some_and(holds_map);
    let entries = match json {
        Json::Object(fields) if is_lines && !takes_map => records::keep_inputs(fields, reading),
        Json::Object(entries) if !takes_map || names_an_input(&entries) => entries,
        Json::List(records) if !takes_map && matches!(records.first(), Some(Json::Object(_))) => {
            records::columns_of(records, reading)?
        }
        json => return Ok(Contents::One(to_value(&json, reading.target_type())?)),
    };
    let fallback = reading.target().filter(|_| entries.len() == 1);
    let values = entries.into_iter().map(|(name, json)| {
        // A value that names no input is refused by its name, whatever it holds.
        let value = match reading.input_named(&name).or(fallback) {
            Some(input) => {
                to_value(&json, input.ty.as_ref()).map_err(|error| error.at(format!("{name:?}")))?
            }
            None => Value::None,
        };
        Ok((name, value))
    });
    values.collect::<Result<_>>().map(Contents::Named)
}

fn holds_map(declared: &Type) -> bool {
    match &declared.kind {
        TypeKind::Sequence(item) | TypeKind::Optional(item) => holds_map(item),
        kind => matches!(kind, TypeKind::Map { .. }),
    }
}

pub(super) fn to_value(json: &Json, declared: Option<&Type>) -> Result<Value> {
    Ok(match (declared.map(|declared| &declared.kind), json) {
        (Some(TypeKind::Optional(_)), Json::Null) => Value::None,
        (Some(TypeKind::Optional(item)), _) => to_value(json, Some(item))?,
        (Some(TypeKind::Sequence(item)), Json::List(items)) => {
            let items = items.iter().map(|json| to_value(json, Some(item)));
            Value::Sequence(Sequence::new(items.collect::<Result<_>>()?))
        }
        (Some(TypeKind::Map { key, value }), Json::Object(entries)) => {
            let (keys, values) =
                entries.iter().map(|(k, value)| (Json::Text(k.clone()), value.clone())).unzip();
            let value_type = value.as_tensor().and_then(|tensor| tensor.dtype);
            Value::Map(Map::new(
                to_tensor(&Json::List(keys), *key)?,
                to_tensor(&Json::List(values), value_type)?,
            )?)
        }
        (Some(TypeKind::Sequence(_)), _) => bail!(Input, "a sequence is written as a list"),
        (Some(TypeKind::Map { .. }), _) => bail!(Input, "a map is written as an object"),
        (Some(TypeKind::Tensor(tensor)), _) => shape_for(to_tensor(json, tensor.dtype)?, tensor)?.into(),
        _ => to_tensor(json, None)?.into(),
    })
}

fn shape_for(tensor: Tensor, declared: &TensorType) -> Result<Tensor> {
    if tensor.rank() == 1
        && takes_one_column(declared)
        && declared.shape.as_ref().is_some_and(|s| s.len() > 1)
    {
        return shape_column(tensor, declared);
    }
    add_leading_axes(tensor, Some(declared))
}

fn to_tensor(json: &Json, dtype: Option<DType>) -> Result<Tensor> {
    let mut collector = Collector::new(dtype.unwrap_or(match first_element(json).1 {
        Some(Json::Text(_)) => DType::String,
        Some(Json::Bool(_)) => DType::Bool,
        _ => DType::F32,
    }));
    let shape = collect_all(json, &mut collector)?;
    collector.finish(&shape)
}

/// The lengths of the first list at each depth, and what is in the innermost.
fn first_element(json: &Json) -> (Vec<usize>, Option<&Json>) {
    let (mut shape, mut first) = (Vec::new(), Some(json));
    while let Some(Json::List(items)) = first {
        shape.push(items.len());
        first = items.first();
    }
    (shape, first)
}

/// Collects the elements of nested lists, and gives their shape.
pub(super) fn collect_all(json: &Json, collector: &mut Collector) -> Result<Vec<usize>> {
    let (shape, mut index) = (first_element(json).0, Vec::new());
    collect(json, &shape, &mut index, &mut |scalar| collector.push_json(scalar))
        .map_err(|error| if index.is_empty() { error } else { error.at(format!("element {index:?}")) })?;
    Ok(shape)
}

/// On failure, `index` is left at the element at fault.
fn collect(
    json: &Json,
    shape: &[usize],
    index: &mut Vec<usize>,
    push: &mut dyn FnMut(Scalar) -> Result<()>,
) -> Result<()> {
    match (json, shape) {
        (Json::List(items), [size, inner @ ..]) if items.len() == *size => {
            for (position, item) in items.iter().enumerate() {
                index.push(position);
                collect(item, inner, index, push)?;
                index.pop();
            }
            Ok(())
        }
        (Json::List(items), [size, ..]) => {
            bail!(Format, "this list has {} items, but the first at its depth has {size}", items.len())
        }
        (Json::Object(_), _) => bail!(Format, "an object stands where a list or a single value belongs"),
        (Json::List(_), []) | (_, [_, ..]) => bail!(Format, "lists and single values are mixed at one depth"),
        (Json::Null, []) => push(Scalar::Missing),
        (Json::Bool(truth), []) => push(Scalar::Bool(*truth)),
        (Json::Int(value), []) => push(Scalar::Int(*value)),
        (Json::Float(value), []) => push(Scalar::Float(*value)),
        (Json::Text(text), []) => push(Scalar::Text(text)),
    }
}

/// A value as JSON. NaN and the infinities, which JSON lacks, become strings.
pub fn to_json(value: &Value) -> Result<serde_json::Value> {
    Ok(match value {
        Value::Tensor(tensor) => {
            // An empty tensor can have any number of empty rows, at no cost until they are written.
            let shape = if tensor.is_empty() { &[0] } else { tensor.shape() };
            ensure_memory(tensor.len(), 4 * size_of::<serde_json::Value>())?;
            nest(&mut scalars(tensor)?.into_iter(), shape)
        }
        Value::Sequence(sequence) => sequence.items().iter().map(to_json).collect::<Result<_>>()?,
        Value::Map(map) => {
            let entries = std::iter::zip(scalars(map.keys())?, scalars(map.values())?);
            entries.map(|(key, value)| (key.plain(), scalar_to_json(value))).collect()
        }
        _ => serde_json::Value::Null,
    })
}

fn nest(elements: &mut std::vec::IntoIter<Scalar>, shape: &[usize]) -> serde_json::Value {
    match shape {
        [] => elements.next().map(scalar_to_json).into(),
        [size, inner @ ..] => (0..*size).map(|_| nest(elements, inner)).collect(),
    }
}

fn scalar_to_json(scalar: Scalar) -> serde_json::Value {
    match scalar {
        Scalar::Bool(truth) => truth.into(),
        Scalar::Int(value) => serde_json::Number::from_i128(value).into(),
        Scalar::Float(value) if value.is_finite() => value.into(),
        _ => scalar.plain().into(),
    }
}
