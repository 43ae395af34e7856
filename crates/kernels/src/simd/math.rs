//! SIMD exp, log, tanh, erf, sin and activations, accurate to a few ULP. NaN propagates.
//!
//! The polynomials are minimax fits over the ranges that their comments give.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, SQRT_2};

use super::Vector;

/// ln 2 split for Cody-Waite range reduction: the first part has few bits, so its product with `n` is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// Below this, `exp` is subnormal, which processors are slow to compute with.
const LOWEST_NORMAL_EXPONENT: f32 = -87.0;

/// Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, highest_first: [f32; N]) -> V {
    let mut sum = V::splat(highest_first[0]);
    for coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, V::splat(*coefficient));
    }
    sum
}

/// `(n + ROUNDER, f)` such that `exp(x) = 2^n * (1 + f)`.
#[inline(always)]
fn split_exp<V: Vector>(x: V) -> (V, V) {
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let n = rounded - V::splat(ROUNDER);
    let r = n.mul_add(V::splat(-LN_2[1]), n.mul_add(V::splat(-LN_2[0]), x));
    // (exp(r) - 1) / r, for |r| <= ln(2) / 2.
    (rounded, r * polynomial(r, [0.001_394_645_8, 0.008_366_588_5, 0.041_666_28, 0.166_665_43, 0.5, 1.0]))
}

#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    let (rounded, fraction) = split_exp(V::splat(89.0).min(V::splat(-104.0).max(x)));
    // Two factors, because 2^n alone is out of range at both ends.
    let half = (rounded - V::splat(ROUNDER)).mul_add(V::splat(0.5), V::splat(ROUNDER));
    let (first, second) =
        (half.shift_into_exponent(), (rounded - half + V::splat(ROUNDER)).shift_into_exponent());
    fraction.mul_add(first, first) * second
}

/// `exp` for `x <= 0`, with zero in place of subnormal results.
#[inline(always)]
pub fn exp_of_negative<V: Vector>(x: V) -> V {
    let lowest = V::splat(LOWEST_NORMAL_EXPONENT);
    let (rounded, fraction) = split_exp(lowest.max(x));
    let power = V::select(x.less(lowest), V::zero(), rounded.shift_into_exponent());
    fraction.mul_add(power, power)
}

/// `exp(x) - 1` for `-87 <= x <= 1`, accurate near zero.
#[inline(always)]
fn exp_minus_one<V: Vector>(x: V) -> V {
    let (rounded, fraction) = split_exp(x);
    let power = rounded.shift_into_exponent();
    fraction.mul_add(power, power - V::splat(1.0))
}

#[inline(always)]
pub fn expm1<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    V::select(x.less(one), exp_minus_one(V::splat(LOWEST_NORMAL_EXPONENT).max(x)), exp(x) - one)
}

#[inline(always)]
pub fn ln<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    let subnormal = x.less(V::splat(f32::MIN_POSITIVE));
    let normal = V::select(subnormal, x * V::splat(8_388_608.0), x);
    let bias = V::select(subnormal, V::splat(-150.0), V::splat(-127.0));
    let exponent = (normal & V::splat(f32::INFINITY)).i32_to_f32().mul_add(V::splat(f32::EPSILON), bias);
    let mantissa = (normal & V::splat(f32::from_bits((1 << 23) - 1))) ^ one;
    let high = V::splat(SQRT_2).less(mantissa);
    let mantissa = V::select(high, mantissa * V::splat(0.5), mantissa);
    let exponent = V::select(high, exponent + one, exponent);
    // ln(m) = 2 atanh(s), for |s| <= 0.172.
    let s = (mantissa - one) / (mantissa + one);
    let small = s.mul_add(
        polynomial(s * s, [0.298_693_27, 0.399_776_5, 0.666_667_76, 2.0]),
        exponent * V::splat(LN_2[1]),
    );
    let finite = V::select(x.less(V::splat(f32::INFINITY)), exponent.mul_add(V::splat(LN_2[0]), small), x);
    let undefined = V::select(x.equals(V::zero()), V::splat(f32::NEG_INFINITY), V::splat(f32::NAN));
    V::select(x.at_most(V::zero()), undefined, finite)
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    let (one, small) = (V::splat(1.0), exp_of_negative(x.abs().neg()));
    V::select(x.less(V::zero()), small, one) / (one + small)
}

