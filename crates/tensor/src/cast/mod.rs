//! Conversion between element types.

mod minifloat;
#[cfg(test)]
mod tests;
mod text;

use std::array::from_fn;
use std::iter::zip;

use half::slice::HalfFloatSliceExt;
use minifloat::Minifloat;

use crate::{DType, Error, Number, Result, Tensor, TypeClass, bail, err, f16, with_number};

/// What becomes of numbers that a narrow type cannot hold.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding {
    /// Whether what is too large for an 8-bit float becomes the largest value, and not infinity or NaN.
    pub saturate: bool,
    pub to_power: PowerRounding,
    /// Whether a float within the range of `i32` wraps in an integer type as that `i32` would, and does not saturate.
    pub wraps: bool,
}

/// Which power of two a number becomes in `float8_e8m0fnu`, which has no other values.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerRounding {
    Up,
    Down,
    /// From a tie, up.
    Nearest,
}

impl Default for Rounding {
    fn default() -> Self {
        Self { saturate: true, to_power: PowerRounding::Up, wraps: false }
    }
}

impl Tensor {
    /// Converts the elements, but for complex numbers. To their own type, nothing is copied.
    ///
    /// Integers wrap. A float that becomes an integer is truncated, and saturates.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        let mut target = Tensor::zeros(dtype, self.shape())?;
        self.cast_into(&mut target)?;
        Ok(target)
    }

    /// Converts the elements into those of `target`, which has as many.
    #[doc(hidden)]
    pub fn cast_into(&self, target: &mut Tensor) -> Result<()> {
        match target.dtype() {
            DType::String => text::write(&self.widened()?, target.as_mut_strings()?),
            dtype => self.cast_to_bytes(dtype, Rounding::default(), target.bytes_mut()?),
        }
    }

    /// Converts the elements into as many of `dtype`, whose aligned memory is `target`.
    #[doc(hidden)]
    pub fn cast_to_bytes(&self, dtype: DType, rounding: Rounding, target: &mut [u8]) -> Result<()> {
        match (self.dtype(), dtype) {
            (from, to) if [from, to].iter().any(|dtype| dtype.class() == TypeClass::Complex) => {
                return Err(undefined(from, to));
            }
            _ if self.is_empty() => {}
            (DType::F16, DType::F32) => self.as_slice::<f16>()?.convert_to_f32_slice(elements(target)?),
            (DType::F32, DType::F16) => elements::<f16>(target)?.convert_from_f32_slice(self.as_slice()?),
            (DType::Bool, _) => convert(self.bytes(), dtype, rounding, target)?,
            (DType::String, _) => {
                text::parse(self.as_strings()?, dtype)?.cast_to_bytes(dtype, rounding, target)?
            }
            (from, _) => {
                let wide = self.widened()?;
                with_number!(wide.dtype(), S => convert(wide.as_slice::<S>()?, dtype, rounding, target)?,
                    _ => return Err(undefined(from, dtype)));
            }
        }
        Ok(())
    }

    /// The same values in a type that Rust has, if theirs is narrower than any.
    fn widened(&self) -> Result<Tensor> {
        let dtype = self.dtype();
        match (Minifloat::of(dtype), dtype.bits()) {
            (Some(format), _) => {
                let values: [f32; 256] = from_fn(|code| format.decode(code as u8));
                self.map_bytes(|code| values[usize::from(code)])
            }
            _ if dtype == DType::F8E8M0 => self.map_bytes(minifloat::decode_power),
            (_, bits @ 1..8) if dtype.class() == TypeClass::Signed => {
                self.map_bytes(|code| (code << (8 - bits)).cast_signed() >> (8 - bits))
            }
            _ if matches!(dtype, DType::U2 | DType::U4 | DType::Bool) => self.map_bytes(|code| code),
            _ => Ok(self.clone()),
        }
    }

    fn map_bytes<T: Number>(&self, decode: impl Fn(u8) -> T) -> Result<Tensor> {
        let mut decoded = Tensor::zeros(T::DTYPE, self.shape())?;
        map(self.bytes(), decoded.as_mut_slice()?, decode);
        Ok(decoded)
    }
}

fn convert<S: Number>(source: &[S], dtype: DType, rounding: Rounding, target: &mut [u8]) -> Result<()> {
    match (dtype, Minifloat::of(dtype)) {
        (_, Some(format)) => map(source, target, |x| format.encode(x.to_f64(), rounding.saturate)),
        (DType::F8E8M0, _) => map(source, target, |x| minifloat::encode_power(x.to_f64(), rounding)),
        (DType::Bool, _) => map(source, target, |x| u8::from(x != S::default())),
        (DType::I2 | DType::I4 | DType::U2 | DType::U4, _) => {
            let count = 1 << dtype.bits();
            let lowest = if dtype.class() == TypeClass::Signed { -count / 2 } else { 0 };
            // Integers wrap. What a float out of range gives is left open: the standard's tests have 0.
            let fits = |x: S| (lowest as f64..=(lowest + count - 1) as f64).contains(&x.to_f64().trunc());
            map(source, target, |x| {
                if !S::DTYPE.is_float() || fits(x) { (x.to_i64() & (count - 1)) as u8 } else { 0 }
            });
        }
        _ if rounding.wraps
            && S::DTYPE.is_float()
            && dtype.is_integer()
            && !matches!(dtype, DType::I32 | DType::I64) =>
        {
            let fits = |x: S| x.to_f64().abs() <= i32::MAX.into();
            with_number!(dtype, T => {
                map(source, elements::<T>(target)?, |x| if fits(x) { x.cast::<i32>().cast() } else { x.cast() })
            }, _ => return Err(undefined(S::DTYPE, dtype)));
        }
        _ => with_number!(dtype, T => map(source, elements::<T>(target)?, S::cast),
            _ => bail!(Input, "elements of type {dtype} cannot be written as bytes")),
    }
    Ok(())
}

fn map<S: Copy, T>(source: &[S], target: &mut [T], convert: impl Fn(S) -> T) {
    zip(target, source).for_each(|(to, &from)| *to = convert(from));
}

fn elements<T: Number>(bytes: &mut [u8]) -> Result<&mut [T]> {
    bytemuck::try_cast_slice_mut(bytes).map_err(|_| err!(Input, "the memory is not aligned for {}", T::DTYPE))
}

fn undefined(from: DType, to: DType) -> Error {
    err!(Invalid, "no conversion from {from} to {to} is defined")
}
