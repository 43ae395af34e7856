use std::arch::asm;
use std::arch::x86_64::*;

use super::{Integers, Lanes, Vector, intrinsics, unrolled};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2(pub(super) __m256);

intrinsics! {
    impl Add for Avx2: add = _mm256_add_ps;
    impl Sub for Avx2: sub = _mm256_sub_ps;
    impl Mul for Avx2: mul = _mm256_mul_ps;
    impl Div for Avx2: div = _mm256_div_ps;
    impl BitAnd for Avx2: bitand = _mm256_and_ps;
    impl BitXor for Avx2: bitxor = _mm256_xor_ps;
}

impl Avx2 {
    intrinsics! {
        fn from_bits(bits: __m256i) -> Self { Self(_mm256_castsi256_ps(bits)) }
        fn bits(self) -> __m256i { _mm256_castps_si256(self.0) }
        fn first(count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
        }
    }
}

impl Lanes for Avx2 {
    type Element = f32;
    type Mask = __m256;

    const LANES: usize = 8;

    #[inline(always)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is used only where its instruction set is present.
        unsafe { avx2(body) }
    }

    #[inline(always)]
    unsafe fn read_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { Self(_mm256_maskload_ps(from, Self::first(count))) }
    }

    #[inline(always)]
    unsafe fn read_columns(from: *const f32, stride: usize) -> [Self; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut rows = [_mm256_setzero_ps(); 4];
            unrolled!(row < 4 => rows[row] = _mm256_loadu2_m128(from.add((row + 4) * stride), from.add(row * stride)));
            let (a, b) = (_mm256_unpacklo_ps(rows[0], rows[2]), _mm256_unpacklo_ps(rows[1], rows[3]));
            let (c, d) = (_mm256_unpackhi_ps(rows[0], rows[2]), _mm256_unpackhi_ps(rows[1], rows[3]));
            [
                Self(_mm256_unpacklo_ps(a, b)),
                Self(_mm256_unpackhi_ps(a, b)),
                Self(_mm256_unpacklo_ps(c, d)),
                Self(_mm256_unpackhi_ps(c, d)),
            ]
        }
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, term.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(fmadd231_ps(self.0, a.0, b.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_ps(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn floor(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_FLOOR }>(self.0)) }
        fn round(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_NINT }>(self.0)) }
        fn less(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __m256, yes: Self, no: Self) -> Self { Self(_mm256_blendv_ps(no.0, yes.0, mask)) }
        fn all(mask: __m256) -> bool { _mm256_movemask_ps(mask) == 0xff }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn greatest(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
        fn shift_into_exponent(self) -> Self { Self::from_bits(_mm256_slli_epi32::<23>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(_mm256_srli_epi32::<23>(self.bits())) }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2Doubles(pub(super) __m256d);

intrinsics! {
    impl Add for Avx2Doubles: add = _mm256_add_pd;
    impl Sub for Avx2Doubles: sub = _mm256_sub_pd;
    impl Mul for Avx2Doubles: mul = _mm256_mul_pd;
    impl Div for Avx2Doubles: div = _mm256_div_pd;
    impl BitAnd for Avx2Doubles: bitand = _mm256_and_pd;
    impl BitXor for Avx2Doubles: bitxor = _mm256_xor_pd;
}

impl Avx2Doubles {
    intrinsics! {
        fn from_bits(bits: __m256i) -> Self { Self(_mm256_castsi256_pd(bits)) }
        fn bits(self) -> __m256i { _mm256_castpd_si256(self.0) }
        fn first(count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3))
        }
    }
}

impl Lanes for Avx2Doubles {
    type Element = f64;
    type Mask = __m256d;

    const LANES: usize = 4;

