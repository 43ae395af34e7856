//! Between types, and between real and quantised numbers.

use sardonyx_tensor::TypeClass;

use super::{Change, Rewrite, down};
use crate::prelude::*;

pub(super) const CHANGES: &[Change] = &[
    // These matter only to 8-bit floats that came with them, and which the older versions refuse.
    down(19, "Cast CastLike QuantizeLinear", |cx| {
        cx.remove("saturate");
        Ok(())
    }),
    down(24, "Cast CastLike", |cx| {
        cx.remove("round_mode");
        Ok(())
    }),
    down(23, "DequantizeLinear QuantizeLinear", in_type_of_scale),
    down(21, "QuantizeLinear", |cx| {
        if let (Some(dtype), None) = (DType::from_code(cx.int("output_dtype")?), cx.node.input(2)) {
            let shape: Option<Vec<usize>> = cx.dims(&cx.input(1))?.iter().map(Dim::size).collect();
            cx.set_input(2, Tensor::zeros(dtype, &shape.map_or_else(|| cx.lacks("output_dtype"), Ok)?)?)?;
        }
        cx.remove("output_dtype");
        Ok(())
    }),
    down(13, "DequantizeLinear QuantizeLinear", |cx| {
        if cx.fact(&cx.input(1)).and_then(Fact::count) != Some(1) {
            return write_out(cx, Some(cx.int("axis")?));
        }
        cx.remove("axis");
        Ok(())
    }),
    down(10, "DequantizeLinear QuantizeLinear", |cx| write_out(cx, None)),
];

fn in_type_of_scale(cx: &mut Rewrite) -> Result<()> {
    let name = if cx.node.is("QuantizeLinear") { "precision" } else { "output_dtype" };
    if cx.dtype(&cx.input(1)).ok() == DType::from_code(cx.int(name)?) {
        cx.remove(name);
    }
    Ok(())
}

/// As arithmetic, with a scale for each place along `axis` if there is one.
fn write_out(cx: &mut Rewrite, axis: Option<i64>) -> Result<()> {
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
    cx.give([result])
}
