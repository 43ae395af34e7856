//! Version adapters of arithmetic and comparisons.

use crate::prelude::*;

/// Before opset 7, broadcasting needed the attribute `broadcast`.
pub const LEGACY_BROADCAST: Adapter = up(7, |cx| {
    if cx.int("broadcast")? == 0 {
        cx.remove("axis");
    }
    cx.discard("broadcast")
});

pub fn strict_or_equal(cx: &mut Rewrite) -> Result<()> {
    let (operands, strict) = (cx.node.inputs.clone(), cx.node.op_type.replace("OrEqual", ""));
    let either = op!(cx, Or(op!(cx, (&strict)(..operands))?, op!(cx, Equal(..operands))?))?;
    cx.replace_with([either])
}

pub fn equal_floats(cx: &mut Rewrite) -> Result<()> {
    let (a, b) = (cx.input(0), cx.input(1));
    if !cx.dtype(&a).is_ok_and(DType::is_float) {
        return Ok(());
    }
    let ordered = op!(cx, Or(op!(cx, Less(a, b))?, op!(cx, Greater(a, b))?))?;
    let unordered = op!(cx, Or(op!(cx, IsNaN(a))?, op!(cx, IsNaN(b))?))?;
    let equal = op!(cx, Not(op!(cx, Or(ordered, unordered))?))?;
    cx.replace_with([equal])
}

/// Before opset 12 Pow takes only floats, but a small constant power of integers decomposes into Muls.
pub fn power_of_integers(cx: &mut Rewrite) -> Result<()> {
    let (x, exponent) =
        (cx.input(0), cx.fact(&cx.input(1)).filter(|fact| fact.rank() == Some(0)).and_then(Fact::scalar));
    let count = exponent.filter(|count| (1.0..=8.0).contains(count) && count.fract() == 0.0);
    let Some(count) = count.filter(|_| cx.dtype(&x).is_ok_and(DType::is_integer)) else { return Ok(()) };
    let power = (1..count as usize).try_fold(x.clone(), |power, _| op!(cx, Mul(power, x)))?;
    cx.replace_with([power])
}
