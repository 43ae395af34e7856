//! The gradients of arithmetic.

use crate::convert::cast_back;
use crate::elementwise::norm::guard_norm;
use crate::prelude::*;

pub fn sum(cx: &mut Backward) -> Result<()> {
    let g = cx.output_grad(0)?;
    (0..cx.node.inputs.len()).try_for_each(|input| {
        cx.set_broadcast_grad(input, |cx| {
            if input == 1 && cx.node.is("Sub") { op!(cx, Neg(g)) } else { Ok(g.clone()) }
        })
    })
}

pub fn multiply(cx: &mut Backward) -> Result<()> {
    let g = cx.output_grad(0)?;
    (0..2).try_for_each(|input| cx.set_broadcast_grad(input, |cx| op!(cx, Mul(g, cx.input(1 - input)))))
}

pub fn divide(cx: &mut Backward) -> Result<()> {
    let (_, y, g) = cx.input_output_and_grad()?;
    let share = op!(cx, Div(g, cx.input(1)))?;
    cx.set_broadcast_grad(0, |_| Ok(share.clone()))?;
    cx.set_broadcast_grad(1, |cx| op!(cx, Neg(op!(cx, Mul(share, y))?)))
}

/// The gradients of `x^0` with respect to x and of `0^p` with respect to p are 0, where the formulas give NaN.
pub fn power(cx: &mut Backward) -> Result<()> {
    let mut values = cx.input_output_and_grad().map(|(x, y, g)| [x.into(), y.into(), g])?;
    if !cx.needs_grad(1) {
        guard_norm(cx, &mut values)?;
    }
    let [x, y, g] = &values;
    let (exponent, dtype) = (cx.input(1), cx.dtype(x)?);
    cx.set_broadcast_grad(0, |cx| {
        let exponent = cx.cast(exponent, dtype)?;
        let lower = op!(cx, Where(op!(cx, Equal(exponent, 0.0))?, 0.0, op!(cx, Sub(exponent, 1.0))?))?;
        op!(cx, Mul(op!(cx, Mul(g, exponent))?, op!(cx, Pow(x, lower))?))
    })?;
    cx.set_broadcast_grad(1, |cx| {
        let base = op!(cx, Where(op!(cx, Equal(x, 0.0))?, 1.0, x))?;
        let (wide, own) = (op!(cx, Mul(op!(cx, Mul(g, y))?, op!(cx, Log(base))?))?, cx.dtype(exponent)?);
        cast_back(cx, &wide, own)
    })
}
