//! Arithmetic on each element type, for kernels that are generic over the type.

use sardonyx_tensor::Number;

/// Integers wrap, and divide toward zero.
pub trait Arithmetic: Number {
    const ZERO: Self;
    const ONE: Self;
    /// The ends of the type's range, which for a float are infinite.
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// An integer divisor must not be zero.
    fn over(self, other: Self) -> Self;
    fn power(self, exponent: Self) -> Self;
    fn magnitude(self) -> Self;
    fn is_nan(self) -> bool;

    /// The maximum, which like the minimum is NaN if either number is.
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Arithmetic for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            #[inline] fn is_nan(self) -> bool { self.is_nan() }
            #[inline] fn magnitude(self) -> Self { self.abs() }
            #[inline] fn plus(self, other: Self) -> Self { self + other }
            #[inline] fn minus(self, other: Self) -> Self { self - other }
            #[inline] fn times(self, other: Self) -> Self { self * other }
            #[inline] fn over(self, other: Self) -> Self { self / other }
            #[inline] fn power(self, exponent: Self) -> Self { self.powf(exponent) }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Arithmetic for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            #[inline] fn is_nan(self) -> bool { false }
            #[inline] fn magnitude(self) -> Self { self.abs_diff(0) as Self }
            #[inline] fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline] fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline] fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline] fn over(self, other: Self) -> Self { self.wrapping_div(other) }
            fn power(self, exponent: Self) -> Self { Self::from_i64(integer_power(self.to_i64(), exponent.to_i64())) }
        }
    )*};
}

floats!(f32, f64);
integers!(i8, i16, i32, i64, u8, u16, u32, u64);

/// `base` to the power `exponent`, truncated toward zero. The result is exact unless it wraps.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        // With a negative exponent, the truncated result depends only on the exponent's parity.
        return (base as f64).powi(if exponent % 2 == 0 { -2 } else { -1 }) as i64;
    }
    (0..i64::BITS - exponent.leading_zeros()).rev().fold(1, |power: i64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_powers_are_exact() {
        let cases = [
            (3, 39, 4_052_555_153_018_976_267),
            (-2, 3, -8),
            (7, 0, 1),
            (2, -1, 0),
            (-1, -3, -1),
            (-1, i64::MIN, 1),
        ];
        for (base, exponent, expected) in cases {
            assert_eq!(integer_power(base, exponent), expected);
        }
    }
}
