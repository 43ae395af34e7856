//! Reads the elements of R's atomic vectors, and refuses those that the model's type cannot hold.

use sardonyx::{DType, Result, Tensor, TypeClass};
use sardonyx_data::{Collector, Scalar};
use sardonyx_tensor::{bail, err};
use savvy::{NotAvailableValue, Sexp, TypedSexp};

/// From this size on, a double stands for more than one integer.
pub const FIRST_INEXACT_INTEGER: u64 = 1 << 53;

/// The package bit64 keeps an `i64` in the bits of each double, with this one for `NA`.
pub const NA_INTEGER64: i64 = i64::MIN;

/// R's `NA` among doubles is a NaN with this number in its low 32 bits.
const NA_PAYLOAD: u32 = 1954;

/// The classes whose numbers mean what they say. A `Date`, for one, counts days from 1970, which a model may not.
const PLAIN_CLASSES: [&str; 8] = ["integer64", "AsIs", "array", "matrix", "table", "xtabs", "ts", "mts"];

/// The elements of an R vector or array, in R's order.
pub enum Vector<'a> {
    Logical(&'a [i32]),
    Integer(&'a [i32]),
    Double(&'a [f64]),
    Integer64(&'a [f64]),
    Raw(&'a [u8]),
    Character(Vec<&'a str>),
}

impl<'a> Vector<'a> {
    pub fn of(object: &'a TypedSexp) -> Result<Self> {
        let classes = match object {
            TypedSexp::Integer(x) => x.get_class().unwrap_or_default(),
            TypedSexp::Real(x) => x.get_class().unwrap_or_default(),
            _ => Vec::new(),
        };
        if let Some(class) = classes.iter().find(|class| !PLAIN_CLASSES.contains(class)) {
            let error = err!(Input, "it has the class {class}");
            return Err(error.with_hint("convert it to the numbers that the model takes"));
        }
        Ok(match object {
            TypedSexp::Logical(x) => Self::Logical(x.as_slice_raw()),
            TypedSexp::Integer(x) => Self::Integer(x.as_slice()),
            TypedSexp::Real(x) if classes.contains(&"integer64") => Self::Integer64(x.as_slice()),
            TypedSexp::Real(x) => Self::Double(x.as_slice()),
            TypedSexp::Raw(x) => Self::Raw(x.as_slice()),
            TypedSexp::String(x) => Self::Character(x.to_vec()),
            _ => bail!(Input, "it is no vector or array of numbers, logicals or strings"),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Logical(x) | Self::Integer(x) => x.len(),
            Self::Double(x) | Self::Integer64(x) => x.len(),
            Self::Raw(x) => x.len(),
            Self::Character(x) => x.len(),
        }
    }

    /// The type to use if the model declares none.
    pub fn own_dtype(&self) -> DType {
        match self {
            Self::Logical(_) => DType::Bool,
            Self::Integer(_) => DType::I32,
            Self::Double(_) => DType::F64,
            Self::Integer64(_) => DType::I64,
            Self::Raw(_) => DType::U8,
            Self::Character(_) => DType::String,
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Scalar<'a> {
        match self {
            Self::Logical(x) | Self::Integer(x) if x[index].is_na() => Scalar::Missing,
            Self::Logical(x) => Scalar::Bool(x[index] != 0),
            Self::Integer(x) => Scalar::Int(x[index].into()),
            Self::Double(x) if x[index].is_nan() && x[index].to_bits() as u32 == NA_PAYLOAD => {
                Scalar::Missing
            }
            Self::Double(x) => Scalar::Float(x[index]),
            Self::Integer64(x) => match x[index].to_bits() as i64 {
                NA_INTEGER64 => Scalar::Missing,
                value => Scalar::Int(value.into()),
            },
            Self::Raw(x) => Scalar::Int(x[index].into()),
            Self::Character(x) if x[index].is_na() => Scalar::Missing,
            Self::Character(x) => Scalar::Text(x[index]),
        }
    }
}

/// The `dim` of an array, or `None` for a plain vector.
pub fn dims(object: &Sexp) -> Option<Vec<usize>> {
    Some(object.get_dim()?.iter().map(|&size| size as usize).collect())
}

/// What becomes of an `NA` for an input of floats. For any other input it is an error.
#[derive(Clone, Copy, PartialEq)]
pub enum Na {
    Error,
    Nan,
}

/// A [`Collector`] that has R's rules for `NA`, and words its errors in R's terms.
pub struct Elements {
    collector: Collector,
    dtype: DType,
    na: Na,
}

impl Elements {
    pub fn new(dtype: DType, na: Na) -> Result<Self> {
        if dtype.class() == TypeClass::Complex {
            bail!(Unsupported, "the R package does not convert complex numbers");
        }
        Ok(Self { collector: Collector::new(dtype), dtype, na })
    }

    #[inline]
    pub fn push(&mut self, scalar: Scalar) -> Result<()> {
        let dtype = self.dtype;
        match scalar {
            Scalar::Missing if !dtype.is_float() => bail!(Input, "it is NA, which {dtype} cannot hold"),
            Scalar::Missing if self.na == Na::Error => Err(err!(Input, "it is NA")
                .with_hint("if the model takes NaN for a missing value, pass `na_as_nan = TRUE`")),
            Scalar::Bool(_) | Scalar::Int(_) | Scalar::Float(_) if dtype == DType::String => {
                bail!(Input, "it is {scalar}, but the model takes strings")
            }
            Scalar::Float(value)
                if dtype.is_integer() && value.is_finite() && value.abs() >= FIRST_INEXACT_INTEGER as f64 =>
            {
                Err(err!(Input, "{value} may have lost digits, since doubles are exact only below 2^53")
                    .with_hint("make it with bit64::as.integer64(), from a string"))
            }
            _ => self.collector.push(scalar),
        }
    }

    pub fn finish(self, shape: &[usize]) -> Result<Tensor> {
        self.collector.finish(shape)
    }
}
