//! Sequences and maps. Tensors are copied into them and out of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ort_sys::ONNXType::{ONNX_TYPE_MAP, ONNX_TYPE_SEQUENCE};
use ort_sys::OrtValue;
use sardonyx::Value::{Map, Sequence};
use sardonyx::{DType, Tensor};

use super::{Value, type_of};
use crate::abi::{Array, Code, New, Out};
use crate::allocator::Allocator;
use crate::status::{Result, status};

fn create(parts: Array<*const OrtValue>, count: usize, Code(kind): Code, out: New<Value>) -> Result<()> {
    let copy = |part: Arc<Value>| part.container().map_or_else(|| part.to_own_tensor().map(Into::into), Ok);
    let parts =
        parts.each(count, "value")?.map(|part| copy(part?)).collect::<Result<Vec<sardonyx::Value>>>()?;
    let flat = |part: &sardonyx::Value| part.as_tensor().and_then(|tensor| tensor.reshape(&[tensor.len()]));
    let made = match &parts[..] {
        [keys, values] if kind == ONNX_TYPE_MAP as i32 => {
            Map(sorted(&sardonyx::Map::new(flat(keys)?, flat(values)?)?)?)
        }
        [first @ (Map(_) | sardonyx::Value::Tensor(_)), rest @ ..]
            if kind == ONNX_TYPE_SEQUENCE as i32
                && rest.iter().all(|part| type_of(part) == type_of(first)) =>
        {
            Sequence(sardonyx::Sequence::new(parts))
        }
        _ => {
            return Err(status!(
                INVALID_ARGUMENT,
                "a map is made of two tensors, and a sequence of tensors or maps of one type"
            ));
        }
    };
    out.share(Value::Other(made.into()));
    Ok(())
}

/// ONNX Runtime's maps are in the order of their keys, which clients rely on. Of equal keys, the first stays.
fn sorted(map: &sardonyx::Map) -> Result<sardonyx::Map> {
    fn order<K: Ord>(keys: &[K]) -> Vec<usize> {
        keys.iter()
            .enumerate()
            .rev()
            .map(|(at, key)| (key, at))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }
    let order = match map.keys().dtype() {
        DType::String => order(map.keys().as_strings()?),
        DType::I64 => order(map.keys().as_slice::<i64>()?),
        other => return Err(status!(INVALID_ARGUMENT, "a map's keys are strings or int64, not {other}")),
    };
    let pick = |all: &Tensor| match (all.as_strings(), all.dtype().size()) {
        (Ok(strings), _) => {
            Tensor::from_strings(&[order.len()], order.iter().map(|&at| strings[at].clone()).collect())
        }
        (_, size) => {
            let bytes: Vec<u8> =
                order.iter().flat_map(|at| &all.bytes()[at * size..][..size]).copied().collect();
            Tensor::from_bytes(all.dtype(), &[order.len()], &bytes)
        }
    };
    Ok(sardonyx::Map::new(pick(map.keys())?, pick(map.values())?)?)
}

fn count(value: &Value) -> Result<usize> {
    match value.container() {
        Some(Sequence(sequence)) => Ok(sequence.items().len()),
        Some(Map(_)) => Ok(2),
        _ => Err(status!(INVALID_ARGUMENT, "the value is neither a sequence nor a map")),
    }
}

fn part(value: &Value, index: i32, _: Allocator, out: New<Value>) -> Result<()> {
    let count = count(value)?;
    let part = match (&value.container(), usize::try_from(index)) {
        (Some(Map(map)), Ok(0)) => sorted(map)?.keys().clone().into(),
        (Some(Map(map)), Ok(1)) => sorted(map)?.values().clone().into(),
        (Some(Sequence(sequence)), Ok(at)) if at < sequence.items().len() => sequence.items()[at].clone(),
        _ => {
            return Err(status!(
                INVALID_ARGUMENT,
                "the index {index} is out of range: there are {count} parts"
            ));
        }
    };
    Value::new(part).map(|part| out.share(part))
}

exports![
    CreateValue = create,
    GetValueCount = |value: &Value, out: Out<usize>| count(value).map(|count| out.set(count)),
    GetValue = part,
];
