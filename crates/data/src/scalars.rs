//! Conversion between tensors and the scalars of text formats.

use std::fmt;

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, TypeClass, bail, err};

use crate::{DecimalMark, number};

/// One element, from a source that has no fixed widths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
    /// An empty cell, `NA` or `null`.
    Missing,
}

/// Gathers a tensor's elements, and refuses any that its type cannot hold.
pub struct Collector {
    dtype: DType,
    floats: Vec<f64>,
    ints: Vec<i64>,
    strings: Vec<String>,
}

impl Collector {
    pub fn new(dtype: DType) -> Self {
        Self { dtype, floats: Vec::new(), ints: Vec::new(), strings: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, scalar: Scalar) -> Result<()> {
        match (self.dtype, scalar) {
            (DType::F32 | DType::F64, Scalar::Float(value)) if (value as f32).is_finite() => {
                self.floats.push(value)
            }
            _ => self.push_checked(scalar)?,
        }
        Ok(())
    }

    fn push_checked(&mut self, scalar: Scalar) -> Result<()> {
        let dtype = self.dtype;
        let out_of_range = || err!(Input, "{scalar} is outside the range of {dtype}");
        match (dtype.class(), scalar) {
            (TypeClass::Float, Scalar::Missing) => self.floats.push(f64::NAN),
            (_, Scalar::Missing) => {
                bail!(Input, "the value is missing, and {dtype} has no NaN to stand for it")
            }
            (TypeClass::String, Scalar::Text(text)) => self.strings.push(text.to_owned()),
            (TypeClass::String, _) => bail!(Input, "{scalar} is not a string; put it in quotes"),
            (_, Scalar::Text(_)) => bail!(Input, "{scalar} is not a number"),
            (TypeClass::Complex, _) => bail!(Unsupported, "complex numbers cannot be read from text"),
            (_, Scalar::Bool(truth)) => self.push(Scalar::Int(truth.into()))?,
            (TypeClass::Float, Scalar::Int(value)) => self.push(Scalar::Float(value as f64))?,
            (TypeClass::Float, Scalar::Float(value)) => {
                let overflows = match dtype {
                    DType::F16 => value.abs() >= 65520.0,
                    DType::F32 | DType::BF16 => (value as f32).is_infinite(),
                    _ => false,
                };
                if overflows && value.is_finite() {
                    return Err(out_of_range());
                }
                self.floats.push(value);
            }
            (_, Scalar::Float(value)) if value.fract() != 0.0 => {
                bail!(Input, "{scalar} is not a whole number, which {dtype} needs")
            }
            (_, Scalar::Float(value)) if value.abs() >= 2f64.powi(53) => {
                bail!(Input, "{scalar} may have lost digits; write it without a fraction or an exponent")
            }
            (_, Scalar::Float(value)) => self.push(Scalar::Int(value as i128))?,
            (class, Scalar::Int(value)) => {
                let range = match class {
                    TypeClass::Bool => 0..2,
                    TypeClass::Signed => -(1 << (dtype.bits() - 1))..1 << (dtype.bits() - 1),
                    _ => 0..1 << dtype.bits(),
                };
                self.ints.push(range.contains(&value).then_some(value as i64).ok_or_else(out_of_range)?);
            }
        }
        Ok(())
    }

    /// Like [`push`](Self::push), but a number may be text: JSON has no NaN, and some writers quote every number.
    pub fn push_json(&mut self, scalar: Scalar) -> Result<()> {
        match scalar {
            Scalar::Text(text) if self.dtype != DType::String && !text.contains(',') => {
                let missing = || number::is_missing(text).then_some(Scalar::Missing);
                self.push(number::parse(text, DecimalMark::Point).or_else(missing).unwrap_or(scalar))
            }
            _ => self.push(scalar),
        }
    }

    pub fn finish(self, shape: &[usize]) -> Result<Tensor> {
        match self.dtype.class() {
            TypeClass::String => Tensor::from_strings(shape, self.strings),
            TypeClass::Float => Tensor::new(shape, self.floats)?.cast(self.dtype),
            _ => Tensor::new(shape, self.ints)?.cast(self.dtype),
        }
    }
}

/// A tensor's elements. A float narrower than 64 bits becomes the shortest decimal that stands for it.
pub(super) fn scalars(tensor: &Tensor) -> Result<Vec<Scalar<'_>>> {
    fn map<T: Copy>(values: &[T], to_scalar: impl Fn(T) -> Scalar<'static>) -> Vec<Scalar<'static>> {
        values.iter().copied().map(to_scalar).collect()
    }
    // The memory covers the list of scalars, and the text that is made from it.
    ensure_memory(tensor.len(), 3 * size_of::<Scalar>())?;
    let shortest = |value: f32| Scalar::Float(format!("{value:e}").parse().unwrap_or(value.into()));
    Ok(match (tensor.dtype(), tensor.dtype().class()) {
        (DType::String, _) => tensor.as_strings()?.iter().map(|text| Scalar::Text(text)).collect(),
        (DType::Bool, _) => map(tensor.as_slice()?, Scalar::Bool),
        (DType::F64, _) => map(tensor.as_slice()?, Scalar::Float),
        (DType::U64, _) => map(tensor.as_slice::<u64>()?, |value| Scalar::Int(value.into())),
        (_, TypeClass::Float) => map(tensor.cast(DType::F32)?.as_slice()?, shortest),
        (_, TypeClass::Complex) => bail!(Unsupported, "complex numbers cannot be written as text"),
        _ => map(tensor.cast(DType::I64)?.as_slice::<i64>()?, |value| Scalar::Int(value.into())),
    })
}

impl Scalar<'_> {
    /// Prints the scalar as a table's cell has it: text gets no quotes.
    pub fn plain(&self) -> String {
        if let Scalar::Text(text) = self { (*text).to_owned() } else { self.to_string() }
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Bool(truth) => write!(f, "{truth}"),
            Scalar::Int(value) => write!(f, "{value}"),
            Scalar::Float(f64::INFINITY) => f.write_str("Infinity"),
            Scalar::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Scalar::Float(value) => write!(f, "{value:?}"),
            Scalar::Text(text) => write!(f, "{text:?}"),
            Scalar::Missing => f.write_str("null"),
        }
    }
}
