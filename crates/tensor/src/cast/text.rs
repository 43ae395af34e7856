//! Casts between numbers and strings.

use std::iter::zip;

use crate::{DType, Number, Result, Tensor, TypeClass, err};

/// Formats numbers with no exponent, and with the fewest digits that round-trip.
pub fn write(source: &Tensor, target: &mut [String]) -> Result<()> {
    match source.dtype().class() {
        TypeClass::String => zip(target, source.as_strings()?).for_each(|(to, from)| to.clone_from(from)),
        TypeClass::Signed => write_as::<i64>(source, target)?,
        TypeClass::Unsigned => write_as::<u64>(source, target)?,
        TypeClass::Float if source.dtype() == DType::F64 => write_as::<f64>(source, target)?,
        TypeClass::Float => write_as::<f32>(source, target)?,
        _ => return Err(super::undefined(source.dtype(), DType::String)),
    }
    Ok(())
}

fn write_as<T: Number + ToString>(source: &Tensor, target: &mut [String]) -> Result<()> {
    for (text, number) in zip(target, source.cast(T::DTYPE)?.as_slice::<T>()?) {
        *text = number.to_string();
        if number.to_f64().is_infinite() {
            text.make_ascii_uppercase();
        }
    }
    Ok(())
}

/// Parses numbers into an intermediate type that can be cast to `dtype` without double rounding.
pub fn parse(texts: &[String], dtype: DType) -> Result<Tensor> {
    match dtype {
        DType::F32 => parse_as(texts, |text| text.parse::<f32>().ok()),
        _ if dtype.is_integer() => parse_as(texts, |text| {
            let truncated =
                || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number as i128);
            Some(text.parse::<i128>().ok().or_else(truncated)? as i64)
        }),
        _ => parse_as(texts, |text| text.parse::<f64>().ok()),
    }
}

fn parse_as<T: Number>(texts: &[String], read: impl Fn(&str) -> Option<T>) -> Result<Tensor> {
    let wanted = if T::DTYPE.is_float() { "a number" } else { "an integer" };
    let mut numbers = Tensor::zeros(T::DTYPE, &[texts.len()])?;
    for (number, text) in zip(numbers.as_mut_slice()?, texts) {
        *number = read(text.trim()).ok_or_else(|| err!(Invalid, "cannot read {text:?} as {wanted}"))?;
    }
    Ok(numbers)
}