    #[inline(always)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        Avx2::outlined(body)
    }

    #[inline(always)]
    unsafe fn read_first(from: *const f64, count: usize) -> Self {
        // SAFETY: the caller's promise; masked lanes are not touched.
        unsafe { Self(_mm256_maskload_pd(from, Self::first(count))) }
    }

    #[inline(always)]
    unsafe fn read_columns(from: *const f64, stride: usize) -> [Self; 4] {
        let mut columns = [Self::zero(); 4];
        // SAFETY: the caller's promise.
        unrolled!(half < 2 => unsafe {
            let from = from.add(2 * half);
            let even = _mm256_loadu2_m128d(from.add(2 * stride), from);
            let odd = _mm256_loadu2_m128d(from.add(3 * stride), from.add(stride));
            columns[2 * half] = Self(_mm256_unpacklo_pd(even, odd));
            columns[2 * half + 1] = Self(_mm256_unpackhi_pd(even, odd));
        });
        columns
    }

    intrinsics! {
        fn splat(value: f64) -> Self { Self(_mm256_set1_pd(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm256_fmadd_pd(self.0, factor.0, term.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(fmadd231_pd(self.0, a.0, b.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_pd(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_pd(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_pd(_mm256_set1_pd(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_pd(self.0)) }
        fn floor(self) -> Self { Self(_mm256_round_pd::<{ _MM_FROUND_FLOOR }>(self.0)) }
        fn round(self) -> Self { Self(_mm256_round_pd::<{ _MM_FROUND_NINT }>(self.0)) }
        fn less(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LE_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __m256d, yes: Self, no: Self) -> Self { Self(_mm256_blendv_pd(no.0, yes.0, mask)) }
        fn all(mask: __m256d) -> bool { _mm256_movemask_pd(mask) == 0xf }
        fn sum(self) -> f64 {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
        fn shift_into_exponent(self) -> Self { Self::from_bits(_mm256_slli_epi64::<52>(self.bits())) }
        fn shift_from_exponent(self) -> Self { Self::from_bits(_mm256_srli_epi64::<52>(self.bits())) }
    }
}

impl Vector for Avx2 {
    type Doubles = Avx2Doubles;

    const TILE_VECTORS: usize = 2;
    const HAS_BF16_DOT: bool = false;

    #[inline(always)]
    unsafe fn read_bf16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Self::from_bits(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
        }
    }

    #[inline(always)]
    unsafe fn read_f16(from: *const u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))) }
    }

    intrinsics! {
        fn nonzero_lanes(self) -> u32 {
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps())) as u32
        }
    }
}

impl Integers for Avx2 {
    const HAS_PAIR_PRODUCTS: bool = true;

    #[inline(always)]
    unsafe fn outlined_with_dot(body: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn vnni(body: impl FnOnce()) {
            body();
        }
        // SAFETY: the caller's promise.
        unsafe { vnni(body) }
    }

    intrinsics! {
        unsafe fn read_i8(from: *const i8) -> Self { Self::from_bits(_mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()))) }
        unsafe fn read_u8(from: *const u8) -> Self { Self::from_bits(_mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast()))) }
        unsafe fn read_bytes(from: *const u8) -> Self {
            Self(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast()))))
        }
        unsafe fn dot_bytes(self, a: Self, b: Self) -> Self {
            Self::from_bits(_mm256_dpbusd_avx_epi32(self.bits(), a.bits(), b.bits()))
        }
    }

    intrinsics! {
        fn to_bytes(values: [Self; 4], offset: i16) -> Self {
            let mut halves = [_mm256_set1_epi16(offset); 2];
            unrolled!(at < 2 => {
                let packed = _mm256_packs_epi32(_mm256_cvtps_epi32(values[2 * at].0), _mm256_cvtps_epi32(values[2 * at + 1].0));
                halves[at] = _mm256_add_epi16(halves[at], packed);
            });
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            Self::from_bits(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(halves[0], halves[1]), order))
        }
        fn add_i16(self, other: Self) -> Self { Self::from_bits(_mm256_add_epi16(self.bits(), other.bits())) }
        fn sub_i16(self, other: Self) -> Self { Self::from_bits(_mm256_sub_epi16(self.bits(), other.bits())) }
        fn times_i16(self, factor: i16) -> Self { Self::from_bits(_mm256_mullo_epi16(self.bits(), _mm256_set1_epi16(factor))) }
        fn add_i32(self, other: Self) -> Self { Self::from_bits(_mm256_add_epi32(self.bits(), other.bits())) }
        fn sub_i32(self, other: Self) -> Self { Self::from_bits(_mm256_sub_epi32(self.bits(), other.bits())) }
        fn times_i32(self, factor: i32) -> Self { Self::from_bits(_mm256_mullo_epi32(self.bits(), _mm256_set1_epi32(factor))) }
        fn shift_right(self, count: u32) -> Self {
            Self::from_bits(_mm256_srlv_epi32(self.bits(), _mm256_set1_epi32(count as i32)))
        }
        fn shift_right_signed(self, count: u32) -> Self {
            Self::from_bits(_mm256_srav_epi32(self.bits(), _mm256_set1_epi32(count as i32)))
        }
        fn i32_to_f32(self) -> Self { Self(_mm256_cvtepi32_ps(self.bits())) }
        fn pair_products(a: Self, b: Self) -> Self { Self::from_bits(_mm256_maddubs_epi16(a.bits(), b.bits())) }
        fn add_pair_products(self, a: Self, b: Self) -> Self { Self(maddubs_add(self.0, a.0, b.0)) }
        fn dot_s16s16(self, a: Self, b: Self) -> Self { Self(madd_add(self.0, a.0, b.0)) }
        fn dot_u8s8(self, a: Self, b: Self) -> Self { Self(maddubs_madd_add(self.0, a.0, b.0)) }
        fn dot_u8s8_twice(self, a: [Self; 2], b: [Self; 2]) -> Self {
            Self(maddubs_twice_madd_add(self.0, a[0].0, b[0].0, a[1].0, b[1].0))
        }
    }
}

