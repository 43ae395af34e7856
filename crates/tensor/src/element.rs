use std::fmt::Debug;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use half::{bf16, f16};

use crate::DType;

/// A Rust type that a tensor's elements can be read and written as.
pub trait Element:
    NoUninit + CheckedBitPattern + Debug + Default + PartialOrd + Send + Sync + Sealed
{
    const DTYPE: DType;

    /// Views aligned bytes as elements. Returns `None` if any bit pattern is invalid for the type.
    #[doc(hidden)]
    fn from_bytes(bytes: &[u8]) -> Option<&[Self]> {
        bytemuck::checked::try_cast_slice(bytes).ok()
    }
}

/// An [`Element`] that is a number.
///
/// Conversions are those of `as`: integers wrap, floats round to nearest, and a float that becomes
/// an integer is truncated and saturates.
pub trait Number: Element + Pod {
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    /// Converts with a single rounding.
    fn cast<T: Number>(self) -> T;
}

pub trait Sealed {}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(bool => Bool, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);

macro_rules! primitives {
    ($from:ident: $($type:ty),*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "needed for the other types")]
        impl Number for $type {
            #[inline] fn to_f64(self) -> f64 { self as f64 }
            #[inline] fn to_i64(self) -> i64 { self as i64 }
            #[inline] fn from_f32(value: f32) -> Self { value as Self }
            #[inline] fn from_f64(value: f64) -> Self { value as Self }
            #[inline] fn from_i64(value: i64) -> Self { value as Self }
            #[inline] fn from_u64(value: u64) -> Self { value as Self }
            #[inline] fn cast<T: Number>(self) -> T { T::$from(self.into()) }
        }
    )*};
}

primitives!(from_f32: f32);
primitives!(from_f64: f64);
primitives!(from_i64: i8, i16, i32, i64);
primitives!(from_u64: u8, u16, u32, u64);

macro_rules! halves {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline] fn to_f64(self) -> f64 { self.to_f32().into() }
            #[inline] fn to_i64(self) -> i64 { self.to_f32() as i64 }
            #[inline] fn from_f32(value: f32) -> Self { <$type>::from_f32(value) }
            #[inline] fn from_f64(value: f64) -> Self { <$type>::from_f32(round_to_odd(value)) }
            #[inline] fn from_i64(value: i64) -> Self { Number::from_f64(value as f64) }
            #[inline] fn from_u64(value: u64) -> Self { Number::from_f64(value as f64) }
            #[inline] fn cast<T: Number>(self) -> T { T::from_f32(self.to_f32()) }
        }
    )*};
}

halves!(f16, bf16);

/// Narrows with round-to-odd, which avoids double rounding when the result is narrowed again.
#[doc(hidden)]
#[inline]
pub fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let toward_zero = nearest.to_bits().wrapping_sub((f64::from(nearest).abs() > value.abs()).into());
    if !nearest.is_finite() | (f64::from(nearest) == value) {
        nearest
    } else {
        f32::from_bits(toward_zero | 1)
    }
}

/// Type dispatch: evaluates `$body` with `$T` as the [`Number`] type of a [`DType`], or else the `_` arm.
#[macro_export]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        $crate::with_type!($dtype, $T in [
            f32, f64, $crate::f16, $crate::bf16, i8, i16, i32, i64, u8, u16, u32, u64
        ] => $body, _ => $other)
    };
}

/// Type dispatch: evaluates `$body` with `$T` as the listed type that matches a [`DType`], or else the `_` arm.
/// Without that arm, any other type returns an error.
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, $T:ident in [$($type:ty),+] => $body:expr) => {
        $crate::with_type!($dtype, $T in [$($type),+] => $body,
            _ => $crate::bail!(Unsupported, "it does not take {}", $dtype))
    };
    ($dtype:expr, $T:ident in [$($type:ty),+] => $body:expr, _ => $other:expr) => {
        match $dtype {
            $(<$type as $crate::Element>::DTYPE => {
                type $T = $type;
                $body
            })+
            _ => $other,
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_round_to_halves_once() {
        let just_past_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(just_past_a_tie.cast::<f16>().to_bits(), f16::ONE.to_bits() + 1);
        assert_eq!((1.0 + 2f64.powi(-11)).cast::<f16>(), f16::ONE);
    }
}
