//! Converts R's objects to the values that a model declares.

use std::collections::HashSet;

use sardonyx::{DType, Map, Port, Result, Sequence, Session, Tensor, Type, TypeKind, Value};
use sardonyx_data::Scalar;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{bail, element_count, err};
use savvy::{ListSexp, NotAvailableValue, Sexp, TypedSexp};

use crate::data_frame::DataFrame;
use crate::layout::{ColumnMajorOffsets, subscript};
use crate::vector::{Elements, Na, Vector, dims};

pub type Feed<'a> = Vec<(&'a str, Value)>;

/// Converts the `inputs` of `run_model`: a data frame, a named list, or the value of the only input.
///
/// The session reports the names that are unknown, repeated or missing.
pub fn feed(inputs: Sexp, session: &Session, na: Na) -> Result<Feed<'_>> {
    if let Some(frame) = DataFrame::of(&inputs) {
        return frame.feed(session, na);
    }
    let convert =
        |object, port: &Port| to_value(object, port.ty(), na).map_err(|error| error.at(place(port)));
    let list = ListSexp::try_from(Sexp(inputs.0)).ok();
    if let Some(list) = list.filter(|list| list.is_empty() || inputs.get_names().is_some()) {
        let by_name = |(name, object)| match input_named(session, name) {
            Some(port) => Ok((name, convert(object, port)?)),
            None => Ok((name, Value::None)),
        };
        return list.iter().map(by_name).collect();
    }
    let [port] = session.inputs() else {
        let error = err!(Input, "the model has {} inputs, so each needs its name", session.inputs().len());
        return Err(error.with_hint("give them in a named list; model_inputs() shows the names"));
    };
    Ok(vec![(port.name(), convert(inputs, port)?)])
}

fn input_named<'a>(session: &'a Session, name: &str) -> Option<&'a Port> {
    session.inputs().iter().chain(session.optional_inputs()).find(|port| port.name() == name)
}

pub fn place(port: &Port) -> String {
    format!("input {:?}", port.name())
}

fn to_value(object: Sexp, declared: &Type, na: Na) -> Result<Value> {
    if object.is_null() {
        return Ok(Value::None);
    }
    match (declared.kind(), declared.item()) {
        (TypeKind::Optional, Some(item)) => to_value(object, &item, na),
        (TypeKind::Sequence, Some(item)) => to_sequence(object, &item, na),
        (TypeKind::Map, Some(item)) => to_map(object, declared.key(), item.dtype(), na),
        _ => match DataFrame::of(&object) {
            Some(frame) => frame.to_matrix(declared, na).map(Value::Tensor),
            None => to_tensor(object, declared, na).map(Value::Tensor),
        },
    }
}

fn to_sequence(object: Sexp, item: &Type, na: Na) -> Result<Value> {
    let TypedSexp::List(list) = object.into_typed() else {
        bail!(Input, "the model takes a sequence, which is a list in R");
    };
    let convert = |(index, object)| {
        to_value(object, item, na).map_err(|error| error.at(format_args!("item [[{}]]", index + 1_usize)))
    };
    Ok(Value::Sequence(Sequence::new(list.values_iter().enumerate().map(convert).collect::<Result<_>>()?)))
}

fn to_map(object: Sexp, key_type: Option<DType>, value_type: Option<DType>, na: Na) -> Result<Value> {
    let (names, typed) = (object.get_names().unwrap_or_default(), object.into_typed());
    let values = Vector::of(&typed).ok().filter(|values| values.len() == names.len());
    let values = values.ok_or_else(|| err!(Input, "the model takes a map, which is a named vector in R"))?;
    let key_type = key_type.unwrap_or(DType::String);
    let mut keys = Elements::new(key_type, na)?;
    let mut seen = HashSet::new();
    for &name in &names {
        if name.is_empty() || name.is_na() || !seen.insert(name) {
            bail!(Input, "each element of a map needs a name of its own, but one is named {name:?}");
        }
        let number = name.parse().ok().filter(|_| key_type.is_integer());
        keys.push(number.map_or(Scalar::Text(name), Scalar::Int))?;
    }
    let shape = [names.len()];
    Ok(Value::Map(Map::new(keys.finish(&shape)?, gather(&values, &shape, value_type, na)?)?))
}

/// An array keeps its shape, and a plain vector has one axis unless the model takes a scalar.
fn to_tensor(object: Sexp, declared: &Type, na: Na) -> Result<Tensor> {
    let (dims, typed) = (dims(&object), object.into_typed());
    let vector = Vector::of(&typed)?;
    let shape = match (dims, declared.shape().map(|axes| axes.len())) {
        (Some(dims), _) => dims,
        (None, Some(0)) if vector.len() == 1 => Vec::new(),
        // It may be a row or a column, and a wrong guess could fit the model.
        (None, Some(2..)) => {
            let error =
                err!(Input, "it is a vector of length {}, but the model takes {declared}", vector.len());
            return Err(
                error.with_hint("subset with `drop = FALSE`, or give it a shape with matrix() or array()")
            );
        }
        (None, _) => vec![vector.len()],
    };
    gather(&vector, &shape, declared.dtype(), na)
}

pub fn gather(vector: &Vector, shape: &[usize], dtype: Option<DType>, na: Na) -> Result<Tensor> {
    if element_count(shape)? != vector.len() {
        bail!(Input, "its dimensions {shape:?} do not match its length, {}", vector.len());
    }
    ensure_memory(vector.len(), 2 * size_of::<f64>())?;
    // The usual case needs no check of each element, unless one is NA, infinite or too large.
    if let (Vector::Double(doubles), Some(DType::F32)) = (vector, dtype) {
        let floats: Vec<f32> = ColumnMajorOffsets::new(shape).map(|offset| doubles[offset] as f32).collect();
        if floats.iter().all(|float| float.is_finite()) {
            return Tensor::new(shape, floats);
        }
    }
    let mut elements = Elements::new(dtype.unwrap_or(vector.own_dtype()), na)?;
    for offset in ColumnMajorOffsets::new(shape) {
        let place = || format!("element {}", subscript(offset, shape));
        elements.push(vector.get(offset)).map_err(|error| error.at(place()))?;
    }
    elements.finish(shape)
}