/// Steps of a sum that the compiler can neither reorder nor give another destination. A tile fills all sixteen
/// registers, and when a loop of it is unrolled, the compiler's own schedule spills the accumulators.
macro_rules! pinned {
    ($($name:ident($sum:ident: $register:ty, $($input:ident),+) { $($instructions_and_temporaries:tt)+ })*) => {$(
        #[inline]
        #[target_feature(enable = "avx2,fma")]
        fn $name(mut $sum: $register, $($input: $register),+) -> $register {
            // SAFETY: the instructions touch only these registers, and read no memory but a constant.
            unsafe {
                asm!(
                    $($instructions_and_temporaries)+,
                    $sum = inout(ymm_reg) $sum,
                    $($input = in(ymm_reg) $input,)+
                    options(nostack, preserves_flags),
                );
            }
            $sum
        }
    )*};
}

/// A tile leaves no register for this constant, so it is read from memory.
// SAFETY: all bits are valid in both types.
static ONES: __m256i = unsafe { std::mem::transmute([1i16; 16]) };

pinned! {
    fmadd231_ps(sum: __m256, a, b) { "vfmadd231ps {sum}, {a}, {b}" }
    fmadd231_pd(sum: __m256d, a, b) { "vfmadd231pd {sum}, {a}, {b}" }
    madd_add(sum: __m256, a, b) { "vpmaddwd {0}, {a}, {b}", "vpaddd {sum}, {sum}, {0}", out(ymm_reg) _ }
    maddubs_add(sum: __m256, a, b) { "vpmaddubsw {0}, {a}, {b}", "vpaddw {sum}, {sum}, {0}", out(ymm_reg) _ }
    maddubs_madd_add(sum: __m256, a, b) {
        "vpmaddubsw {0}, {a}, {b}", "vpmaddwd {0}, {0}, [{1}]", "vpaddd {sum}, {sum}, {0}",
        out(ymm_reg) _, in(reg) &raw const ONES
    }
    maddubs_twice_madd_add(sum: __m256, a, b, c, d) {
        "vpmaddubsw {0}, {a}, {b}", "vpmaddubsw {1}, {c}, {d}", "vpaddw {0}, {0}, {1}",
        "vpmaddwd {0}, {0}, [{2}]", "vpaddd {sum}, {sum}, {0}",
        out(ymm_reg) _, out(ymm_reg) _, in(reg) &raw const ONES
    }
}