#[inline(always)]
pub fn softplus<V: Vector>(x: V) -> V {
    let (one, small) = (V::splat(1.0), exp_of_negative(x.abs().neg()));
    let sum = one + small;
    // The quotient compensates for the rounding error of `1 + small`.
    V::zero().max(x) + (ln(sum) + (small - (sum - one)) / sum)
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let shrunk = exp_minus_one(V::splat(10.0).min(x.abs()) * V::splat(-2.0));
    (shrunk.abs() / (shrunk + V::splat(2.0))).flip_sign(x)
}

/// `x * tanh(softplus(x))`, with the logarithm cancelled. Past 20 the factor rounds to one.
#[inline(always)]
pub fn mish<V: Vector>(x: V) -> V {
    let (two, power) = (V::splat(2.0), exp(V::splat(20.0).min(x)));
    let numerator = power * (power + two);
    x * (numerator / (numerator + two))
}

/// Past this, `erf` rounds to one.
const ERF_LIMIT: f32 = 4.0;

/// `ln(erfc(x))` for `0 <= x <= ERF_LIMIT`.
#[inline(always)]
fn ln_erfc<V: Vector>(x: V) -> V {
    #[allow(clippy::approx_constant, reason = "a fitted value")]
    const COEFFICIENTS: [f32; 9] = [
        5.854_540_6e-6,
        -8.735_058e-5,
        5.277_865e-4,
        -0.001_485_139_8,
        -6.739_262_5e-6,
        0.019_232_828,
        -0.102_795_67,
        -0.636_617_96,
        -1.128_379_2,
    ];
    x * polynomial(x, COEFFICIENTS)
}

#[inline(always)]
pub fn erf<V: Vector>(x: V) -> V {
    exp_minus_one(ln_erfc(V::splat(ERF_LIMIT).min(x.abs()))).abs().flip_sign(x)
}

#[inline(always)]
pub fn gelu<V: Vector>(x: V) -> V {
    let (limit, scaled) = (V::splat(ERF_LIMIT), x.abs() * V::splat(FRAC_1_SQRT_2));
    let (rounded, fraction) = split_exp(ln_erfc(limit.min(scaled)));
    let power = V::select(limit.less(scaled), V::zero(), (rounded - V::splat(1.0)).shift_into_exponent());
    let tail = fraction.mul_add(power, power);
    x * V::select(x.less(V::zero()), tail, V::splat(1.0) - tail)
}

/// GELU's approximation by `tanh`, written as the sigmoid that it equals.
#[inline(always)]
pub fn gelu_tanh<V: Vector>(x: V) -> V {
    const TWICE_SQRT_2_BY_PI: f32 = 1.595_769;
    x * sigmoid(x * polynomial(x * x, [TWICE_SQRT_2_BY_PI * 0.044_715, TWICE_SQRT_2_BY_PI]))
}

#[inline(always)]
pub fn sin<V: Vector>(x: V) -> V {
    shifted_sine(x.abs(), 0.0, f32::sin).flip_sign(x)
}

#[inline(always)]
pub fn cos<V: Vector>(x: V) -> V {
    shifted_sine(x, 1.0, f32::cos)
}

/// `sin(x + quadrants * pi / 2)`, or `slow(x)` where `x` is too large for exact range reduction. Values near the peaks
/// use the cosine series, so that the peaks are exactly 1.
#[inline(always)]
fn shifted_sine<V: Vector>(x: V, quadrants: f32, slow: fn(f32) -> f32) -> V {
    // Pi split for Cody-Waite range reduction: each part's product with `shift` is exact.
    const PARTS: [f32; 4] = [201.0 / 64.0, 507.0 / 524_288.0, 337.0 / 536_870_912.0, 1.215_420_1e-10];
    const LARGEST: f32 = 8192.0;
    const SINE: [f32; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
    const COSINE: [f32; 6] = [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];
    let (half, one) = (V::splat(0.5), V::splat(1.0));
    if V::select(V::splat(LARGEST).less(x.abs()), one, V::zero()).sum() > 0.0 {
        return x.map_lanes(|_, lane| slow(lane));
    }
    let shift = (x * V::splat(std::f32::consts::FRAC_2_PI)).round() * half;
    let mut rest = x;
    for part in PARTS {
        rest = rest - shift * V::splat(part);
    }
    let square = rest * rest;
    let (sine, cosine) =
        ((polynomial(square, SINE) * square).mul_add(rest, rest), polynomial(square, COSINE));
    let half_turns = shift + V::splat(quadrants / 2.0);
    let value = V::select(half_turns.floor().equals(half_turns), sine, cosine);
    let turns = half_turns.floor() * half;
    V::select(turns.floor().equals(turns), value, value.neg())
}
