//! Writes a tensor's elements as text, with no value or string in between.

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, TypeClass, bail};

use crate::Scalar;

/// The most bytes that a number takes as text, with its delimiter.
const LONGEST_NUMBER: usize = 26;

/// A tensor's elements, in one of the few types that are printed.
pub(crate) enum Elements<'a> {
    Text(&'a [String]),
    Bool(&'a [bool]),
    Int(&'a [i64]),
    Unsigned(&'a [u64]),
    Single(&'a [f32]),
    Double(&'a [f64]),
}

/// Writes all of a tensor's elements as one flat JSON list.
pub fn write_elements(tensor: &Tensor, to: &mut Vec<u8>) -> Result<()> {
    Elements::of(&Elements::widen(tensor)?)?.write_nested(0, &[tensor.len()], to);
    Ok(())
}

impl<'a> Elements<'a> {
    /// Casts a tensor to a type that [`of`](Self::of) takes.
    pub fn widen(tensor: &Tensor) -> Result<Tensor> {
        ensure_memory(tensor.len(), 2 * LONGEST_NUMBER)?;
        match (tensor.dtype(), tensor.dtype().class()) {
            (DType::String | DType::Bool | DType::F64 | DType::U64, _) => Ok(tensor.clone()),
            (_, TypeClass::Float) => tensor.cast(DType::F32),
            (_, TypeClass::Complex) => bail!(Unsupported, "complex numbers cannot be written as text"),
            _ => tensor.cast(DType::I64),
        }
    }

    pub fn of(widened: &'a Tensor) -> Result<Self> {
        Ok(match widened.dtype() {
            DType::String => Self::Text(widened.as_strings()?),
            DType::Bool => Self::Bool(widened.as_slice()?),
            DType::U64 => Self::Unsigned(widened.as_slice()?),
            DType::F32 => Self::Single(widened.as_slice()?),
            DType::F64 => Self::Double(widened.as_slice()?),
            _ => Self::Int(widened.as_slice()?),
        })
    }

    /// Writes one element as JSON: a float as the shortest decimal that stands for it, and NaN or an infinity between
    /// two of `quote`.
    pub fn write(&self, index: usize, quote: &str, to: &mut Vec<u8>) {
        let mut put = |text: &str| to.extend_from_slice(text.as_bytes());
        let special = |value: f64| format!("{quote}{}{quote}", Scalar::Float(value));
        match *self {
            Self::Text(values) => _ = serde_json::to_writer(to, &values[index]),
            Self::Bool(values) => put(if values[index] { "true" } else { "false" }),
            Self::Int(values) => put(itoa::Buffer::new().format(values[index])),
            Self::Unsigned(values) => put(itoa::Buffer::new().format(values[index])),
            Self::Single(values) if values[index].is_finite() => {
                put(zmij::Buffer::new().format_finite(values[index]))
            }
            Self::Double(values) if values[index].is_finite() => {
                put(zmij::Buffer::new().format_finite(values[index]))
            }
            Self::Single(values) => put(&special(values[index].into())),
            Self::Double(values) => put(&special(values[index])),
        }
    }

    /// Writes the elements from `start` on as nested lists of this shape.
    pub fn write_nested(&self, start: usize, shape: &[usize], to: &mut Vec<u8>) {
        let Some((&size, inner)) = shape.split_first() else { return self.write(start, "\"", to) };
        let step: usize = inner.iter().product();
        to.push(b'[');
        // An empty tensor can have any number of empty rows, at no cost until they are written.
        for index in 0..if step == 0 { 0 } else { size } {
            to.extend((index > 0).then_some(b','));
            self.write_nested(start + index * step, inner, to);
        }
        to.push(b']');
    }
}
