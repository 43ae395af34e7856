use sardonyx_tensor::{bf16, f16};

use super::{Binary, Unary};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Clip", clip)
    .quantization(Quantization::Clamps { commutes_with_scale: false })
    .adapters(&[up(11, clip_by_inputs), down(11, clip_by_attributes), down(12, without_int32)])
    .gradient(backward)
    .with_properties(Properties::SELECTS)];

/// Inputs: the data, and optionally `min` and `max`. If `min > max`, the result is `max`.
fn clip(node: &mut NodeReader) -> Result<Lowering> {
    for (name, input) in [("min", 1), ("max", 2)] {
        if let Some(bound) = node.float(name)? {
            node.supply_input(input, Tensor::scalar(bound));
        }
    }
    lowering(|to, inputs| {
        let mut x = inputs.get(0)?;
        let dtype = to.dtype(x);
        let mut bound = |input: usize, sign: f64| match (inputs.optional(input), largest_finite(dtype)) {
            (Some(bound), _) => {
                let bound = to.cast(bound, dtype)?;
                to.to_scalar(bound, "a bound").map(Some)
            }
            (None, largest) => largest.map(|largest| to.scalar(sign * largest, dtype)).transpose(),
        };
        let (low, high) = (bound(1, -1.0)?, bound(2, 1.0)?);

        let single = |bound: Option<ValueId>| {
            to.fact(bound?).scalar().filter(|bound| !bound.is_nan()).map(|bound| bound as f32)
        };
        if let (DType::F32 | DType::F16 | DType::BF16, Some(low), Some(high)) =
            (dtype, single(low), single(high))
        {
            return to.add(Unary(UnaryFn::Clamp { low, high }), [x]);
        }
        for (combine, bound) in [(Binary::MAX, low), (Binary::MIN, high)] {
            if let Some(bound) = bound {
                x = to.add(combine, [x, bound])?;
            }
        }
        Ok(x)
    })
}

/// The default bounds are the type's finite extremes, so an infinity is clipped too.
fn largest_finite(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F16 => Some(f16::MAX.into()),
        DType::BF16 => Some(bf16::MAX.into()),
        DType::F32 => Some(f32::MAX.into()),
        DType::F64 => Some(f64::MAX),
        _ => None,
    }
}

fn clip_by_inputs(cx: &mut Rewrite) -> Result<()> {
    for (name, index) in [("min", 1), ("max", 2)] {
        // The attribute defaults to float32's extreme, which a float64 input must be given explicitly.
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

/// Rejects int32. A cast to float64 would be exact, but ONNX Runtime has no float64 Clip before opset 12.
fn without_int32(cx: &mut Rewrite) -> Result<()> {
    if cx.dtype(&cx.input(0)) == Ok(DType::I32) { cx.lacks("integers") } else { Ok(()) }
}

/// A value that is at a bound keeps its gradient.
fn backward(cx: &mut Backward) -> Result<()> {
    let (x, y, g) = cx.input_output_and_grad()?;
    let is_kept = op!(cx, Equal(x, y))?;
    cx.set_grad(0, |cx| op!(cx, Where(is_kept, g, 0.0)))?;
    let mut rest = op!(cx, Where(is_kept, 0.0, g))?;
    // If the bounds are equal, the upper one gets the gradient.
    for bound in [2, 1] {
        let Some(limit) = cx.node.input(bound) else { continue };
        let is_reached = op!(cx, Equal(y, limit))?;
        cx.set_broadcast_grad(bound, |cx| op!(cx, Where(is_reached, rest, 0.0)))?;
        rest = op!(cx, Where(is_reached, 0.0, rest))?;
    }
    Ok(())
}
