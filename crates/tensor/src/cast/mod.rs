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

/// How a cast rounds, and how it handles values that the target type cannot hold.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding {
    /// Whether overflow in an 8-bit float gives the largest finite value, instead of infinity or NaN.
    pub saturate: bool,
    pub to_power: PowerRounding,
    /// Whether a float that fits an `i32` is cast to an integer through `i32`, and so wraps instead of saturating.
    pub wraps: bool,
}

/// Which power of two a number becomes in `float8_e8m0fnu`, which has no other values.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerRounding {
    Up,
    Down,
    /// Ties round up.
    Nearest,
}

impl Default for Rounding {
    fn default() -> Self {
        Self { saturate: true, to_power: PowerRounding::Up, wraps: false }
    }
}

impl Tensor {
    /// Casts the elements to `dtype`. A cast to the same type copies nothing, and complex numbers cannot be cast.
    /// Integers wrap. A float that becomes an integer is truncated, and saturates.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        let mut target = Tensor::zeros(dtype, self.shape())?;
        self.cast_into(&mut target)?;
        Ok(target)
    }

    /// Casts the elements into `target`, which must have the same number of elements.
    #[doc(hidden)]
    pub fn cast_into(&self, target: &mut Tensor) -> Result<()> {
        match target.dtype() {
            DType::String => text::write(&self.widened()?, target.as_mut_strings()?),
            dtype => self.cast_to_bytes(dtype, Rounding::default(), target.bytes_mut()?),
        }
    }

    /// Casts the elements to `dtype`, and writes them to `target`, which must be aligned for that type.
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

    /// Widens float8 and sub-byte elements to a native Rust type. Other tensors are returned unchanged.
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
            // Integers wrap. The standard leaves out-of-range floats undefined, and its tests expect 0.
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
