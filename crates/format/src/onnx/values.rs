//! `.pb` files: one tensor, sequence, optional or map. Only the declared type says which.

use sardonyx_graph::{Initializer, Type, TypeKind};
use sardonyx_tensor::{DType, Map, Result, Sequence, Tensor, Value, bail};

use super::encode::{Encoder, strings};
use super::schema::{container, map};
use super::tensors::Decoder;
use super::types::element_type;
use crate::wire::{Reader, Writer};

/// Decodes a `TensorProto`.
pub fn read_tensor(bytes: &[u8]) -> Result<Tensor> {
    tensor(&mut Reader::of_bytes(bytes))
}

/// Decodes the message that goes with a declared type, or a tensor if there is none.
pub fn read_value(bytes: &[u8], declared: Option<&Type>) -> Result<Value> {
    let reader = &mut Reader::of_bytes(bytes);
    match declared.map(|declared| &declared.kind) {
        Some(TypeKind::Sequence(_)) => sequence(reader),
        Some(TypeKind::Optional(_)) => optional(reader),
        Some(TypeKind::Map { .. }) => read_map(reader),
        _ => tensor(reader).map(Value::Tensor),
    }
}

/// Encodes a value as the message of its kind. Only the empty optional becomes an `OptionalProto`.
pub fn write_value(name: &str, value: &Value) -> Result<Vec<u8>> {
    let mut writer = Writer::default();
    write(&mut writer, name, value)?;
    writer.to_bytes()
}

fn tensor(reader: &mut Reader) -> Result<Tensor> {
    Decoder::default().tensor(reader)?.weight.tensor()
}

fn sequence(reader: &mut Reader) -> Result<Value> {
    Ok(Value::Sequence(Sequence::new(items(reader)?)))
}

fn optional(reader: &mut Reader) -> Result<Value> {
    Ok(items(reader)?.pop().unwrap_or(Value::None))
}

fn items(reader: &mut Reader) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    while let Some(field) = reader.field()? {
        match field.number {
            container::NAME => _ = reader.bytes(field)?,
            container::ELEM_TYPE => _ = reader.int(field)?,
            container::TENSOR => items.push(reader.message(field, tensor)?.into()),
            container::SEQUENCE => items.push(reader.message(field, sequence)?),
            container::MAP => items.push(reader.message(field, read_map)?),
            container::OPTIONAL => items.push(reader.message(field, optional)?),
            container::SPARSE_TENSOR => bail!(Unsupported, "sparse tensors cannot be inputs or outputs"),
            _ => bail!(Format, "it does not hold the sequence or optional that the model declares"),
        }
    }
    Ok(items)
}

fn read_map(reader: &mut Reader) -> Result<Value> {
    let (mut key_type, mut numbers, mut names, mut values) = (None, Vec::new(), Vec::new(), Vec::new());
    while let Some(field) = reader.field()? {
        match field.number {
            map::NAME => _ = reader.bytes(field)?,
            map::KEY_TYPE => key_type = element_type(reader.int(field)?)?,
            map::KEYS => reader.ints(field, &mut numbers)?,
            map::STRING_KEYS => names.push(reader.string(field)?),
            map::VALUES => values = reader.message(field, items)?,
            _ => bail!(Format, "it does not hold the map that the model declares"),
        }
    }
    let keys = match key_type {
        Some(DType::String) => Tensor::from_strings(&[names.len()], names)?,
        dtype => Tensor::vector(numbers).cast(dtype.unwrap_or(DType::I64))?,
    };
    Ok(Value::Map(Map::new(keys, join_scalars(&values)?)?))
}

fn join_scalars(values: &[Value]) -> Result<Tensor> {
    let scalars = values.iter().map(Value::as_tensor).collect::<Result<Vec<_>>>()?;
    let dtype = scalars.first().map_or(DType::F32, |first| first.dtype());
    if scalars.iter().any(|scalar| scalar.len() != 1 || scalar.dtype() != dtype) {
        bail!(Unsupported, "the values of a map must be single elements of one type");
    }
    if dtype == DType::String {
        let strings = scalars.iter().map(|scalar| Ok(scalar.as_strings()?[0].clone()));
        return Tensor::from_strings(&[scalars.len()], strings.collect::<Result<_>>()?);
    }
    let bytes: Vec<u8> = scalars.iter().flat_map(|scalar| scalar.bytes()).copied().collect();
    Tensor::from_bytes(dtype, &[scalars.len()], &bytes)
}

fn write(writer: &mut Writer, name: &str, value: &Value) -> Result<()> {
    match value {
        Value::Tensor(tensor) => Encoder::default().tensor(writer, &Initializer::new(name, tensor.clone())),
        Value::Sequence(sequence) => write_items(writer, name, sequence.items()),
        Value::Map(entries) => {
            let (keys, values) = (entries.keys(), entries.values());
            writer.text(map::NAME, name);
            writer.int(map::KEY_TYPE, keys.dtype().code().into());
            match keys.as_strings() {
                Ok(names) => strings(writer, map::STRING_KEYS, names),
                Err(_) => {
                    keys.cast(DType::I64)?.as_slice()?.iter().for_each(|&key| writer.int(map::KEYS, key))
                }
            }
            let scalars = (0..values.len()).map(|index| values.window(index, &[]).map(Value::Tensor));
            let scalars = scalars.collect::<Result<Vec<_>>>()?;
            writer.message(map::VALUES, |writer| write_items(writer, "", &scalars))
        }
        _ => {
            writer.text(container::NAME, name);
            Ok(())
        }
    }
}

fn write_items(writer: &mut Writer, name: &str, items: &[Value]) -> Result<()> {
    let field_of = |item: &Value| match item {
        Value::Tensor(_) => container::TENSOR,
        Value::Sequence(_) => container::SEQUENCE,
        Value::Map(_) => container::MAP,
        _ => container::OPTIONAL,
    };
    let number = items.first().map_or(container::TENSOR, field_of);
    if items.iter().any(|item| field_of(item) != number) {
        bail!(Unsupported, "a .pb file cannot hold a sequence of values of different kinds");
    }
    writer.text(container::NAME, name);
    writer.int(container::ELEM_TYPE, number as i64 - 2);
    items.iter().try_for_each(|item| writer.message(number, |writer| write(writer, "", item)))
}
