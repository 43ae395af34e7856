//! The portable SIMD fallback: plain arrays, which the compiler vectorises as far as the target's baseline allows.

use std::array::from_fn;
use std::ops::{Add, BitAnd, BitXor, Div, Mul, Sub};

use bytemuck::cast;

use super::{Integers, Lanes, Vector, inlined};
use crate::quantize::ROUNDER;

macro_rules! portable {
    ($Type:ident([$float:ident; $lanes:literal])) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $Type([$float; $lanes]);

        impl $Type {
            #[inline(always)]
            fn zip<T>(self, other: Self, combine: impl Fn($float, $float) -> T) -> [T; $lanes] {
                from_fn(|lane| combine(self.0[lane], other.0[lane]))
            }
        }

        portable!($Type: Add::add = $float::add, Sub::sub = $float::sub, Mul::mul = $float::mul, Div::div = $float::div);
        portable!($Type: BitAnd::bitand = |a, b| $float::from_bits(a.to_bits() & b.to_bits()));
        portable!($Type: BitXor::bitxor = |a, b| $float::from_bits(a.to_bits() ^ b.to_bits()));

        impl Lanes for $Type {
            type Element = $float;
            type Mask = [bool; $lanes];

            const LANES: usize = $lanes;
            const HAS_FMA: bool = false;

            #[inline(never)]
            fn outlined<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            inlined! {
                fn splat(value: $float) -> Self { Self([value; $lanes]) }
                fn mul_add(self, factor: Self, term: Self) -> Self { self * factor + term }
                fn min(self, other: Self) -> Self { Self(self.zip(other, |a, b| if a < b { a } else { b })) }
                fn max(self, other: Self) -> Self { Self(self.zip(other, |a, b| if a > b { a } else { b })) }
                fn sqrt(self) -> Self { Self(self.0.map($float::sqrt)) }
                fn floor(self) -> Self { Self(self.0.map($float::floor)) }
                fn round(self) -> Self { Self(self.0.map($float::round_ties_even)) }
                fn less(self, other: Self) -> Self::Mask { self.zip(other, |a, b| a < b) }
                fn at_most(self, other: Self) -> Self::Mask { self.zip(other, |a, b| a <= b) }
                fn equals(self, other: Self) -> Self::Mask { self.zip(other, |a, b| a == b) }
                fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                    Self(from_fn(|lane| if mask[lane] { yes.0[lane] } else { no.0[lane] }))
                }
                fn all(mask: Self::Mask) -> bool { mask == [true; $lanes] }
                fn sum(self) -> $float { (0..$lanes / 2).map(|lane| self.0[lane] + self.0[lane + $lanes / 2]).sum() }
                fn shift_into_exponent(self) -> Self {
                    Self(self.0.map(|lane| $float::from_bits(lane.to_bits() << ($float::MANTISSA_DIGITS - 1))))
                }
                fn shift_from_exponent(self) -> Self {
                    Self(self.0.map(|lane| $float::from_bits(lane.to_bits() >> ($float::MANTISSA_DIGITS - 1))))
                }
            }
        }
    };
    ($Type:ident: $($Trait:ident::$method:ident = $lanewise:expr),*) => {$(
        impl $Trait for $Type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.zip(other, $lanewise))
            }
        }
    )*};
}

portable!(Portable([f32; 4]));
portable!(PortableDoubles([f64; 2]));

impl Portable {
    #[inline(always)]
    fn halves(self) -> [i16; 8] {
        cast(self.0)
    }

    #[inline(always)]
    fn words(self) -> [i32; 4] {
        cast(self.0)
    }

    #[inline(always)]
    fn from_halves(half: impl Fn(usize) -> i16) -> Self {
        Self(cast::<[i16; 8], _>(from_fn(half)))
    }

    #[inline(always)]
    fn from_words(word: impl Fn(usize) -> i32) -> Self {
        Self(cast::<[i32; 4], _>(from_fn(word)))
    }
}

impl Vector for Portable {
    type Doubles = PortableDoubles;

    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[u16; 4]>().read() }.map(|bits| f32::from_bits(u32::from(bits) << 16)))
    }
}

impl Integers for Portable {
    inlined! {
        unsafe fn read_i8(from: *const i8) -> Self {
            // SAFETY: the caller's promise.
            Self(cast(unsafe { from.cast::<[i8; 8]>().read() }.map(i16::from)))
        }
        unsafe fn read_u8(from: *const u8) -> Self {
            // SAFETY: the caller's promise.
            Self(cast(unsafe { from.cast::<[u8; 8]>().read() }.map(i16::from)))
        }
        unsafe fn read_bytes(from: *const u8) -> Self {
            // SAFETY: the caller's promise.
            Self(unsafe { from.cast::<[u8; 4]>().read() }.map(f32::from))
        }
        fn to_bytes(values: [Self; 4], offset: i16) -> Self {
            let code = |at: usize| ((values[at / 4].0[at % 4] + ROUNDER).to_bits() as u8).wrapping_add(offset as u8);
            Self(cast::<[u8; 16], _>(from_fn(code)))
        }
        fn add_i16(self, other: Self) -> Self { Self::from_halves(|at| self.halves()[at].wrapping_add(other.halves()[at])) }
        fn sub_i16(self, other: Self) -> Self { Self::from_halves(|at| self.halves()[at].wrapping_sub(other.halves()[at])) }
        fn times_i16(self, factor: i16) -> Self { Self::from_halves(|at| self.halves()[at].wrapping_mul(factor)) }
        fn add_i32(self, other: Self) -> Self { Self::from_words(|at| self.words()[at].wrapping_add(other.words()[at])) }
        fn sub_i32(self, other: Self) -> Self { Self::from_words(|at| self.words()[at].wrapping_sub(other.words()[at])) }
        fn times_i32(self, factor: i32) -> Self { Self::from_words(|at| self.words()[at].wrapping_mul(factor)) }
        fn shift_right(self, count: u32) -> Self { Self(self.0.map(|lane| f32::from_bits(lane.to_bits() >> count))) }
        fn shift_right_signed(self, count: u32) -> Self { Self::from_words(|at| self.words()[at] >> count) }
        fn i32_to_f32(self) -> Self { Self(self.words().map(|word| word as f32)) }
        fn dot_s16s16(self, a: Self, b: Self) -> Self {
            let product = |half: usize| i32::from(a.halves()[half]) * i32::from(b.halves()[half]);
            self.add_i32(Self::from_words(|at| product(2 * at).wrapping_add(product(2 * at + 1))))
        }
    }
}
