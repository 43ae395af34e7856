//! Converts values to R's objects: an array, a list, a named vector or `NULL`. No number changes on the way.

use sardonyx::{DType, Element, Tensor, TypeClass, Value};
use sardonyx_tensor::err;
use savvy::{NotAvailableValue, NullSexp, OwnedIntegerSexp, OwnedLogicalSexp, OwnedRealSexp, Sexp};

use crate::errors::Result;
use crate::layout::ColumnMajorOffsets;
use crate::lists::{list, named_list, strings};
use crate::vector::{FIRST_INEXACT_INTEGER, NA_INTEGER64};

/// What 64-bit integers become, since R has no such type of its own.
#[derive(Clone, Copy)]
pub enum Int64 {
    Double,
    /// The class of the package bit64.
    Integer64,
}

impl Int64 {
    pub fn new(as_integer64: bool) -> Self {
        if as_integer64 { Self::Integer64 } else { Self::Double }
    }
}

/// `noun` is what an error calls each value, such as "output".
pub fn to_named_list<'a>(
    noun: &str,
    values: impl ExactSizeIterator<Item = (&'a str, &'a Value)>,
    int64: Int64,
) -> Result<Sexp> {
    let convert =
        |name: &str, value| to_object(value, int64).map_err(|e| e.at(format_args!("{noun} {name:?}")));
    Ok(named_list(values, convert)?.into())
}

fn to_object(value: &Value, int64: Int64) -> Result<Sexp> {
    match value {
        Value::Tensor(tensor) => to_array(tensor, None, int64),
        Value::Sequence(sequence) => list(sequence.items().iter(), |item| to_object(item, int64)),
        Value::Map(map) => to_array(map.values(), Some(&map.keys().cast(DType::String)?), int64),
        _ => Ok(NullSexp.into()),
    }
}

/// A tensor of fewer than two axes becomes a plain vector. Any other keeps every axis, even those of size 1.
pub fn to_array(tensor: &Tensor, names: Option<&Tensor>, int64: Int64) -> Result<Sexp> {
    if tensor.shape().iter().any(|&size| i32::try_from(size).is_err()) {
        return Err(
            err!(Unsupported, "its shape {:?} has an axis that is too long for R", tensor.shape()).into()
        );
    }
    // Sets the attributes. Each caller still holds the vector, which protects it from the garbage collector.
    let finish = |vector| {
        let mut array = Sexp(vector);
        if tensor.rank() >= 2 {
            array.set_dim(tensor.shape())?;
        }
        if let Some(names) = names {
            let names = strings(names.as_strings()?.iter())?;
            array.set_attrib("names", Sexp(names.inner()))?;
        }
        Ok(array)
    };
    let dtype = tensor.dtype();
    match dtype.class() {
        TypeClass::String => {
            let mut ordered = vec![""; tensor.len()];
            for (offset, text) in ColumnMajorOffsets::new(tensor.shape()).zip(tensor.as_strings()?) {
                ordered[offset] = text;
            }
            finish(strings(ordered.iter())?.inner())
        }
        TypeClass::Bool => {
            let mut ordered = vec![false; tensor.len()];
            scatter(tensor, &mut ordered, |truth: bool| Ok(truth))?;
            finish(OwnedLogicalSexp::try_from_slice(ordered)?.inner())
        }
        TypeClass::Complex => Err(err!(Unsupported, "the R package does not convert complex numbers").into()),
        _ if matches!(dtype, DType::I64 | DType::U64) => {
            let mut vector = OwnedRealSexp::new(tensor.len())?;
            match dtype {
                DType::U64 => scatter(tensor, vector.as_mut_slice(), |x: u64| wide_integer(x.into(), int64))?,
                _ => scatter(tensor, vector.as_mut_slice(), |x: i64| wide_integer(x.into(), int64))?,
            }
            if let Int64::Integer64 = int64 {
                vector.set_class(["integer64"])?;
            }
            finish(vector.inner())
        }
        _ if fits_integer(tensor)? => {
            let mut vector = OwnedIntegerSexp::new(tensor.len())?;
            scatter(&tensor.cast(DType::I32)?, vector.as_mut_slice(), |x: i32| Ok(x))?;
            finish(vector.inner())
        }
        _ => {
            let mut vector = OwnedRealSexp::new(tensor.len())?;
            match dtype {
                DType::F32 => scatter(tensor, vector.as_mut_slice(), |x: f32| Ok(x.into()))?,
                _ => scatter(&tensor.cast(DType::F64)?, vector.as_mut_slice(), |x: f64| Ok(x))?,
            }
            finish(vector.inner())
        }
    }
}

/// Whether R's integers hold every element. They lack the lowest int32, whose bits stand for `NA`.
fn fits_integer(tensor: &Tensor) -> Result<bool> {
    Ok(match tensor.dtype() {
        DType::I32 => !tensor.as_slice::<i32>()?.iter().any(i32::is_na),
        dtype => dtype.is_integer() && dtype.bits() < 32,
    })
}

fn wide_integer(value: i128, int64: Int64) -> sardonyx::Result<f64> {
    match (int64, i64::try_from(value)) {
        (Int64::Double, _) if value.unsigned_abs() < FIRST_INEXACT_INTEGER.into() => Ok(value as f64),
        (_, Ok(NA_INTEGER64) | Err(_)) => Err(err!(Unsupported, "it holds {value}, for which R has no type")),
        (Int64::Double, Ok(_)) => {
            Err(err!(Unsupported, "it holds {value}, but doubles are exact only below 2^53")
                .with_hint("pass `int64 = \"integer64\"`"))
        }
        (Int64::Integer64, Ok(value)) => Ok(f64::from_bits(value as u64)),
    }
}

fn scatter<T: Element, U>(
    tensor: &Tensor,
    target: &mut [U],
    convert: impl Fn(T) -> sardonyx::Result<U>,
) -> Result<()> {
    for (offset, &element) in ColumnMajorOffsets::new(tensor.shape()).zip(tensor.as_slice()?) {
        target[offset] = convert(element)?;
    }
    Ok(())
}
