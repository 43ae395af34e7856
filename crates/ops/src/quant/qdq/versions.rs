//! The version adapters that QuantizeLinear and DequantizeLinear share.

use crate::prelude::*;

pub const OTHER_TYPES: Adapter = down(23, in_type_of_scale);

pub const PER_AXIS: Adapter = down(13, |cx| match cx.fact(&cx.input(1)).and_then(Fact::count) {
    Some(1) => cx.discard("axis"),
    _ => as_arithmetic(cx, Some(cx.int("axis")?)),
});

pub const FIRST: Adapter = down(10, |cx| as_arithmetic(cx, None));

fn in_type_of_scale(cx: &mut Rewrite) -> Result<()> {
    let name = if cx.node.is("QuantizeLinear") { "precision" } else { "output_dtype" };
    if cx.dtype(&cx.input(1)).ok() == DType::from_code(cx.int(name)?) {
        cx.remove(name);
    }
    Ok(())
}

/// Decomposes the node into float arithmetic, with per-axis scales if `axis` is given.
fn as_arithmetic(cx: &mut Rewrite, axis: Option<i64>) -> Result<()> {
    let x = cx.input(0);
    let trailing = match axis.filter(|_| cx.rank(&cx.input(1)) != Ok(0)) {
        Some(axis) => cx.rank(&x)? - resolve_axis(axis, cx.rank(&x)?)? - 1,
        None => 0,
    };
    let mut aligned = |index: usize| match cx.node.input(index).map(String::from) {
        Some(name) => {
            let real = cx.cast(&name, DType::F32)?;
            if trailing == 0 { Ok(real) } else { op!(cx, Unsqueeze(real, signed(1..=trailing))) }
        }
        None => Ok(cx.constant(Tensor::scalar(0f32))),
    };
    let (scale, zero) = (aligned(1)?, aligned(2)?);
    let (real, dtype) = (cx.cast(&x, DType::F32)?, cx.dtype(cx.node.output(0).unwrap_or_default())?);
    let result = if cx.node.is("DequantizeLinear") {
        op!(cx, Mul(op!(cx, Sub(real, zero))?, scale))?
    } else if dtype.is_integer() && dtype.bits() == 8 {
        let (low, high) = if dtype.class() == TypeClass::Signed { (-128, 127) } else { (0, 255) };
        let steps = op!(cx, Round(op!(cx, Div(real, scale))?))?;
        op!(cx, Clip(op!(cx, Add(steps, zero))?, low, high))?
    } else {
        return cx.lacks(&format!("output of {dtype}"));
    };
    let result = cx.cast(&result, dtype)?;
    cx.replace_with([result])
}
