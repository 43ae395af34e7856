//! The portable SIMD fallback: plain arrays, which the compiler vectorises as far as the target's baseline allows.

use std::array::from_fn;
use std::ops::{Add, BitAnd, BitXor, Div, Mul, Sub};

use bytemuck::cast;

use super::Vector;

#[derive(Clone, Copy)]
pub(crate) struct Portable([f32; 4]);

impl Portable {
    #[inline(always)]
    fn zip<T>(self, other: Self, combine: impl Fn(f32, f32) -> T) -> [T; 4] {
        from_fn(|lane| combine(self.0[lane], other.0[lane]))
    }

    #[inline(always)]
    fn halves(self) -> [i16; 8] {
        cast(self.0)
    }
}

macro_rules! operators {
    ($($Trait:ident::$method:ident = $lanewise:expr;)*) => {$(
        impl $Trait for Portable {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.zip(other, $lanewise))
            }
        }
    )*};
}

operators! {
    Add::add = f32::add;
    Sub::sub = f32::sub;
    Mul::mul = f32::mul;
    Div::div = f32::div;
    BitAnd::bitand = |a, b| f32::from_bits(a.to_bits() & b.to_bits());
    BitXor::bitxor = |a, b| f32::from_bits(a.to_bits() ^ b.to_bits());
}

macro_rules! inlined {
    ($($method:item)*) => { $(#[inline(always)] $method)* };
}

impl Vector for Portable {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 2;

    type Mask = [bool; 4];

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[f32; 4]>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[f32; 4]>().write_unaligned(self.0) }
    }

    #[inline(always)]
    unsafe fn read_i8(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        Self(cast(unsafe { from.cast::<[i8; 8]>().read() }.map(i16::from)))
    }

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[u16; 4]>().read() }.map(|bits| f32::from_bits(u32::from(bits) << 16)))
    }

    inlined! {
        fn splat(value: f32) -> Self { Self([value; 4]) }
        fn mul_add(self, factor: Self, term: Self) -> Self { self * factor + term }
        fn min(self, other: Self) -> Self { Self(self.zip(other, |a, b| if a < b { a } else { b })) }
        fn max(self, other: Self) -> Self { Self(self.zip(other, |a, b| if a > b { a } else { b })) }
        fn sqrt(self) -> Self { Self(self.0.map(f32::sqrt)) }
        fn floor(self) -> Self { Self(self.0.map(f32::floor)) }
        fn round(self) -> Self { Self(self.0.map(f32::round_ties_even)) }
        fn less(self, other: Self) -> [bool; 4] { self.zip(other, |a, b| a < b) }
        fn at_most(self, other: Self) -> [bool; 4] { self.zip(other, |a, b| a <= b) }
        fn equals(self, other: Self) -> [bool; 4] { self.zip(other, |a, b| a == b) }
        fn select(mask: [bool; 4], yes: Self, no: Self) -> Self {
            Self(from_fn(|lane| if mask[lane] { yes.0[lane] } else { no.0[lane] }))
        }
        fn sum(self) -> f32 { (self.0[0] + self.0[2]) + (self.0[1] + self.0[3]) }
        fn shift_into_exponent(self) -> Self { Self(self.0.map(|lane| f32::from_bits(lane.to_bits() << 23))) }
        fn shift_right(self, count: u32) -> Self {
            Self(self.0.map(|lane| f32::from_bits(lane.to_bits() >> count)))
        }
        fn dot_s16s16(self, a: Self, b: Self) -> Self {
            let (sums, a, b): ([i32; 4], _, _) = (cast(self.0), a.halves(), b.halves());
            let product = |half: usize| i32::from(a[half]) * i32::from(b[half]);
            let add = |lane: usize| sums[lane].wrapping_add(product(2 * lane).wrapping_add(product(2 * lane + 1)));
            Self(cast::<[i32; 4], _>(from_fn(add)))
        }
        fn sub_i16(self, other: Self) -> Self {
            Self(cast::<[i16; 8], _>(from_fn(|half| self.halves()[half].wrapping_sub(other.halves()[half]))))
        }
        fn i32_to_f32(self) -> Self { Self(self.0.map(|lane| lane.to_bits().cast_signed() as f32)) }
    }
}
