use std::arch::aarch64::*;
use std::ops::{BitAnd, BitXor};

use super::{Vector, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

intrinsics! {
    impl Add for Neon: add = vaddq_f32;
    impl Sub for Neon: sub = vsubq_f32;
    impl Mul for Neon: mul = vmulq_f32;
    impl Div for Neon: div = vdivq_f32;
}

impl BitAnd for Neon {
    type Output = Self;
    intrinsics! { fn bitand(self, other: Self) -> Self { Self::from_bits(vandq_s32(self.bits(), other.bits())) } }
}

impl BitXor for Neon {
    type Output = Self;
    intrinsics! { fn bitxor(self, other: Self) -> Self { Self::from_bits(veorq_s32(self.bits(), other.bits())) } }
}

impl Neon {
    intrinsics! {
        fn from_bits(bits: int32x4_t) -> Self { Self(vreinterpretq_f32_s32(bits)) }
        fn bits(self) -> int32x4_t { vreinterpretq_s32_f32(self.0) }
        fn halves(self) -> int16x8_t { vreinterpretq_s16_f32(self.0) }
    }
}

impl Vector for Neon {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    type Mask = uint32x4_t;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(from.cast::<float32x4_t>().read_unaligned()) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<float32x4_t>().write_unaligned(self.0) }
    }

    #[inline(always)]
    unsafe fn read_i8(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(vreinterpretq_f32_s16(vmovl_s8(vld1_s8(from)))) }
    }

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from)))) }
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(vfmaq_f32(term.0, self.0, factor.0)) }
        fn min(self, other: Self) -> Self { Self(vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f32(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn less(self, other: Self) -> uint32x4_t { vcltq_f32(self.0, other.0) }
        fn at_most(self, other: Self) -> uint32x4_t { vcleq_f32(self.0, other.0) }
        fn equals(self, other: Self) -> uint32x4_t { vceqq_f32(self.0, other.0) }
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self { Self(vbslq_f32(mask, yes.0, no.0)) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn shift_into_exponent(self) -> Self { Self::from_bits(vshlq_n_s32::<23>(self.bits())) }
        fn shift_right(self, count: u32) -> Self {
            Self(vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(self.0), vdupq_n_s32(-(count as i32)))))
        }
        fn dot_s16s16(self, a: Self, b: Self) -> Self {
            let low = vmull_s16(vget_low_s16(a.halves()), vget_low_s16(b.halves()));
            Self::from_bits(vaddq_s32(self.bits(), vpaddq_s32(low, vmull_high_s16(a.halves(), b.halves()))))
        }
        fn sub_i16(self, other: Self) -> Self { Self(vreinterpretq_f32_s16(vsubq_s16(self.halves(), other.halves()))) }
        fn i32_to_f32(self) -> Self { Self(vcvtq_f32_s32(self.bits())) }
    }
}
