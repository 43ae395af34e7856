//! The SIMD abstraction: one vector type for each instruction set, behind the [`Vector`] trait.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Vector`], entered through
//! [`with_vector!`]. Anything that it calls on vectors must be inlined into it, closures included:
//! code left outside is compiled without the instruction set, and makes a call for every instruction.
//!
//! Only that macro may name the vector types, and it takes an [`Isa`] as proof that the processor has their
//! instructions. That rule is what makes the types' methods safe.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
mod isa;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

use std::ops::{Add, BitAnd, BitXor, Div, Mul, Sub};

pub use isa::Isa;
pub(crate) use isa::Level;

/// The most lanes of any vector.
pub(crate) const MAX_LANES: usize = 16;

/// 2^112: an `f16` is this many times the `f32` that has its exponent and mantissa bits.
pub(crate) const F16_BIAS: f32 = (1u128 << 112) as f32;

/// A register of `f32` lanes. The integer methods read the same bits as `i32` or as pairs of `i16`.
pub(crate) trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
{
    const LANES: usize;
    /// The width of a GEMM tile in vectors: as many as fit in registers with six rows.
    const TILE_VECTORS: usize;

    /// Whether [`dot_u8s8`](Self::dot_u8s8) is worth using.
    const HAS_U8S8: bool = false;

    type Mask: Copy;

    /// Runs `body` in a non-inlined function that is compiled with this instruction set's target features.
    fn outlined<R>(body: impl FnOnce() -> R) -> R;

    /// Like `outlined`, with VNNI enabled too.
    ///
    /// # Safety
    /// The processor must [have VNNI](Isa::has_vnni).
    #[inline(always)]
    unsafe fn outlined_with_vnni(body: impl FnOnce()) {
        Self::outlined(body);
    }

    fn splat(value: f32) -> Self;

    /// # Safety
    /// `LANES` elements must be readable. They need not be aligned.
    unsafe fn read(from: *const f32) -> Self;

    /// # Safety
    /// `LANES` elements must be writable. They need not be aligned.
    unsafe fn write(self, to: *mut f32);

    /// Reads `count <= LANES` elements, and leaves zeros in the other lanes.
    ///
    /// # Safety
    /// `count` elements must be readable.
    #[inline(always)]
    unsafe fn read_first(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller's promise, and no vector has more lanes than the array.
        unsafe {
            from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            Self::read(lanes.as_ptr())
        }
    }

    /// # Safety
    /// `count <= LANES` elements must be writable.
    #[inline(always)]
    unsafe fn write_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(self.to_array().as_ptr(), count) }
    }

    /// Widens `2 * LANES` bytes to `i16`.
    ///
    /// # Safety
    /// That many bytes must be readable.
    unsafe fn read_i8(from: *const i8) -> Self;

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

    /// `self * factor + term`, fused (FMA) where the processor supports it.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `if self < other { self } else { other }`: a NaN in `other` survives, and one in `self` does not.
    fn min(self, other: Self) -> Self;
    /// `if self > other { self } else { other }`.
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// Rounds to the nearest integer, ties to even.
    fn round(self) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn at_most(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// The sum of the lanes.
    fn sum(self) -> f32;

    /// The horizontal maximum. No lane may be NaN.
    #[inline(always)]
    fn greatest(self) -> f32 {
        self.to_array()[..Self::LANES].iter().fold(f32::NEG_INFINITY, |a, &b| if b > a { b } else { a })
    }

    /// Shifts each lane left by 23 bits, which moves its low bits into the exponent field.
    fn shift_into_exponent(self) -> Self;
    /// Shifts each lane's bits right by less than 32, filling with zeros.
    fn shift_right(self, count: u32) -> Self;
    /// Adds to each `i32` the dot product of the `i16` pairs of `a` and `b` in that lane.
    fn dot_s16s16(self, a: Self, b: Self) -> Self;
    fn sub_i16(self, other: Self) -> Self;
    fn i32_to_f32(self) -> Self;

    /// Adds to each `i32` the dot product of four `u8` of `a` and four `i8` of `b`. The sum of each pair of products
    /// must fit an `i16`.
    #[inline(always)]
    fn dot_u8s8(self, a: Self, b: Self) -> Self {
        let (a, b) = (a.to_array(), b.to_array());
        self.map_lanes(|lane, sum| {
            let pairs = std::iter::zip(a[lane].to_ne_bytes(), b[lane].to_ne_bytes());
            let dot: i32 = pairs.map(|(a, b)| i32::from(a) * i32::from(b.cast_signed())).sum();
            f32::from_bits(sum.to_bits().wrapping_add_signed(dot))
        })
    }

    /// Like `dot_u8s8`, but as one VNNI instruction, which never saturates.
    ///
    /// # Safety
    /// Call this only inside [`outlined_with_vnni`](Self::outlined_with_vnni).
    #[inline(always)]
    unsafe fn dot_vnni(self, a: Self, b: Self) -> Self {
        self.dot_u8s8(a, b)
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self & Self::splat(f32::from_bits(u32::MAX >> 1))
    }

    #[inline(always)]
    fn neg(self) -> Self {
        self ^ Self::splat(-0.0)
    }

    /// Negates the lanes in which `sign` has its sign bit set.
    #[inline(always)]
    fn flip_sign(self, sign: Self) -> Self {
        self ^ (sign & Self::splat(-0.0))
    }

    /// Loads the first `LANES` elements, padding with zeros if the slice is shorter.
    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: no more is read than the slice has.
        unsafe {
            if from.len() >= Self::LANES {
                Self::read(from.as_ptr())
            } else {
                Self::read_first(from.as_ptr(), from.len())
            }
        }
    }

    /// Like [`load`](Self::load), with `filler` in place of the zeros.
    #[inline(always)]
    fn load_or(from: &[f32], filler: Self) -> Self {
        const INDEXES: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        Self::select(Self::load(&INDEXES).less(Self::splat(from.len() as f32)), Self::load(from), filler)
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: no more is written than the slice has.
        unsafe {
            if to.len() >= Self::LANES {
                self.write(to.as_mut_ptr())
            } else {
                self.write_first(to.as_mut_ptr(), to.len())
            }
        }
    }

    /// Applies a scalar function to each lane, given its index and value.
    #[inline(always)]
    fn map_lanes(self, function: impl Fn(usize, f32) -> f32) -> Self {
        let mut lanes = self.to_array();
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            *lane = function(index, *lane);
        }
        Self::load(&lanes)
    }

    /// Prefetches the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(address: *const f32) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
        let _ = address;
    }

    #[inline(always)]
    fn to_array(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: no vector has more lanes than the array.
        unsafe { self.write(lanes.as_mut_ptr()) };
        lanes
    }
}

/// Evaluates an expression, compiled for an [`Isa`], with `$V` as that instruction set's [`Vector`].
macro_rules! with_vector {
    ($isa:expr, $V:ident => $body:expr) => {
        match $isa.level() {
            $crate::simd::Level::Portable => with_vector!(@ portable::Portable, $V => $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::Neon => with_vector!(@ neon::Neon, $V => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2 => with_vector!(@ avx2::Avx2, $V => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512 => with_vector!(@ avx512::Avx512, $V => $body),
        }
    };
    (@ $module:ident::$type:ident, $V:ident => $body:expr) => {{
        #[allow(dead_code, reason = "a body may leave vectorising to the compiler")]
        type $V = $crate::simd::$module::$type;
        <$V as $crate::simd::Vector>::outlined(#[inline(always)] || $body)
    }};
}
pub(crate) use with_vector;

/// Unrolls a loop of at most 8 iterations. A loop that the compiler leaves rolled spills arrays of vectors to memory.
macro_rules! unrolled {
    ($index:ident < $count:tt => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7)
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
