//! The SIMD abstraction: vector types for each instruction set, behind the traits [`Lanes`] and [`Vector`].
//!
//! A kernel is an `#[inline(always)]` function generic over one of them, entered through
//! [`with_vector!`]. Anything that it calls on vectors must be inlined into it, closures included:
//! code left outside is compiled without the instruction set, and makes a call for every instruction.
//!
//! Only that macro may name the vector types, and it takes an [`Isa`] as proof that the processor has their
//! instructions. That rule is what makes the types' methods safe.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
mod integers;
mod isa;
mod lanes;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

pub use integers::{Integers, ONES};
pub use isa::Isa;
pub(crate) use isa::Level;
pub use lanes::{Float, Lanes, Pair};

/// The most lanes of any vector.
pub(crate) const MAX_LANES: usize = 16;

/// 2^112: an `f16` is this many times the `f32` that has its exponent and mantissa bits.
pub(crate) const F16_BIAS: f32 = (1u128 << 112) as f32;

/// A register of `f32` lanes, which stands for its instruction set.
pub trait Vector: Integers {
    /// The same register, as `f64` lanes.
    type Doubles: Lanes<Element = f64>;

    /// The width of a GEMM tile in vectors: as many as fit in registers with six rows.
    const TILE_VECTORS: usize;

    /// Whether any processor with this instruction set has [`dot_bf16`](Self::dot_bf16).
    const HAS_BF16_DOT: bool = true;

    #[inline(always)]
    fn as_doubles(self) -> Self::Doubles {
        // SAFETY: the two types are one register, and all bits are valid in both.
        unsafe { std::mem::transmute_copy(&self) }
    }

    #[inline(always)]
    fn from_doubles(doubles: Self::Doubles) -> Self {
        // SAFETY: as in `as_doubles`.
        unsafe { std::mem::transmute_copy(&doubles) }
    }

    /// Loads `LANES` bfloat16 values, by putting each in the upper half of a lane.
    ///
    /// # Safety
    /// `LANES` values must be readable, here and in `read_f16`.
    unsafe fn read_bf16(from: *const u16) -> Self;

    /// Loads `LANES` float16 values, which must be finite.
    #[inline(always)]
    unsafe fn read_f16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        let bits = unsafe { Self::read_bf16(from) };
        (bits.abs().shift_right(3) * Self::splat(F16_BIAS)).flip_sign(bits)
    }

    /// Like `outlined`, with the instruction for [`dot_bf16`](Self::dot_bf16) enabled too.
    ///
    /// # Safety
    /// The processor must [have it](Isa::has_bf16_dot).
    #[inline(always)]
    unsafe fn outlined_with_bf16_dot(body: impl FnOnce()) {
        Self::outlined(body);
    }

    /// Adds to each lane the dot product of the bfloat16 pairs of `a` and `b` in that lane.
    ///
    /// # Safety
    /// Call this only inside [`outlined_with_bf16_dot`](Self::outlined_with_bf16_dot).
    #[inline(always)]
    unsafe fn dot_bf16(self, a: Self, b: Self) -> Self {
        let upper = Self::splat_bits(0xffff_0000);
        self.add_product(a.times_i32(1 << 16), b.times_i32(1 << 16)).add_product(a & upper, b & upper)
    }

    /// A bit for each lane that is not zero, from the lowest bit on.
    #[inline(always)]
    fn nonzero_lanes(self) -> u32 {
        self.to_array()[..Self::LANES].iter().rev().fold(0, |bits, &lane| bits << 1 | u32::from(lane != 0.0))
    }
}

/// Asks for these elements to be brought into the cache.
#[inline]
pub fn prefetch<T>(elements: &[T]) {
    for at in (0..size_of_val(elements)).step_by(MAX_LANES * size_of::<f32>()) {
        portable::Portable::prefetch(elements.as_ptr().wrapping_byte_add(at).cast());
    }
}

/// Makes a closure `FnOnce` and nothing more. Any other would be called through a shim, which may not be inlined.
#[inline(always)]
pub(crate) fn once<F: FnOnce()>(body: F) -> F {
    body
}

/// Evaluates an expression, compiled for an [`Isa`], with `$V` as that instruction set's [`Vector`].
macro_rules! with_vector {
    ($isa:expr, $V:ident => $body:expr) => {
        match $isa.level() {
            $crate::simd::Level::Portable => $crate::simd::with_vector!(@ portable::Portable, $V => $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::Neon => $crate::simd::with_vector!(@ neon::Neon, $V => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2 => $crate::simd::with_vector!(@ avx2::Avx2, $V => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512 => $crate::simd::with_vector!(@ avx512::Avx512, $V => $body),
        }
    };
    (@ $module:ident::$type:ident, $V:ident => $body:expr) => {{
        #[allow(dead_code, reason = "a body may leave vectorising to the compiler")]
        type $V = $crate::simd::$module::$type;
        #[allow(unused_imports, reason = "a body may call no method")]
        use $crate::simd::{Integers as _, Lanes as _, Vector as _};
        <$V as $crate::simd::Lanes>::outlined(#[inline(always)] || $body)
    }};
}
pub(crate) use with_vector;

macro_rules! inlined {
    ($($method:item)*) => { $(#[inline(always)] $method)* };
}
use inlined;

/// Unrolls a loop of at most 8 iterations. A loop that the compiler leaves rolled spills arrays of vectors to memory.
/// The body is copied for each index that may occur, so deeply nested loops list theirs after a semicolon.
macro_rules! unrolled {
    ($index:ident < $count:tt => $body:expr) => {
        $crate::simd::unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7)
    };
    ($index:ident < $count:tt => $body:expr; $($each:literal)*) => {{$(
        if const { $each < $count } {
            let $index: usize = const { $each % $count };
            $body;
        }
    )*}};
}
pub(crate) use unrolled;

/// Defines methods whose bodies are intrinsics that need nothing but the instruction set.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(impl $Trait:ident for $Type:ident: $method:ident = $intrinsic:ident;)*) => {$(
        impl std::ops::$Trait for $Type {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
        }
    )*};
    ($(unsafe fn $name:ident($($parameters:tt)*) -> $Output:ty $body:block)+) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) -> $Output {
            // SAFETY: the caller's promise, and the type is used only where its instruction set is present.
            unsafe { $body }
        }
    )+};
    ($(fn $name:ident($($parameters:tt)*) -> $Output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $Output {
            // SAFETY: the type is used only where its instruction set is present.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;
