//! Joins and splits tensors along the first axis, which counts samples.

use std::ops::Range;

use sardonyx_tensor::{DType, Result, Sequence, Tensor, Value, bail};

/// The size of the first axis, or the length of a sequence.
pub fn row_count(value: &Value) -> Option<usize> {
    match value {
        Value::Tensor(tensor) => tensor.shape().first().copied(),
        Value::Sequence(sequence) => Some(sequence.items().len()),
        _ => None,
    }
}

/// Whether two tensors can be joined.
pub fn have_like_rows(a: &Tensor, b: &Tensor) -> bool {
    a.dtype() == b.dtype() && a.rank() > 0 && a.shape().get(1..) == b.shape().get(1..)
}

pub(crate) fn check_like_rows(a: &Tensor, b: &Tensor) -> Result<()> {
    let row =
        |tensor: &Tensor| format!("{}{:?}", tensor.dtype(), tensor.shape().get(1..).unwrap_or_default());
    if have_like_rows(a, b) {
        Ok(())
    } else {
        bail!(Input, "some rows are {}, and others {}", row(a), row(b))
    }
}

/// A view of some rows.
pub fn rows(tensor: &Tensor, range: Range<usize>) -> Result<Tensor> {
    let Some((_, row)) = tensor.shape().split_first().filter(|(count, _)| range.end <= **count) else {
        bail!(Input, "a tensor of shape {:?} has no row {}", tensor.shape(), range.end)
    };
    tensor.window(range.start * row.iter().product::<usize>(), &[&[range.len()], row].concat())
}

/// Like [`rows`], for a tensor or the items of a sequence.
pub fn rows_of_value(value: &Value, range: Range<usize>) -> Result<Value> {
    match value {
        Value::Sequence(sequence) if range.end <= sequence.items().len() => {
            Ok(Value::Sequence(Sequence::new(sequence.items()[range].to_vec())))
        }
        _ => rows(value.as_tensor()?, range).map(Value::from),
    }
}

/// The rows of all the parts, in order.
pub fn join(parts: &[Tensor]) -> Result<Tensor> {
    let [first, rest @ ..] = parts else { bail!(Input, "there are no rows to join") };
    if rest.is_empty() {
        return Ok(first.clone());
    }
    rest.iter().try_for_each(|other| check_like_rows(first, other))?;
    let shape = [&[parts.iter().map(|part| part.shape()[0]).sum()], &first.shape()[1..]].concat();
    if first.dtype() == DType::String {
        return Tensor::from_strings(
            &shape,
            parts.iter().flat_map(Tensor::as_strings).flatten().cloned().collect(),
        );
    }
    let mut joined = Tensor::zeros(first.dtype(), &shape)?;
    let mut rest = joined.bytes_mut()?;
    for part in parts {
        let own;
        (own, rest) = rest.split_at_mut(part.bytes().len());
        own.copy_from_slice(part.bytes());
    }
    Ok(joined)
}
