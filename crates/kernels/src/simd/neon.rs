use std::arch::aarch64::*;
use std::ops::{BitAnd, BitXor};

use super::{Integers, Lanes, Vector, intrinsics};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Neon(float32x4_t);

intrinsics! {
    impl Add for Neon: add = vaddq_f32;
    impl Sub for Neon: sub = vsubq_f32;
    impl Mul for Neon: mul = vmulq_f32;
    impl Div for Neon: div = vdivq_f32;
}

impl BitAnd for Neon {
    type Output = Self;
    intrinsics! { fn bitand(self, other: Self) -> Self { Self::from_bits(vandq_u32(self.bits(), other.bits())) } }
}

impl BitXor for Neon {
    type Output = Self;
    intrinsics! { fn bitxor(self, other: Self) -> Self { Self::from_bits(veorq_u32(self.bits(), other.bits())) } }
}

impl Neon {
    intrinsics! {
        fn from_bits(bits: uint32x4_t) -> Self { Self(vreinterpretq_f32_u32(bits)) }
        fn bits(self) -> uint32x4_t { vreinterpretq_u32_f32(self.0) }
        fn from_words(words: int32x4_t) -> Self { Self(vreinterpretq_f32_s32(words)) }
        fn from_halves(halves: int16x8_t) -> Self { Self(vreinterpretq_f32_s16(halves)) }
        fn words(self) -> int32x4_t { vreinterpretq_s32_f32(self.0) }
        fn halves(self) -> int16x8_t { vreinterpretq_s16_f32(self.0) }
    }
}

impl Lanes for Neon {
    type Element = f32;
    type Mask = uint32x4_t;

