//! Element-wise operators.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use sardonyx_tensor::TypeClass;

use super::{Change, Rewrite, down, up};
use crate::prelude::*;

pub(super) const CHANGES: &[Change] = &[
    up(6, "Selu", |cx| {
        ["alpha", "gamma"].into_iter().try_for_each(|name| cx.float(name).map(|value| cx.set(name, value)))
    }),
    up(7, "Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", |cx| {
        if cx.int("broadcast")? == 0 {
            cx.remove("axis");
        }
        cx.remove("broadcast");
        Ok(())
    }),
    up(7, "PRelu", |cx| if cx.rank(&cx.input(1))? == 1 { cx.lacks("slopes by channel") } else { Ok(()) }),
    down(8, "Max Mean Min Sum", |cx| {
        let shapes = cx.node.inputs.iter().map(|name| cx.dims(name)).collect::<Result<Vec<_>>>()?;
        if shapes.iter().all(|shape| *shape == shapes[0]) { Ok(()) } else { cx.lacks("broadcasting") }
    }),
    up(11, "Clip", clip_by_inputs),
    down(11, "Clip", clip_by_attributes),
    // A cast to float64 would be exact, but ONNX Runtime cannot clip that before opset 12.
    down(
        12,
        "Clip",
        |cx| if cx.dtype(&cx.input(0)) == Ok(DType::I32) { cx.lacks("integers") } else { Ok(()) },
    ),
    down(10, "ThresholdedRelu", |cx| {
        let (x, alpha) = (cx.input(0), cx.float("alpha")?);
        let kept = op!(cx, Where(op!(cx, Greater(x, alpha))?, x, 0))?;
        cx.give([kept])
    }),
    down(11, "Equal", equal_floats),
    down(11, "Round", round),
    down(12, "GreaterOrEqual LessOrEqual", |cx| {
        let (operands, strict) = (cx.node.inputs.clone(), cx.node.op_type.replace("OrEqual", ""));
        let either = op!(cx, Or(op!(cx, (&strict)(..operands))?, op!(cx, Equal(..operands))?))?;
        cx.give([either])
    }),
    down(12, "Max Min", extreme_of_integers),
    down(12, "Pow", power_of_integers),
    down(14, "HardSwish", |cx| {
        let x = cx.input(0);
        // An attribute has only the digits of float32.
        let gate = match cx.dtype(&x) {
            Ok(DType::F64) => op!(cx, Clip(op!(cx, Add(op!(cx, Div(x, 6))?, 0.5))?, 0, 1))?,
            _ => op!(cx, HardSigmoid(x; alpha = 1.0f32 / 6.0))?,
        };
        let gated = op!(cx, Mul(x, gate))?;
        cx.give([gated])
    }),
    down(18, "BitwiseNot", |cx| {
        let x = cx.input(0);
        let ones = Tensor::scalar(-1i64).cast(cx.dtype(&x)?)?;
        let flipped = op!(cx, Sub(ones, x))?;
        cx.give([flipped])
    }),
    down(18, "Mish", |cx| {
        let x = cx.input(0);
        let gated = op!(cx, Mul(x, op!(cx, Tanh(op!(cx, Softplus(x))?))?))?;
        cx.give([gated])
    }),
    down(20, "Gelu", |cx| in_single_precision(cx, gelu)),
    down(28, "BitShift", shift),
    down(28, "Mod", floored_remainder),
    down(29, "Expm1", |cx| in_single_precision(cx, expm1)),
    down(29, "Log1p", |cx| in_single_precision(cx, log1p)),
];

/// Several steps in a half type would round several times.
fn in_single_precision(cx: &mut Rewrite, function: fn(&mut Rewrite, &str) -> Result<String>) -> Result<()> {
    let x = cx.input(0);
    let dtype = cx.dtype(&x)?;
    let wide = cx.cast(&x, if dtype.is_half() { DType::F32 } else { dtype })?;
    let result = function(cx, &wide)?;
    let narrow = cx.cast(&result, dtype)?;
    cx.give([narrow])
}

