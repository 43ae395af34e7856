//! Version adapters that decompose unary operators which older opsets lack.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::prelude::*;

pub fn thresholded_relu(cx: &mut Rewrite) -> Result<()> {
    let (x, alpha) = (cx.input(0), cx.float("alpha")?);
    let kept = op!(cx, Where(op!(cx, Greater(x, alpha))?, x, 0))?;
    cx.replace_with([kept])
}

pub fn hard_swish(cx: &mut Rewrite) -> Result<()> {
    let x = cx.input(0);
    // HardSigmoid's `alpha` is a float32 attribute, too imprecise for float64.
    let gate = match cx.dtype(&x) {
        Ok(DType::F64) => op!(cx, Clip(op!(cx, Add(op!(cx, Div(x, 6))?, 0.5))?, 0, 1))?,
        _ => op!(cx, HardSigmoid(x; alpha = 1.0f32 / 6.0))?,
    };
    let gated = op!(cx, Mul(x, gate))?;
    cx.replace_with([gated])
}

pub fn mish(cx: &mut Rewrite) -> Result<()> {
    let x = cx.input(0);
    let gated = op!(cx, Mul(x, op!(cx, Tanh(op!(cx, Softplus(x))?))?))?;
    cx.replace_with([gated])
}

pub fn gelu(cx: &mut Rewrite, x: &str) -> Result<String> {
    if cx.text("approximate")? == "tanh" {
        // `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which avoids cancellation when the result is small.
        let cubic = op!(cx, Add(x, op!(cx, Mul(op!(cx, Pow(x, 3.0))?, 0.044715))?))?;
        return op!(cx, Mul(x, op!(cx, Sigmoid(op!(cx, Mul(cubic, 2.0 * FRAC_2_PI.sqrt()))?))?));
    }
    // Other runtimes fuse this pattern, and halving first keeps the largest numbers finite.
    let curve = op!(cx, Erf(op!(cx, Div(x, SQRT_2))?))?;
    op!(cx, Mul(op!(cx, Mul(x, 0.5))?, op!(cx, Add(curve, 1))?))
}

/// Computes `tanh(x / 2) * (exp(x) + 1)`, which has no subtraction and so no cancellation near zero.
pub fn expm1(cx: &mut Rewrite, x: &str) -> Result<String> {
    op!(cx, Mul(op!(cx, Tanh(op!(cx, Mul(x, 0.5))?))?, op!(cx, Add(op!(cx, Exp(x))?, 1))?))
}

/// Computes `log(u) * x / (u - 1)` with `u = 1 + x`, which corrects for the rounding of `u`.
pub fn log1p(cx: &mut Rewrite, x: &str) -> Result<String> {
    let sum = op!(cx, Add(x, 1))?;
    let (kept, logarithm) = (op!(cx, Sub(sum, 1))?, op!(cx, Log(sum))?);
    // No branch divides 0 by 0, which would reach a gradient even where it is not selected.
    let is_tiny = op!(cx, Equal(kept, 0))?;
    let is_whole = op!(cx, Or(is_tiny, op!(cx, Equal(kept, x))?))?;
    let ratio = op!(cx, Div(op!(cx, Where(is_whole, 1, x))?, op!(cx, Where(is_whole, 1, kept))?))?;
    let tiny = op!(cx, Where(op!(cx, Not(is_tiny))?, 0, x))?;
    let series = op!(cx, Mul(tiny, op!(cx, Sub(1, op!(cx, Mul(tiny, 0.5))?))?))?;
    op!(cx, Where(op!(cx, Not(is_tiny))?, op!(cx, Mul(logarithm, ratio))?, series))
}

/// Rounds half to even: up if the fraction exceeds 0.5, or equals 0.5 and the floor is odd.
pub fn round(cx: &mut Rewrite) -> Result<()> {
    let (x, dtype) = (cx.input(0), cx.dtype(&cx.input(0))?);
    let floor = op!(cx, Floor(x))?;
    let (rest, half) = (op!(cx, Sub(x, floor))?, op!(cx, Mul(floor, 0.5))?);
    let is_odd = op!(cx, Greater(half, op!(cx, Floor(half))?))?;
    let breaks_tie = op!(cx, And(is_odd, op!(cx, Not(op!(cx, Less(rest, 0.5))?))?))?;
    let goes_up = op!(cx, Or(op!(cx, Greater(rest, 0.5))?, breaks_tie))?;
    // Unlike `floor + goes_up`, this form gives a zero result the sign of x.
    let rounded = op!(cx, Neg(op!(cx, Sub(op!(cx, Neg(floor))?, cx.cast(&goes_up, dtype)?))?))?;
    cx.replace_with([rounded])
}