    const LANES: usize = 4;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn read_columns(from: *const f32, stride: usize) -> [Self; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let even = vzipq_f32(vld1q_f32(from), vld1q_f32(from.add(2 * stride)));
            let odd = vzipq_f32(vld1q_f32(from.add(stride)), vld1q_f32(from.add(3 * stride)));
            let (low, high) = (vzipq_f32(even.0, odd.0), vzipq_f32(even.1, odd.1));
            [Self(low.0), Self(low.1), Self(high.0), Self(high.1)]
        }
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(vfmaq_f32(term.0, self.0, factor.0)) }
        fn min(self, other: Self) -> Self { Self(vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f32(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn less(self, other: Self) -> uint32x4_t { vcltq_f32(self.0, other.0) }
        fn at_most(self, other: Self) -> uint32x4_t { vcleq_f32(self.0, other.0) }
        fn equals(self, other: Self) -> uint32x4_t { vceqq_f32(self.0, other.0) }
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self { Self(vbslq_f32(mask, yes.0, no.0)) }
        fn all(mask: uint32x4_t) -> bool { vminvq_u32(mask) != 0 }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn shift_into_exponent(self) -> Self { Self::from_bits(vshlq_n_u32::<23>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(vshrq_n_u32::<23>(self.bits())) }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct NeonDoubles(float64x2_t);

intrinsics! {
    impl Add for NeonDoubles: add = vaddq_f64;
    impl Sub for NeonDoubles: sub = vsubq_f64;
    impl Mul for NeonDoubles: mul = vmulq_f64;
    impl Div for NeonDoubles: div = vdivq_f64;
}

impl BitAnd for NeonDoubles {
    type Output = Self;
    intrinsics! { fn bitand(self, other: Self) -> Self { Self::from_bits(vandq_u64(self.bits(), other.bits())) } }
}

impl BitXor for NeonDoubles {
    type Output = Self;
    intrinsics! { fn bitxor(self, other: Self) -> Self { Self::from_bits(veorq_u64(self.bits(), other.bits())) } }
}

impl NeonDoubles {
    intrinsics! {
        fn from_bits(bits: uint64x2_t) -> Self { Self(vreinterpretq_f64_u64(bits)) }
        fn bits(self) -> uint64x2_t { vreinterpretq_u64_f64(self.0) }
    }
}

impl Lanes for NeonDoubles {
    type Element = f64;
    type Mask = uint64x2_t;

    const LANES: usize = 2;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        fn splat(value: f64) -> Self { Self(vdupq_n_f64(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(vfmaq_f64(term.0, self.0, factor.0)) }
        fn min(self, other: Self) -> Self { Self(vbslq_f64(vcltq_f64(self.0, other.0), self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(vbslq_f64(vcgtq_f64(self.0, other.0), self.0, other.0)) }
        fn abs(self) -> Self { Self(vabsq_f64(self.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f64(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f64(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f64(self.0)) }
        fn less(self, other: Self) -> uint64x2_t { vcltq_f64(self.0, other.0) }
        fn at_most(self, other: Self) -> uint64x2_t { vcleq_f64(self.0, other.0) }
        fn equals(self, other: Self) -> uint64x2_t { vceqq_f64(self.0, other.0) }
        fn select(mask: uint64x2_t, yes: Self, no: Self) -> Self { Self(vbslq_f64(mask, yes.0, no.0)) }
        fn all(mask: uint64x2_t) -> bool { vminvq_u32(vreinterpretq_u32_u64(mask)) != 0 }
        fn sum(self) -> f64 { vaddvq_f64(self.0) }
        fn shift_into_exponent(self) -> Self { Self::from_bits(vshlq_n_u64::<52>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(vshrq_n_u64::<52>(self.bits())) }
    }
}

impl Vector for Neon {
    type Doubles = NeonDoubles;

    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    unsafe fn outlined_with_bf16_dot(body: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "bf16")]
        fn bf16(body: impl FnOnce()) {
            body();
        }
        // SAFETY: the caller's promise.
        unsafe { bf16(body) }
    }

    intrinsics! {
        unsafe fn dot_bf16(self, a: Self, b: Self) -> Self { Self(bfdot(self.0, a.0, b.0)) }
    }

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from)))) }
    }

    intrinsics! {
        fn nonzero_lanes(self) -> u32 { vaddvq_u32(vbicq_u32(vld1q_u32([1, 2, 4, 8].as_ptr()), vceqzq_f32(self.0))) }
    }
}

/// Defines a dot product whose intrinsic is not stable.
macro_rules! dot_instruction {
    ($name:ident, $feature:literal, $instruction:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
            // SAFETY: the instruction touches only these registers.
            unsafe {
                std::arch::asm!(
                    $instruction,
                    inout(vreg) sums,
                    in(vreg) a,
                    in(vreg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}
dot_instruction!(sdot, "dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.16b");
dot_instruction!(bfdot, "bf16", "bfdot {:v}.4s, {:v}.8h, {:v}.8h");

impl Integers for Neon {
    #[inline(always)]
    unsafe fn outlined_with_dot(body: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "dotprod")]
        fn dotprod(body: impl FnOnce()) {
            body();
        }
        // SAFETY: the caller's promise.
        unsafe { dotprod(body) }
    }

    intrinsics! {
        unsafe fn read_i8(from: *const i8) -> Self { Self::from_halves(vmovl_s8(vld1_s8(from))) }
        unsafe fn read_u8(from: *const u8) -> Self { Self(vreinterpretq_f32_u16(vmovl_u8(vld1_u8(from)))) }
        unsafe fn read_bytes(from: *const u8) -> Self {
            let bytes = vcreate_u8(from.cast::<u32>().read_unaligned().into());
            Self(vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes)))))
        }
        unsafe fn dot_bytes(self, a: Self, b: Self) -> Self { Self(sdot(self.0, a.0, b.0)) }
    }

    intrinsics! {
        fn to_bytes(values: [Self; 4], offset: i16) -> Self {
            let mut halves = [vdupq_n_s16(offset); 2];
            super::unrolled!(at < 2 => {
                let low = vmovn_s32(vcvtnq_s32_f32(values[2 * at].0));
                halves[at] = vaddq_s16(halves[at], vmovn_high_s32(low, vcvtnq_s32_f32(values[2 * at + 1].0)));
            });
            Self(vreinterpretq_f32_u8(vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1])))
        }
        fn add_i16(self, other: Self) -> Self { Self::from_halves(vaddq_s16(self.halves(), other.halves())) }
        fn sub_i16(self, other: Self) -> Self { Self::from_halves(vsubq_s16(self.halves(), other.halves())) }
        fn times_i16(self, factor: i16) -> Self { Self::from_halves(vmulq_n_s16(self.halves(), factor)) }
        fn add_i32(self, other: Self) -> Self { Self::from_words(vaddq_s32(self.words(), other.words())) }
        fn sub_i32(self, other: Self) -> Self { Self::from_words(vsubq_s32(self.words(), other.words())) }
        fn times_i32(self, factor: i32) -> Self { Self::from_words(vmulq_n_s32(self.words(), factor)) }
        fn shift_right(self, count: u32) -> Self {
            Self::from_bits(vshlq_u32(self.bits(), vdupq_n_s32(-(count as i32))))
        }
        fn shift_right_signed(self, count: u32) -> Self {
            Self::from_words(vshlq_s32(self.words(), vdupq_n_s32(-(count as i32))))
        }
        fn i32_to_f32(self) -> Self { Self(vcvtq_f32_s32(self.words())) }
        fn dot_s16s16(self, a: Self, b: Self) -> Self {
            let low = vmull_s16(vget_low_s16(a.halves()), vget_low_s16(b.halves()));
            self.add_i32(Self::from_words(vpaddq_s32(low, vmull_high_s16(a.halves(), b.halves()))))
        }
    }
}
