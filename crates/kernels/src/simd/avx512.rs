use std::arch::x86_64::*;

use super::avx2::{Avx2, Avx2Doubles};
use super::{Integers, Lanes, Vector, intrinsics, unrolled};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512(__m512);

intrinsics! {
    impl Add for Avx512: add = _mm512_add_ps;
    impl Sub for Avx512: sub = _mm512_sub_ps;
    impl Mul for Avx512: mul = _mm512_mul_ps;
    impl Div for Avx512: div = _mm512_div_ps;
    impl BitAnd for Avx512: bitand = _mm512_and_ps;
    impl BitXor for Avx512: bitxor = _mm512_xor_ps;
}

impl Avx512 {
    intrinsics! {
        fn from_bits(bits: __m512i) -> Self { Self(_mm512_castsi512_ps(bits)) }
        fn bits(self) -> __m512i { _mm512_castps_si512(self.0) }
    }
}

impl Lanes for Avx512 {
    type Element = f32;
    type Mask = __mmask16;

    const LANES: usize = 16;

    #[inline(always)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is used only where its instruction set is present.
        unsafe { avx512(body) }
    }

    #[inline(always)]
    unsafe fn read_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { Self(_mm512_maskz_loadu_ps(((1u32 << count) - 1) as __mmask16, from)) }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { _mm512_mask_storeu_ps(to, ((1u32 << count) - 1) as __mmask16, self.0) }
    }

    #[inline(always)]
    unsafe fn read_columns(from: *const f32, stride: usize) -> [Self; 4] {
        let mut columns = [Self::zero(); 4];
        // SAFETY: the caller's promise, and AVX-512 includes AVX2.
        unsafe {
            let (low, high) =
                (Avx2::read_columns(from, stride), Avx2::read_columns(from.add(8 * stride), stride));
            unrolled!(at < 4 => columns[at] = Self(_mm512_insertf32x8::<1>(_mm512_castps256_ps512(low[at].0), high[at].0)));
        }
        columns
    }

    #[inline(always)]
    fn all(mask: __mmask16) -> bool {
        mask == __mmask16::MAX
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, term.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm512_andnot_ps(_mm512_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_FLOOR }>(self.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_NINT }>(self.0)) }
        fn less(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_ps(mask, no.0, yes.0)) }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn greatest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn shift_into_exponent(self) -> Self { Self::from_bits(_mm512_slli_epi32::<23>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(_mm512_srli_epi32::<23>(self.bits())) }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512Doubles(__m512d);

intrinsics! {
    impl Add for Avx512Doubles: add = _mm512_add_pd;
    impl Sub for Avx512Doubles: sub = _mm512_sub_pd;
    impl Mul for Avx512Doubles: mul = _mm512_mul_pd;
    impl Div for Avx512Doubles: div = _mm512_div_pd;
    impl BitAnd for Avx512Doubles: bitand = _mm512_and_pd;
    impl BitXor for Avx512Doubles: bitxor = _mm512_xor_pd;
}

impl Avx512Doubles {
    intrinsics! {
        fn from_bits(bits: __m512i) -> Self { Self(_mm512_castsi512_pd(bits)) }
        fn bits(self) -> __m512i { _mm512_castpd_si512(self.0) }
    }
}

impl Lanes for Avx512Doubles {
    type Element = f64;
    type Mask = __mmask8;

    const LANES: usize = 8;

    #[inline(always)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        Avx512::outlined(body)
    }

    #[inline(always)]
    unsafe fn read_first(from: *const f64, count: usize) -> Self {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { Self(_mm512_maskz_loadu_pd(((1u32 << count) - 1) as __mmask8, from)) }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut f64, count: usize) {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { _mm512_mask_storeu_pd(to, ((1u32 << count) - 1) as __mmask8, self.0) }
    }

    #[inline(always)]
    unsafe fn read_columns(from: *const f64, stride: usize) -> [Self; 4] {
        let mut columns = [Self::zero(); 4];
        // SAFETY: the caller's promise, and AVX-512 includes AVX2.
        unsafe {
            let (low, high) = (
                Avx2Doubles::read_columns(from, stride),
                Avx2Doubles::read_columns(from.add(4 * stride), stride),
            );
            unrolled!(at < 4 => columns[at] = Self(_mm512_insertf64x4::<1>(_mm512_castpd256_pd512(low[at].0), high[at].0)));
        }
        columns
    }

    #[inline(always)]
    fn all(mask: __mmask8) -> bool {
        mask == __mmask8::MAX
    }

    intrinsics! {
        fn splat(value: f64) -> Self { Self(_mm512_set1_pd(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm512_fmadd_pd(self.0, factor.0, term.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_pd(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_pd(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm512_andnot_pd(_mm512_set1_pd(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_pd(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_pd::<{ _MM_FROUND_FLOOR }>(self.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_pd::<{ _MM_FROUND_NINT }>(self.0)) }
        fn less(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LE_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __mmask8, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_pd(mask, no.0, yes.0)) }
        fn sum(self) -> f64 { _mm512_reduce_add_pd(self.0) }
        fn greatest(self) -> f64 { _mm512_reduce_max_pd(self.0) }
        fn shift_into_exponent(self) -> Self { Self::from_bits(_mm512_slli_epi64::<52>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(_mm512_srli_epi64::<52>(self.bits())) }
    }
}

impl Vector for Avx512 {
    type Doubles = Avx512Doubles;

    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    unsafe fn outlined_with_bf16_dot(body: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
        fn bf16(body: impl FnOnce()) {
            body();
        }
        // SAFETY: the caller's promise.
        unsafe { bf16(body) }
    }

    intrinsics! {
        unsafe fn dot_bf16(self, a: Self, b: Self) -> Self {
            let [a, b] = std::mem::transmute::<[__m512; 2], [__m512bh; 2]>([a.0, b.0]);
            Self(_mm512_dpbf16_ps(self.0, a, b))
        }
    }

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Self::from_bits(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))))
        }
    }

    #[inline(always)]
    unsafe fn read_f16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
    }

    intrinsics! {
        fn nonzero_lanes(self) -> u32 { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()).into() }
    }
}

impl Integers for Avx512 {
    const HAS_PAIR_PRODUCTS: bool = true;

    #[inline(always)]
    unsafe fn outlined_with_dot(body: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn vnni(body: impl FnOnce()) {
            body();
        }
        // SAFETY: the caller's promise.
        unsafe { vnni(body) }
    }

    intrinsics! {
        unsafe fn read_i8(from: *const i8) -> Self { Self::from_bits(_mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast()))) }
        unsafe fn read_u8(from: *const u8) -> Self { Self::from_bits(_mm512_cvtepu8_epi16(_mm256_loadu_si256(from.cast()))) }
        unsafe fn read_bytes(from: *const u8) -> Self {
            Self(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()))))
        }
        unsafe fn dot_bytes(self, a: Self, b: Self) -> Self {
            Self::from_bits(_mm512_dpbusd_epi32(self.bits(), a.bits(), b.bits()))
        }
    }

    intrinsics! {
        fn to_bytes(values: [Self; 4], offset: i16) -> Self {
            let mut halves = [_mm512_set1_epi16(offset); 2];
            super::unrolled!(at < 2 => {
                let packed = _mm512_packs_epi32(_mm512_cvtps_epi32(values[2 * at].0), _mm512_cvtps_epi32(values[2 * at + 1].0));
                halves[at] = _mm512_add_epi16(halves[at], packed);
            });
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            Self::from_bits(_mm512_permutexvar_epi32(order, _mm512_packus_epi16(halves[0], halves[1])))
        }
        fn add_i16(self, other: Self) -> Self { Self::from_bits(_mm512_add_epi16(self.bits(), other.bits())) }
        fn sub_i16(self, other: Self) -> Self { Self::from_bits(_mm512_sub_epi16(self.bits(), other.bits())) }
        fn times_i16(self, factor: i16) -> Self { Self::from_bits(_mm512_mullo_epi16(self.bits(), _mm512_set1_epi16(factor))) }
        fn add_i32(self, other: Self) -> Self { Self::from_bits(_mm512_add_epi32(self.bits(), other.bits())) }
        fn sub_i32(self, other: Self) -> Self { Self::from_bits(_mm512_sub_epi32(self.bits(), other.bits())) }
        fn times_i32(self, factor: i32) -> Self { Self::from_bits(_mm512_mullo_epi32(self.bits(), _mm512_set1_epi32(factor))) }
        fn shift_right(self, count: u32) -> Self {
            Self::from_bits(_mm512_srlv_epi32(self.bits(), _mm512_set1_epi32(count as i32)))
        }
        fn shift_right_signed(self, count: u32) -> Self {
            Self::from_bits(_mm512_srav_epi32(self.bits(), _mm512_set1_epi32(count as i32)))
        }
        fn i32_to_f32(self) -> Self { Self(_mm512_cvtepi32_ps(self.bits())) }
        fn pair_products(a: Self, b: Self) -> Self { Self::from_bits(_mm512_maddubs_epi16(a.bits(), b.bits())) }
        fn dot_s16s16(self, a: Self, b: Self) -> Self { self.add_i32(Self::from_bits(_mm512_madd_epi16(a.bits(), b.bits()))) }
    }
}