fn gelu(cx: &mut Rewrite, x: &str) -> Result<String> {
    if cx.text("approximate")? == "tanh" {
        // `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which keeps the digits of a small result.
        let cubic = op!(cx, Add(x, op!(cx, Mul(op!(cx, Pow(x, 3.0))?, 0.044715))?))?;
        return op!(cx, Mul(x, op!(cx, Sigmoid(op!(cx, Mul(cubic, 2.0 * FRAC_2_PI.sqrt()))?))?));
    }
    // Other runtimes recognise this order, and halving first keeps the largest numbers finite.
    let curve = op!(cx, Erf(op!(cx, Div(x, SQRT_2))?))?;
    op!(cx, Mul(op!(cx, Mul(x, 0.5))?, op!(cx, Add(curve, 1))?))
}

/// `tanh(x / 2) * (exp(x) + 1)` subtracts nothing, so it keeps the digits of a small result.
fn expm1(cx: &mut Rewrite, x: &str) -> Result<String> {
    op!(cx, Mul(op!(cx, Tanh(op!(cx, Mul(x, 0.5))?))?, op!(cx, Add(op!(cx, Exp(x))?, 1))?))
}

/// The logarithm of the rounded sum, scaled by how much of `x` the rounding kept.
fn log1p(cx: &mut Rewrite, x: &str) -> Result<String> {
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

fn clip_by_inputs(cx: &mut Rewrite) -> Result<()> {
    for (name, index) in [("min", 1), ("max", 2)] {
        // The default is the extreme of float32, which only for float64 is not that of the type too.
        if cx.node.attribute(name).is_some() || cx.dtype(&cx.input(0)) == Ok(DType::F64) {
            cx.set_input(index, cx.float(name)?)?;
        }
        cx.remove(name);
    }
    Ok(())
}

fn clip_by_attributes(cx: &mut Rewrite) -> Result<()> {
    for (name, index) in [("min", 1), ("max", 2)] {
        let bound = cx
            .fact(&cx.input(index))
            .and_then(Fact::scalar)
            .filter(|&bound| f64::from(bound as f32) == bound);
        match bound {
            Some(bound) => cx.set(name, bound as f32),
            None if !cx.has_input(index) && cx.dtype(&cx.input(0)) != Ok(DType::F64) => {}
            None => return cx.lacks("bounds but constants of float32"),
        }
    }
    cx.node.inputs.truncate(1);
    Ok(())
}

fn equal_floats(cx: &mut Rewrite) -> Result<()> {
    let (a, b) = (cx.input(0), cx.input(1));
    if !cx.dtype(&a).is_ok_and(DType::is_float) {
        return Ok(());
    }
    let ordered = op!(cx, Or(op!(cx, Less(a, b))?, op!(cx, Greater(a, b))?))?;
    let unordered = op!(cx, Or(op!(cx, IsNaN(a))?, op!(cx, IsNaN(b))?))?;
    let equal = op!(cx, Not(op!(cx, Or(ordered, unordered))?))?;
    cx.give([equal])
}

/// Up if more than half is left over, or if half is and the integer below is odd.
fn round(cx: &mut Rewrite) -> Result<()> {
    let (x, dtype) = (cx.input(0), cx.dtype(&cx.input(0))?);
    let floor = op!(cx, Floor(x))?;
    let (rest, half) = (op!(cx, Sub(x, floor))?, op!(cx, Mul(floor, 0.5))?);
    let is_odd = op!(cx, Greater(half, op!(cx, Floor(half))?))?;
    let breaks_tie = op!(cx, And(is_odd, op!(cx, Not(op!(cx, Less(rest, 0.5))?))?))?;
    let goes_up = op!(cx, Or(op!(cx, Greater(rest, 0.5))?, breaks_tie))?;
    // Unlike a sum, this gives a zero the sign of x.
    let rounded = op!(cx, Neg(op!(cx, Sub(op!(cx, Neg(floor))?, cx.cast(&goes_up, dtype)?))?))?;
    cx.give([rounded])
}

/// No float holds all of these.
fn extreme_of_integers(cx: &mut Rewrite) -> Result<()> {
    let mut best = cx.input(0);
    if !cx.dtype(&best).is_ok_and(|dtype| dtype.is_integer() && dtype.bits() >= 32) {
        return Ok(());
    }
    let comparison = if cx.node.is("Max") { "Greater" } else { "Less" };
    for index in 1..cx.node.inputs.len() {
        let other = cx.input(index);
        best = op!(cx, Where(op!(cx, (comparison)(other, best))?, other, best))?;
    }
    cx.give([best])
}

/// Older versions take only floats, but a small constant power is a few products.
fn power_of_integers(cx: &mut Rewrite) -> Result<()> {
    let (x, exponent) =
        (cx.input(0), cx.fact(&cx.input(1)).filter(|fact| fact.rank() == Some(0)).and_then(Fact::scalar));
    let count = exponent.filter(|count| (1.0..=8.0).contains(count) && count.fract() == 0.0);
    let Some(count) = count.filter(|_| cx.dtype(&x).is_ok_and(DType::is_integer)) else { return Ok(()) };
    let power = (1..count as usize).try_fold(x.clone(), |power, _| op!(cx, Mul(power, x)))?;
    cx.give([power])
}

/// Older versions take no signed integers, and do not say what a shift by the whole width gives.
fn shift(cx: &mut Rewrite) -> Result<()> {
    let dtype = cx.dtype(&cx.input(0))?;
    let (is_signed, bits) = (dtype.class() == TypeClass::Signed, dtype.bits() as i64);
    if !is_signed
        && cx.ints(&cx.input(1)).is_ok_and(|counts| counts.iter().all(|count| (0..bits).contains(count)))
    {
        return Ok(());
    }
    let (x, count) = (cx.input(0), cx.input(1));
    let (x, count) = (cx.cast(&x, DType::I64)?, cx.cast(&count, DType::I64)?);
    let is_inside = op!(cx, And(op!(cx, Greater(count, -1))?, op!(cx, Less(count, bits))?))?;
    // A negative number shifts right as its complement does.
    let is_negative =
        (is_signed && cx.text("direction")? == "RIGHT").then(|| op!(cx, Less(x, 0))).transpose()?;
    let flip = |cx: &mut Rewrite, value: String| match &is_negative {
        Some(is_negative) => op!(cx, Where(is_negative, op!(cx, Sub(-1, value))?, value)),
        None => Ok(value),
    };
    let operands = [flip(cx, x)?, op!(cx, Where(is_inside, count, 0))?];
    cx.node.inputs = operands.iter().map(|operand| cx.cast(operand, DType::U64)).collect::<Result<_>>()?;
    let shifted = cx.emit()?.remove(0);
    let shifted = op!(cx, Where(is_inside, cx.cast(&shifted, DType::I64)?, 0))?;
    let result = flip(cx, shifted)?;
    let result = cx.cast(&result, dtype)?;
    cx.give([result])
}

/// Older versions give floats only the remainder with the sign of the dividend.
fn floored_remainder(cx: &mut Rewrite) -> Result<()> {
    if cx.int("fmod")? != 0 || !cx.dtype(&cx.input(0)).is_ok_and(DType::is_float) {
        return Ok(());
    }
    in_single_precision(cx, |cx, a| {
        let (divisor, dtype) = (cx.input(1), cx.dtype(a)?);
        let b = cx.cast(&divisor, dtype)?;
        let (rest, is_downward) = (op!(cx, Mod(a, b; fmod = 1))?, op!(cx, Less(b, 0))?);
        let is_opposed = op!(cx, Xor(op!(cx, Less(rest, 0))?, is_downward))?;
        let nonzero = op!(cx, Where(is_opposed, op!(cx, Add(rest, b))?, rest))?;
        let zero = op!(cx, Mul(op!(cx, Where(is_downward, Tensor::scalar(-1f32).cast(dtype)?, 1))?, 0))?;
        op!(cx, Where(op!(cx, Equal(rest, 0))?, zero, nonzero))
    })
}
