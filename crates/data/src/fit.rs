//! Converts stored data to the type and shape that a model declares, where that does not change its meaning.

use sardonyx_graph::{Axis, TensorType, ValueInfo, fits};
use sardonyx_tensor::{DType, Result, Tensor, Value, bail};

/// Converts floats to the declared floats and integers to the declared integers, since NumPy picks
/// the width unasked. Anything else is left for the session to refuse.
pub(crate) fn convert(value: Value, input: Option<&ValueInfo>, notes: &mut Vec<String>) -> Result<Value> {
    let declared = input.and_then(|input| Some((&input.name, input.ty.as_ref()?.as_tensor()?.dtype?)));
    let (Value::Tensor(tensor), Some((name, to))) = (&value, declared) else { return Ok(value) };
    let from = tensor.dtype();
    if from == to || !(from.is_float() && to.is_float() || from.is_integer() && to.is_integer()) {
        return Ok(value);
    }
    let converted = tensor.cast(to)?;
    let (before, after) = (tensor.cast(DType::F64)?, converted.cast(DType::F64)?);
    let is_lost = |(old, new): &(&f64, &f64)| {
        if to.is_float() { old.is_finite() && !new.is_finite() } else { old != new }
    };
    if let Some((old, _)) = std::iter::zip(before.as_slice()?, after.as_slice()?).find(is_lost) {
        bail!(Input, "{name:?} is {to}, which cannot hold the value {old}");
    }
    notes.push(format!("{name:?} was converted from {from} to {to}"));
    Ok(converted.into())
}

/// Adds the leading axes of size 1 that people leave out when they type data, if it then fits.
pub(super) fn add_leading_axes(tensor: Tensor, declared: Option<&TensorType>) -> Result<Tensor> {
    let Some(axes) = declared.and_then(|declared| declared.shape.as_deref()) else { return Ok(tensor) };
    let mut shape = vec![1; axes.len().saturating_sub(tensor.rank())];
    shape.extend(tensor.shape());
    if fits(&shape, axes) { tensor.reshape(&shape) } else { Ok(tensor) }
}

/// Gives a tensor the declared shape if only one can be meant: by dropping leading axes of size 1, or
/// by its number of elements.
pub(crate) fn reshape_by_count(tensor: &Tensor, axes: &[Axis]) -> Option<Tensor> {
    let (extra, kept) = tensor.shape().split_at(tensor.rank().saturating_sub(axes.len()));
    if extra.iter().all(|&size| size == 1) && fits(kept, axes) {
        return tensor.reshape(kept).ok();
    }
    let fixed = axes.iter().filter_map(Axis::fixed).try_fold(1, usize::checked_mul)?;
    let free = tensor.len() / fixed;
    if free != 1 && axes.iter().filter(|axis| axis.fixed().is_none()).count() > 1 {
        return None;
    }
    tensor.reshape(&axes.iter().map(|axis| axis.fixed().unwrap_or(free)).collect::<Vec<_>>()).ok()
}
