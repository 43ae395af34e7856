//! Conversion between values and Python objects: an array, a list, a dict or `None`.

use std::str::FromStr;

use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use sardonyx::{DType, Map, Sequence, Tensor, Type, TypeKind, Value};

use crate::arrays::{numpy_type, to_array, to_tensor};
use crate::errors::{Failure, Result};

/// Converts an object. An array has its own type, so `declared` is called only for other objects.
pub fn to_value(object: &Bound<PyAny>, declared: &dyn Fn() -> Option<Type>) -> Result<Value> {
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        return to_tensor(array).map(Value::Tensor);
    }
    if object.is_none() {
        return Ok(Value::None);
    }
    let declared = declared();
    let item = || declared.as_ref().and_then(Type::item);
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    Ok(match (declared.as_ref().map(Type::kind), object.cast::<PyDict>()) {
        (Some(TypeKind::Optional), _) => to_value(object, &item)?,
        (Some(TypeKind::Sequence), _) if is_list => {
            let items = object.try_iter()?.map(|each| to_value(&each?, &item));
            Value::Sequence(Sequence::new(items.collect::<Result<_>>()?))
        }
        (_, Ok(dict)) => {
            let keys = coerce(&dict.keys(), declared.as_ref().and_then(Type::key))?;
            Value::Map(Map::new(keys, coerce(&dict.values(), item().and_then(|item| item.dtype()))?)?)
        }
        _ => coerce(object, declared.and_then(|declared| declared.dtype()))?.into(),
    })
}

fn coerce(object: &Bound<PyAny>, dtype: Option<DType>) -> Result<Tensor> {
    let py = object.py();
    let dtype = dtype.map(|dtype| numpy_type(py, dtype)).transpose()?;
    match py.import("sardonyx._arrays")?.call_method1("coerce", (object, dtype)) {
        Ok(array) => to_tensor(array.cast().map_err(PyErr::from)?),
        Err(error) if error.is_instance_of::<PyValueError>(py) => {
            Err(Failure::input(error.value(py).to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

pub fn to_object(py: Python, value: Value) -> Result<Bound<PyAny>> {
    Ok(match value {
        Value::Tensor(tensor) => to_array(py, tensor)?,
        Value::Sequence(sequence) => to_list(py, sequence.into_items())?.into_any(),
        Value::Map(map) => {
            let items = |tensor: &Tensor| {
                Result::Ok(to_array(py, tensor.clone())?.call_method0("tolist")?.try_iter()?)
            };
            let dict = PyDict::new(py);
            for (key, value) in std::iter::zip(items(map.keys())?, items(map.values())?) {
                dict.set_item(key?, value?)?;
            }
            dict.into_any()
        }
        _ => py.None().into_bound(py),
    })
}

pub fn to_list(py: Python, values: Vec<Value>) -> Result<Bound<PyList>> {
    let list = PyList::empty(py);
    for value in values {
        list.append(to_object(py, value)?)?;
    }
    Ok(list)
}

/// Parses a keyword that may be None.
pub fn parsed<T: FromStr<Err = sardonyx::Error>>(text: Option<String>) -> Result<impl Iterator<Item = T>> {
    Ok(text.map(|text| text.parse()).transpose()?.into_iter())
}

/// A report as dicts and lists, with the same contents as the command's `--json`.
pub fn serialized<'py>(py: Python<'py>, report: &impl serde::Serialize) -> Result<Bound<'py, PyAny>> {
    let json = serde_json::to_string(report).map_err(|error| PyValueError::new_err(error.to_string()))?;
    Ok(py.import("json")?.call_method1("loads", (json,))?)
}
