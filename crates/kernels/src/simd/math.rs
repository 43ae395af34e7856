//! SIMD elementary functions and activations for `f32` and `f64`, accurate to a few ULP. NaN propagates.
//!
//! A polynomial is a Taylor series, or a minimax fit over the range that its comment gives. A lane's result never
//! depends on its neighbours. The `f64` functions and `pow` need FMA.
#![allow(clippy::approx_constant, reason = "fitted coefficients")]

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use sardonyx_tensor::Number;

use super::Lanes;

/// Picks the constant for `f32` or the one for `f64`.
#[inline(always)]
fn by_width<V: Lanes>(single: f64, double: f64) -> V {
    V::of(if V::IS_DOUBLE { double } else { single })
}

#[inline(always)]
fn polynomial<V: Lanes>(x: V, highest_first: &[f64]) -> V {
    let mut sum = V::of(highest_first[0]);
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, V::of(coefficient));
    }
    sum
}

/// The coefficients `1 / n!` for `n` from `lowest` on in steps of `step`, highest first.
const fn inverse_factorials<const N: usize>(lowest: usize, step: usize) -> [f64; N] {
    let (mut all, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n <= lowest + (N - 1) * step {
        factorial *= n as f64;
        if n >= lowest && (n - lowest).is_multiple_of(step) {
            all[N - 1 - (n - lowest) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    all
}

/// The Taylor series with the coefficients of [`inverse_factorials`], to as many terms as each type needs.
macro_rules! taylor {
    ($x:expr, from $lowest:literal by $step:literal, $single:literal or $double:literal terms) => {
        match V::IS_DOUBLE {
            true => polynomial($x, const { &inverse_factorials::<$double>($lowest, $step) }),
            false => polynomial($x, const { &inverse_factorials::<$single>($lowest, $step) }),
        }
    };
}

/// Replaces the lanes outside `is_usual` with the results of a scalar function of the lane's index.
#[inline(always)]
fn or_scalar<V: Lanes>(is_usual: V::Mask, usual: V, scalar: impl Fn(usize) -> f64) -> V {
    if V::all(is_usual) {
        return usual;
    }
    V::select(is_usual, usual, usual.map_lanes(|lane, _| V::Element::from_f64(scalar(lane))))
}

/// Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
#[inline(always)]
fn rounder<V: Lanes>() -> V {
    by_width(12_582_912.0 + 127.0, 6_755_399_441_055_744.0 + 1023.0)
}

/// ln 2 split for Cody-Waite range reduction: the first part has few bits, so its product with an exponent is exact.
#[inline(always)]
fn ln_2<V: Lanes>() -> [V; 2] {
    [by_width(355.0 / 512.0, 0.693_147_180_369_123_8), by_width(-2.121_944_4e-4, 1.908_214_929_270_587_7e-10)]
}

/// Below this, `exp` is subnormal, which processors are slow to compute with.
#[inline(always)]
fn lowest_normal_exponent<V: Lanes>() -> V {
    by_width(-87.0, -708.0)
}

/// `(n + rounder, [high, low])` such that `x = n ln(2) + high + low`, where `|high| <= ln(2) / 2`.
#[inline(always)]
fn reduce_exp<V: Lanes>(x: V) -> (V, [V; 2]) {
    let rounded = x.mul_add(V::of(LOG2_E), rounder());
    let minus_n = rounder::<V>() - rounded;
    (rounded, [minus_n.mul_add(ln_2()[0], x), minus_n * ln_2::<V>()[1]])
}

/// `(n + rounder, f)` such that `exp(x) = 2^n * (1 + f)`.
#[inline(always)]
fn split_exp<V: Lanes>(x: V) -> (V, V) {
    let (rounded, [high, low]) = reduce_exp(x);
    let r = high + low;
    // (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
    let rest = match V::IS_DOUBLE {
        true => taylor!(r, from 2 by 1, 6 or 12 terms),
        false => polynomial(r, &[0.001_394_645_8, 0.008_366_588_5, 0.041_666_28, 0.166_665_43, 0.5]),
    };
    (rounded, (r * r).mul_add(rest, r))
}

/// `[m, 2^n]` whose product is `exp(x)`, with one term less than [`exp`]. `2^n` must be normal, or just infinite.
#[inline(always)]
fn quick_exp<V: Lanes>(x: V) -> [V; 2] {
    if V::IS_DOUBLE {
        let (rounded, fraction) = split_exp(x);
        return [fraction + V::of(1.0), rounded.shift_into_exponent()];
    }
    let rounded = x.mul_add(V::of(LOG2_E), rounder());
    let minus_n = rounder::<V>() - rounded;
    let r = minus_n.mul_add(ln_2()[1], minus_n.mul_add(ln_2()[0], x));
    // exp(r), for |r| <= ln(2) / 2.
    const EXP: [f64; 6] =
        [0.008_290_293_63, 0.041_898_120_2, 0.166_676_372, 0.499_991_477, 0.999_999_702, 1.0];
    [polynomial(r, &EXP), rounded.shift_into_exponent()]
}

/// `value * 2^n`, in two factors because `2^n` alone is out of range at both ends.
#[inline(always)]
fn times_power<V: Lanes>(value: V, rounded: V) -> V {
    let half = (rounded - rounder()).mul_add(V::of(0.5), rounder());
    value * half.shift_into_exponent() * (rounded - half + rounder()).shift_into_exponent()
}

/// Clamps an exponent to where `exp` has long since overflowed or vanished.
#[inline(always)]
fn clamp_exponent<V: Lanes>(x: V) -> V {
    let limit = by_width::<V>(104.0, 746.0);
    limit.min(limit.neg().max(x))
}

#[inline(always)]
pub fn exp<V: Lanes>(x: V) -> V {
    let (rounded, fraction) = split_exp(clamp_exponent(x));
    times_power(fraction + V::of(1.0), rounded)
}

/// `exp` for `x <= 0`, with zero in place of subnormal results.
#[inline(always)]
pub fn exp_of_negative<V: Lanes>(x: V) -> V {
    let [mantissa, power] = quick_exp(x);
    V::select(x.less(lowest_normal_exponent()), V::zero(), mantissa * power)
}

/// `exp(x) - 1` where `exp(x)` is normal and at most 3, accurate near zero.
#[inline(always)]
fn exp_minus_one<V: Lanes>(x: V) -> V {
    let (rounded, fraction) = split_exp(x);
    let power = rounded.shift_into_exponent();
    fraction.mul_add(power, power - V::of(1.0))
}

/// `exp(x) - 1` for `x <= 0`.
#[inline(always)]
pub fn expm1_of_negative<V: Lanes>(x: V) -> V {
    exp_minus_one(lowest_normal_exponent::<V>().max(x))
}

#[inline(always)]
pub fn expm1<V: Lanes>(x: V) -> V {
    let one = V::of(1.0);
    V::select(x.equals(V::zero()), x, V::select(x.less(one), expm1_of_negative(x), exp(x) - one))
}

/// `(m, n)` such that `x = m * 2^n`, where `m` is within a factor of sqrt(2) of one. `x` must be positive and finite.
#[inline(always)]
fn split_ln<V: Lanes>(x: V) -> (V, V) {
    let (one, unit) = (V::of(1.0), by_width::<V>(8_388_608.0, 4_503_599_627_370_496.0));
    let is_subnormal = x.less(by_width(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = V::select(is_subnormal, x * unit, x);
    let bias = V::select(is_subnormal, by_width(150.0, 1075.0), by_width(127.0, 1023.0));
    let exponent = (normal.shift_from_exponent() ^ unit) - (unit + bias);
    let mantissa = normal ^ (normal & V::of(f64::INFINITY)) ^ one;
    let is_high = V::of(SQRT_2).less(mantissa);
    (V::select(is_high, mantissa * V::of(0.5), mantissa), V::select(is_high, exponent + one, exponent))
}

/// `(2 atanh(s) - 2s - 2s^3/3) / s^5` as a function of `s^2`, for `|s| <= 0.172`.
#[inline(always)]
fn atanh_tail<V: Lanes>(square: V) -> V {
    const TERMS: [f64; 11] = {
        let (mut all, mut at) = ([0.0; 11], 0);
        while at < 11 {
            all[at] = 2.0 / (25 - 2 * at) as f64;
            at += 1;
        }
        all
    };
    polynomial(square, if V::IS_DOUBLE { &TERMS } else { &TERMS[6..] })
}

/// The rounded sum and its error, where `large` is zero or the larger in magnitude.
#[inline(always)]
fn exact_sum<V: Lanes>(large: V, small: V) -> [V; 2] {
    let sum = large + small;
    [sum, small - (sum - large)]
}

#[inline(always)]
fn exact_product<V: Lanes>(a: V, b: V) -> [V; 2] {
    let product = a * b;
    [product, a.mul_add(b, product.neg())]
}

/// `ln(x)` as a sum of two floats, with about twelve bits more than one has. `x` must be positive and finite.
#[inline(always)]
fn extended_ln<V: Lanes>(x: V) -> [V; 2] {
    // ln(m) = 2 atanh(s), where s = (m - 1) / (m + 1).
    let ((mantissa, exponent), two) = (split_ln(x), V::of(2.0));
    let above = mantissa - V::of(1.0);
    let inverse = V::of(1.0) / (above + two);
    let s = above * inverse;
    let s_error = s.neg().mul_add(above, above - (s + s)) * inverse;

    let [square, square_error] = exact_product(s, s);
    let [cube, cube_error] = exact_product(square, s);
    let [third, third_error] = exact_product(cube, V::of(2.0 / 3.0));
    let two_thirds_error = by_width::<V>(-1.986_821_5e-8, 3.700_743_415_417_188e-17);
    let mut low = square_error.mul_add(s, cube_error).mul_add(V::of(2.0 / 3.0), third_error);
    low = cube.mul_add(square.mul_add(atanh_tail(square), two_thirds_error), low);
    low = s_error.mul_add(square.mul_add(two, two), exponent.mul_add(ln_2()[1], low));

    let [series, series_error] = exact_sum(s + s, third);
    let [high, high_error] = exact_sum(exponent * ln_2::<V>()[0], series);
    exact_sum(high, high_error + series_error + low)
}

/// In `f64` it is nearly always correctly rounded, since code takes the floor of quotients of logarithms.
#[inline(always)]
pub fn ln<V: Lanes>(x: V) -> V {
    let finite = if V::IS_DOUBLE {
        extended_ln(x)[0]
    } else {
        let (mantissa, exponent) = split_ln(x);
        // ln(m) = 2 atanh(s), for |s| <= 0.172.
        let s = (mantissa - V::of(1.0)) / (mantissa + V::of(1.0));
        let series = polynomial(s * s, &[0.298_693_27, 0.399_776_5, 0.666_667_76, 2.0]);
        exponent.mul_add(ln_2()[0], s.mul_add(series, exponent * ln_2::<V>()[1]))
    };
    let undefined = V::select(x.equals(V::zero()), V::of(f64::NEG_INFINITY), V::of(f64::NAN));
    V::select(x.at_most(V::zero()), undefined, V::select(x.less(V::of(f64::INFINITY)), finite, x))
}

#[inline(always)]
pub fn log1p<V: Lanes>(x: V) -> V {
    let one = V::of(1.0);
    let sum = one + x;
    // The quotient compensates for the rounding error of the sum. It is NaN where the logarithm is infinite.
    let correction = (x - (sum - one)) / sum;
    V::select(sum.equals(one), x, ln(sum) + V::select(correction.equals(correction), correction, V::zero()))
}

/// Its error is under one ULP, so a power that a float can hold, such as `10^2`, is exact.
#[inline(always)]
pub fn pow<V: Lanes>(base: V, exponent: V) -> V {
    let (zero, one, size) = (V::zero(), V::of(1.0), base.abs());
    let [ln_high, ln_low] = extended_ln(size);
    let [product, product_error] = exact_product(exponent, ln_high);
    let clamped = clamp_exponent(product);
    let error = V::select(clamped.equals(product), exponent.mul_add(ln_low, product_error), zero);

    let (rounded, [high, low]) = reduce_exp(clamped);
    let [r, r_error] = exact_sum(high, low + error);
    let [sum, sum_error] = exact_sum(one, r);
    let rest = (r * r).mul_add(taylor!(r, from 2 by 1, 7 or 13 terms), r_error.mul_add(sum, sum_error));
    let of_zero =
        V::select(zero.less(exponent), zero, V::select(exponent.less(zero), V::of(f64::INFINITY), one));
    let magnitude = V::select(size.equals(zero), of_zero, times_power(sum + rest, rounded));

    let half = exponent * V::of(0.5);
    let signed = V::select(half.floor().equals(half), magnitude, magnitude.flip_sign(base));
    let fractional = V::select(base.less(zero), V::of(f64::NAN), magnitude);
    let result = V::select(exponent.floor().equals(exponent), signed, fractional);
    let is_finite = base.mul_add(zero, exponent * zero).equals(zero);
    or_scalar(
        is_finite,
        result,
        #[inline(always)]
        |lane| crate::scalar::pow(base.to_array()[lane].to_f64(), exponent.to_array()[lane].to_f64()),
    )
}

/// `1 + exp(-x)`, which is infinite where its inverse would be subnormal.
#[inline(always)]
fn inverse_sigmoid<V: Lanes>(x: V) -> V {
    let [mantissa, power] = quick_exp(by_width::<V>(88.7, 709.7).min(V::of(-40.0).max(x.neg())));
    mantissa.mul_add(power, V::of(1.0))
}

#[inline(always)]
pub fn sigmoid<V: Lanes>(x: V) -> V {
    V::of(1.0) / inverse_sigmoid(x)
}

#[inline(always)]
pub fn silu<V: Lanes>(x: V) -> V {
    x / inverse_sigmoid(x)
}

#[inline(always)]
pub fn softplus<V: Lanes>(x: V) -> V {
    V::zero().max(x) + log1p(exp_of_negative(x.abs().neg()))
}

#[inline(always)]
pub fn tanh<V: Lanes>(x: V) -> V {
    if V::IS_DOUBLE {
        let shrunk = exp_minus_one(V::of(20.0).min(x.abs()) * V::of(-2.0));
        return (shrunk.abs() / (shrunk + V::of(2.0))).flip_sign(x);
    }
    // tanh(x) / x as a rational function of x^2, for |x| <= 9.1. Past that, the clamp makes the result one.
    const ABOVE: [f64; 5] = [1.324_285_75e-8, 2.053_408_75e-5, 0.003_491_289_91, 0.133_774_996, 1.0];
    const BELOW: [f64; 5] = [7.732_462e-7, 3.278_420_19e-4, 0.025_860_913_1, 0.467_108_19, 1.0];
    let square = V::of(82.0).min(x * x);
    V::of(1.0).min(V::of(-1.0).max(x * polynomial(square, &ABOVE) / polynomial(square, &BELOW)))
}

/// `exp(|x|) / 2`, which overflows later than `exp`.
#[inline(always)]
fn half_exp<V: Lanes>(x: V) -> V {
    let (rounded, fraction) = split_exp(clamp_exponent(x.abs()));
    times_power(fraction + V::of(1.0), rounded - V::of(1.0))
}

#[inline(always)]
pub fn cosh<V: Lanes>(x: V) -> V {
    let half = half_exp(x);
    half + V::of(0.25) / half
}

#[inline(always)]
pub fn sinh<V: Lanes>(x: V) -> V {
    let (half, square) = (half_exp(x), x * x);
    let small = x * square.mul_add(taylor!(square, from 3 by 2, 4 or 9 terms), V::of(1.0));
    V::select(square.less(V::of(1.0)), small, (half - V::of(0.25) / half).flip_sign(x))
}

/// `log1p(argument)`, or its limit `ln(2 size)` where `size` is so large that the argument may have overflowed.
#[inline(always)]
fn area<V: Lanes>(size: V, argument: V) -> V {
    let is_large = V::of(1e17).less(size);
    log1p(V::select(is_large, size, argument)) + V::select(is_large, V::of(LN_2), V::zero())
}

#[inline(always)]
pub fn asinh<V: Lanes>(x: V) -> V {
    let (one, size) = (V::of(1.0), x.abs());
    area(size, size + x * x / (one + x.mul_add(x, one).sqrt())).flip_sign(x)
}

#[inline(always)]
pub fn acosh<V: Lanes>(x: V) -> V {
    let above = x - V::of(1.0);
    V::select(
        above.less(V::zero()),
        V::of(f64::NAN),
        area(x, above + above.mul_add(above, above + above).sqrt()),
    )
}

#[inline(always)]
pub fn atanh<V: Lanes>(x: V) -> V {
    let size = x.abs();
    (log1p((size + size) / (V::of(1.0) - size)) * V::of(0.5)).flip_sign(x)
}

/// `x * tanh(softplus(x))`, with the logarithm cancelled. Past 20 the factor rounds to one.
#[inline(always)]
pub fn mish<V: Lanes>(x: V) -> V {
    let (two, power) = (V::of(2.0), exp(V::of(20.0).min(x)));
    let numerator = power * (power + two);
    x * (numerator / (numerator + two))
}

/// `erfc(x)` in `f64`, for `x >= 0`.
#[inline(always)]
fn erfc_of_doubles<V: Lanes>(x: V) -> V {
    // (1 + 2x) exp(x^2) erfc(x) as a function of (x - 4) / (x + 4), for x <= 28.
    #[rustfmt::skip]
    const SCALED: [f64; 22] = [
        -8.906208663934622e-9, -9.456271524915692e-9, 1.0181247475149971e-7, 5.883230632914435e-8,
        -8.187662562915786e-7, 3.0994402010831546e-7, 5.706827475068264e-6, -1.1232086023404734e-5,
        -2.4398609353512906e-5, 0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371,
        0.005031969952329153, -0.016197733895959854, 0.03716751554242076, -0.06633036582729279,
        0.09373283499798463, -0.10103906603558063, 0.06809705425470212, 0.015379652102606133,
        -0.13962111684056255, 1.2329951186255526,
    ];
    let (x, four) = (V::of(28.0).min(x), V::of(4.0));
    let [square, error] = exact_product(x, x);
    let scaled = polynomial((x - four) / (x + four), &SCALED) / x.mul_add(V::of(2.0), V::of(1.0));
    exp(square.neg()) * error.neg().mul_add(scaled, scaled)
}

#[inline(always)]
pub fn erf<V: Lanes>(x: V) -> V {
    if V::IS_DOUBLE {
        // erf(x) / x as a function of x^2, for |x| <= 1.
        #[rustfmt::skip]
        const SMALL: [f64; 12] = [
            -7.795898827002142e-10, 1.3720064546777686e-8, -1.6208483801871705e-7, 1.6447424703317362e-6,
            -1.492473690741966e-5, 0.00012055294904839707, -0.0008548325975389692, 0.0052239776071164225,
            -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, 1.1283791670955126,
        ];
        let large = (V::of(1.0) - erfc_of_doubles(V::of(6.0).min(x.abs()))).flip_sign(x);
        return V::select(x.abs().less(V::of(1.0)), x * polynomial(x * x, &SMALL), large);
    }
    // ln(erfc(x)) / x, for 0 <= x <= 4. Past that, erf rounds to one.
    #[rustfmt::skip]
    const LN_ERFC: [f64; 9] = [
        5.8545406e-6, -8.735058e-5, 5.277865e-4, -0.0014851398, -6.7392625e-6, 0.019232828, -0.10279567,
        -0.63661796, -1.1283792,
    ];
    let size = V::of(4.0).min(x.abs());
    exp_minus_one(size * polynomial(size, &LN_ERFC)).abs().flip_sign(x)
}

/// Computed as `max(x, 0) - |x| * tail`, where the tail is the normal distribution's beyond `|x|`.
#[inline(always)]
pub fn gelu<V: Lanes>(x: V) -> V {
    if V::IS_DOUBLE {
        let tail = erfc_of_doubles(x.abs() * V::of(FRAC_1_SQRT_2)) * V::of(0.5);
        return x * V::select(x.less(V::zero()), tail, V::of(1.0) - tail);
    }
    // log2(tail) for 0 <= x <= 5.75, and 2^r for |r| <= 1/2.
    #[rustfmt::skip]
    const LOG_TAIL: [f64; 8] = [
        3.07007508e-6, -5.32864306e-6, -0.000584947993, 0.00764756883, -0.0528849252, -0.459091783, -1.15111637, -1.0,
    ];
    const POWER: [f64; 6] =
        [0.001_326_474_24, 0.009_671_517_65, 0.055_507_335_8, 0.240_222_424, 0.693_147_004, 1.0];
    let (size, logarithm) = (x.abs(), polynomial(x.abs(), &LOG_TAIL));
    let rounded = logarithm + rounder();
    let tail = polynomial(logarithm - (rounded - rounder()), &POWER) * rounded.shift_into_exponent();
    let tail = V::select(size.less(V::of(5.75)), tail, V::zero());
    x * V::select(x.less(V::zero()), tail, V::of(1.0) - tail)
}

/// GELU's approximation by `tanh`, written as the sigmoid that it equals.
#[inline(always)]
pub fn gelu_tanh<V: Lanes>(x: V) -> V {
    const TWICE_SQRT_2_BY_PI: f64 = 1.595_769_121_605_730_8;
    x / inverse_sigmoid(x * polynomial(x * x, &[TWICE_SQRT_2_BY_PI * 0.044_715, TWICE_SQRT_2_BY_PI]))
}

/// `(n, sin(r), cos(r))` such that `x = n pi / 2 + r`. Peaks come from the cosine's series, and so are exactly 1.
#[inline(always)]
fn split_angle<V: Lanes>(x: V) -> (V, V, V) {
    // Pi / 2 split for Cody-Waite range reduction. In `f32`, each part's product with `n` is exact even without FMA.
    const SINGLE: [f64; 4] = [201.0 / 128.0, 507.0 / 1_048_576.0, 337.0 / 1_073_741_824.0, 6.077_100_5e-11];
    const DOUBLE: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
    let (n, mut r) = ((x * V::of(FRAC_2_PI)).round(), x);
    for &part in if V::IS_DOUBLE { &DOUBLE[..] } else { &SINGLE } {
        r = n.mul_add(V::of(-part), r);
    }
    let minus_square = (r * r).neg();
    let sine = (taylor!(minus_square, from 3 by 2, 4 or 8 terms) * minus_square).mul_add(r, r);
    (n, sine, taylor!(minus_square, from 2 by 2, 5 or 8 terms).mul_add(minus_square, V::of(1.0)))
}

/// Takes `slow(x)` in place of `value` where `x` is too large for [`split_angle`].
#[inline(always)]
fn unless_large<V: Lanes>(x: V, value: V, slow: fn(f64) -> f64) -> V {
    or_scalar(
        x.abs().at_most(by_width(8192.0, 1e9)),
        value,
        #[inline(always)]
        |lane| slow(x.to_array()[lane].to_f64()),
    )
}

#[inline(always)]
fn is_even<V: Lanes>(n: V) -> V::Mask {
    let half = n * V::of(0.5);
    half.floor().equals(half)
}

/// `sin(x + quadrants * pi / 2)`.
#[inline(always)]
fn shifted_sine<V: Lanes>(x: V, quadrants: f64) -> V {
    let (n, sine, cosine) = split_angle(x);
    let n = n + V::of(quadrants);
    let value = V::select(is_even(n), sine, cosine);
    V::select(is_even((n * V::of(0.5)).floor()), value, value.neg())
}

#[inline(always)]
pub fn sin<V: Lanes>(x: V) -> V {
    unless_large(x, shifted_sine(x.abs(), 0.0).flip_sign(x), crate::scalar::sin)
}

#[inline(always)]
pub fn cos<V: Lanes>(x: V) -> V {
    unless_large(x, shifted_sine(x, 1.0), crate::scalar::cos)
}

#[inline(always)]
pub fn tan<V: Lanes>(x: V) -> V {
    let (n, sine, cosine) = split_angle(x.abs());
    let is_even = is_even(n);
    let quotient = V::select(is_even, sine, cosine.neg()) / V::select(is_even, cosine, sine);
    unless_large(x, quotient.flip_sign(x), crate::scalar::tan)
}

/// The angle of the point `(x, y)` in the first quadrant.
#[inline(always)]
fn angle<V: Lanes>(y: V, x: V) -> V {
    // (atan(t) - t) / t^3 as a function of t^2, for |t| <= tan(pi / 8).
    const SINGLE: [f64; 5] = [-0.064_515_970_6, 0.107_436_314, -0.142_639_458, 0.199_995_399, -0.333_333_313];
    #[rustfmt::skip]
    const DOUBLE: [f64; 11] = [
        -0.019174543572021332, 0.03922974453661223, -0.05085383488842831, 0.058581362519061465,
        -0.06664509989818045, 0.07692183087342026, -0.0909090457366906, 0.11111111015146714, -0.1428571428466518,
        0.19999999999995513, -0.3333333333333333,
    ];
    // The point is turned by 0, 45 or 90 degrees, to lie near the x axis.
    let (is_flat, is_steep) = (y.less(x * V::of(SQRT_2 - 1.0)), x.less(y * V::of(SQRT_2 - 1.0)));
    let t = V::select(is_flat, y, V::select(is_steep, x.neg(), y - x))
        / V::select(is_flat, x, V::select(is_steep, y, y + x));
    let turn = V::select(is_flat, V::zero(), V::select(is_steep, V::of(FRAC_PI_2), V::of(FRAC_PI_4)));
    let square = t * t;
    turn + (polynomial(square, if V::IS_DOUBLE { &DOUBLE } else { &SINGLE }) * square).mul_add(t, t)
}

#[inline(always)]
pub fn atan<V: Lanes>(x: V) -> V {
    angle(x.abs(), V::of(1.0)).flip_sign(x)
}

/// `sqrt(1 - x^2)`, accurate near both ends.
#[inline(always)]
fn other_leg<V: Lanes>(x: V) -> V {
    ((V::of(1.0) - x) * (V::of(1.0) + x)).sqrt()
}

#[inline(always)]
pub fn asin<V: Lanes>(x: V) -> V {
    angle(x.abs(), other_leg(x)).flip_sign(x)
}

#[inline(always)]
pub fn acos<V: Lanes>(x: V) -> V {
    let acute = angle(other_leg(x), x.abs());
    V::select(x.less(V::zero()), V::of(PI) - acute, acute)
}
