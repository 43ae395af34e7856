//! Operators that make, reshape, cut and index tensors.

use sardonyx_ir::resolve_axes;

use super::axes::axis_from_front;
use super::{Change, Rewrite, down, up};
use crate::prelude::*;

pub(super) const CHANGES: &[Change] = &[
    down(12, "Constant", constant_as_tensor),
    down(9, "ConstantOfShape", |cx| {
        let filler = match cx.node.attribute("value") {
            Some(AttributeValue::Tensor(value)) => value.weight.tensor()?.reshape(&[])?,
            _ => Tensor::scalar(0f32),
        };
        let filled = op!(cx, Expand(filler, cx.input(0)))?;
        cx.give([filled])
    }),
    down(11, "Range", range),
    down(15, "Shape", whole_shape),
    down(14, "Reshape", reshape_without_zeros),
    up(10, "Slice", |cx| {
        ["starts", "ends", "axes"]
            .into_iter()
            .zip(1..)
            .try_for_each(|(name, index)| cx.list_to_input(name, index))
    }),
    down(10, "Slice", slice_by_attributes),
    down(11, "Slice", |cx| match cx.ints(&cx.input(3)) {
        Ok(axes) if axes.iter().any(|&axis| axis < 0) => {
            cx.set_input(3, Tensor::vector(cx.counted_from_front(&axes, 0)?).cast(cx.dtype(&cx.input(3))?)?)
        }
        _ => Ok(()),
    }),
    up(13, "Split", |cx| cx.list_to_input("split", 1)),
    down(13, "Split", split_by_attribute),
    up(18, "Split", |cx| {
        if !cx.has_input(1) {
            cx.node.inputs.truncate(1);
            cx.set("num_outputs", cx.node.outputs.len() as i64);
        }
        Ok(())
    }),
    down(18, "Split", split_unevenly),
    up(11, "Pad", |cx| {
        if cx.float("value")? != 0.0 {
            cx.set_input(2, cx.float("value")?)?;
        }
        cx.remove("value");
        cx.list_to_input("pads", 1)
    }),
    down(11, "Pad", pad_by_attributes),
    down(18, "Pad", pad_every_axis),
    down(19, "Pad", pad_by_wrapping),
    down(11, "Gather", indices_from_front),
    down(29, "GatherND ScatterND", |cx| {
        let indices = cx.input(1);
        let wide = cx.cast(&indices, DType::I64)?;
        cx.set_input(1, wide)?;
        check_reduction(cx, &["mean"])
    }),
    down(29, "ScatterElements", |cx| check_reduction(cx, &["mean"])),
    down(18, "ScatterElements ScatterND", |cx| check_reduction(cx, &["max", "min"])),
    up(11, "Scatter", |cx| rename(cx, "ScatterElements")),
    down(11, "ScatterElements", |cx| indices_from_front(cx).and_then(|()| rename(cx, "Scatter"))),
    up(11, "OneHot", one_hot),
    down(11, "OneHot", one_hot),
];

fn rename(cx: &mut Rewrite, op_type: &str) -> Result<()> {
    cx.node.op_type = op_type.into();
    let outputs = cx.emit()?;
    cx.give(outputs)
}

fn check_reduction(cx: &mut Rewrite, too_new: &[&str]) -> Result<()> {
    match cx.text("reduction") {
        Ok(reduction) if too_new.contains(&reduction.as_str()) => {
            cx.lacks(&format!("reduction {reduction:?}"))
        }
        _ => Ok(()),
    }
}

fn constant_as_tensor(cx: &mut Rewrite) -> Result<()> {
    if cx.node.attributes.iter().any(|attribute| attribute.name.starts_with("value_")) {
        let value = cx.tensor(cx.node.output(0).unwrap_or_default())?;
        cx.node.attributes = vec![Attribute::new("value", value.into())];
    }
    Ok(())
}

/// NonZero counts the elements of a vector of ones.
fn range(cx: &mut Rewrite) -> Result<()> {
    let [start, limit, step] = [0, 1, 2].map(|index| cx.input(index));
    // The span is rounded to the operator's own type, and the quotient is not.
    let (dtype, real) = (cx.dtype(&start)?, DType::F64);
    let stash = cx.int("stash_type").ok().and_then(DType::from_code).unwrap_or(DType::F32);
    let working = if dtype.is_half() { stash } else { dtype };
    let span = op!(cx, Sub(cx.cast(&limit, working)?, cx.cast(&start, working)?))?;
    let mut span = cx.cast(&span, real)?;
    if dtype.is_integer() && !cx.ints(&start).is_ok_and(|start| start == [0]) {
        // From one side of zero to the other, it may be more than the integers hold.
        let crosses = op!(cx, Xor(op!(cx, Less(start, 0))?, op!(cx, Less(limit, 0))?))?;
        let mut wide = |name: &str| cx.cast(name, real);
        let (low, high) = (wide(&start)?, wide(&limit)?);
        span = op!(cx, Where(crosses, op!(cx, Sub(high, low))?, span))?;
    }
    let steps = op!(cx, Div(span, cx.cast(&step, real)?))?;
    let whole = cx.cast(&steps, DType::I64)?;
    let has_rest = op!(cx, Less(cx.cast(&whole, real)?, steps))?;
    let count = op!(cx, Max(op!(cx, Add(whole, cx.cast(&has_rest, DType::I64)?))?, 0))?;
    let ones = op!(cx, ConstantOfShape(op!(cx, Reshape(count, [1]))?; value = Tensor::vector(vec![true])))?;
    let positions = op!(cx, Squeeze(op!(cx, NonZero(ones))?, [0]))?;
    let wide = if dtype.is_float() { real } else { dtype };
    let offsets = op!(cx, Mul(cx.cast(&positions, wide)?, cx.cast(&step, wide)?))?;
    let values = op!(cx, Add(offsets, cx.cast(&start, wide)?))?;
    let values = cx.cast(&values, dtype)?;
    cx.give([values])
}

fn whole_shape(cx: &mut Rewrite) -> Result<()> {
    let (start, end) = (cx.int("start")?, cx.int("end").unwrap_or(i64::MAX));
    if (start, end) == (0, i64::MAX) {
        cx.remove("end");
        return Ok(());
    }
    let part = op!(cx, Slice(op!(cx, Shape(cx.input(0)))?, [start], [end]))?;
    cx.give([part])
}

/// Without `allowzero`, a 0 stands for the size that the data has on that axis.
fn reshape_without_zeros(cx: &mut Rewrite) -> Result<()> {
    let allows_zero = cx.int("allowzero")? != 0;
    cx.remove("allowzero");
    if !allows_zero || zeros_mean_the_same(cx) {
        return Ok(());
    }
    // So the data is first given a size of 0 wherever the new shape has one, which only empty data can meet.
    let (x, shape) = (cx.input(0), cx.input(1));
    let rank = cx.fact(&shape).and_then(Fact::count).map_or_else(|| cx.lacks("sizes of 0"), Ok)?;
    sardonyx_tensor::check_rank(rank)?;
    let flat = (0..rank).map(|axis| if axis + 1 == rank { -1 } else { 1 }).collect::<Vec<i64>>();
    let is_filled = op!(cx, Not(op!(cx, Equal(shape, 0))?))?;
    let alike = op!(cx, Expand(op!(cx, Reshape(x, flat))?, cx.cast(&is_filled, DType::I64)?))?;
    cx.set_input(0, alike)
}

fn zeros_mean_the_same(cx: &Rewrite) -> bool {
    let old = cx.dims(&cx.input(0)).ok();
    let is_positive = |size: &Dim| Dim::ONE.at_most(size) == Some(true);
    if old.as_ref().is_some_and(|old| old.iter().all(is_positive)) {
        return true;
    }
    let Some(asked) = cx.fact(&cx.input(1)).and_then(Fact::sizes) else { return false };
    asked.iter().enumerate().all(|(axis, size)| {
        let own = old.as_ref().and_then(|old| old.get(axis)).filter(|own| !own.is_unknown());
        let is_multiple = own
            .is_some_and(|own| own == size || size.div_exact(own).is_some_and(|factor| is_positive(&factor)));
        is_multiple || size.equals(&Dim::ZERO) == Some(false)
    })
}

fn slice_by_attributes(cx: &mut Rewrite) -> Result<()> {
    if cx.take_ints(4)?.is_some_and(|steps| steps.iter().any(|&step| step != 1)) {
        return cx.lacks("steps");
    }
    ["starts", "ends", "axes"]
        .into_iter()
        .zip(1..)
        .try_for_each(|(name, index)| cx.input_to_list(index, name))
}

fn split_by_attribute(cx: &mut Rewrite) -> Result<()> {
    let (x, lengths, axis) = (cx.input(0), cx.input(1), cx.int("axis")?);
    if !cx.has_input(1) || cx.tensor(&lengths).is_ok() {
        return cx.input_to_list(1, "split");
    }
    let (mut start, mut parts) = (cx.constant(Tensor::vector(vec![0i64])), Vec::new());
    for part in 0..cx.node.outputs.len() as i64 {
        let end = op!(cx, Add(start, op!(cx, Gather(lengths, [part]))?))?;
        parts.push(op!(cx, Slice(x, start, end, [axis]))?);
        start = end;
    }
    cx.give(parts)
}

/// With `num_outputs`, the last part may be shorter.
fn split_unevenly(cx: &mut Rewrite) -> Result<()> {
    let (Ok(parts @ 1..), x, axis) = (cx.int("num_outputs"), cx.input(0), cx.int("axis")?) else {
        return Ok(());
    };
    ensure!(parts == cx.node.outputs.len() as i64, "its num_outputs is not the number of its outputs");
    cx.remove("num_outputs");
    let size = cx.dims(&x).and_then(|shape| Ok(shape[resolve_axis(axis, shape.len())?].clone()));
    if size.is_ok_and(|size| size.div_exact(&parts.into()).is_some()) {
        return Ok(());
    }
    let size = cx.size(&x, axis)?;
    let each = op!(cx, Div(op!(cx, Add(size, parts - 1))?, parts))?;
    let ends = op!(cx, Min(op!(cx, Mul(each, (1..=parts).collect::<Vec<_>>()))?, size))?;
    let starts = op!(cx, Min(op!(cx, Mul(each, (0..parts).collect::<Vec<_>>()))?, size))?;
    let lengths = op!(cx, Sub(ends, starts))?;
    cx.set_input(1, lengths)
}

fn pad_by_attributes(cx: &mut Rewrite) -> Result<()> {
    if cx.has_input(2) {
        match cx.fact(&cx.input(2)).and_then(Fact::scalar) {
            Some(value) if value.is_nan() || f64::from(value as f32) == value => {
                cx.set("value", value as f32)
            }
            _ => return cx.lacks("filler but a constant of float32"),
        }
    }
    cx.node.inputs.truncate(2);
    cx.input_to_list(1, "pads")
}

fn pad_every_axis(cx: &mut Rewrite) -> Result<()> {
    if cx.node.input(3).is_none() {
        return Ok(());
    }
    let (pads, axes, rank) = (cx.input(1), cx.input(3), cx.rank(&cx.input(0))? as i64);
    let axes = cx.cast(&axes, DType::I64)?;
    let axes = op!(cx, Mod(op!(cx, Add(axes, rank))?, rank))?;
    let places = op!(cx, Concat(axes, op!(cx, Add(axes, rank))?; axis = 0))?;
    let all = op!(cx, ScatterElements(vec![0i64; 2 * rank as usize], places, pads))?;
    cx.set_input(1, all)?;
    cx.set_input(3, "")
}

fn pad_by_wrapping(cx: &mut Rewrite) -> Result<()> {
    if cx.text("mode")? != "wrap" {
        return Ok(());
    }
    let (mut x, pads, rank) = (cx.input(0), cx.input(1), cx.rank(&cx.input(0))?);
    let axes = cx.take_ints(3)?.map_or(Ok(signed(0..rank)), |axes| resolve_axes(&axes, rank).map(signed))?;
    for (index, &axis) in (0..).zip(&axes) {
        let (before, after) =
            (op!(cx, Gather(pads, index))?, op!(cx, Gather(pads, index + axes.len() as i64))?);
        if [&before, &after].iter().all(|pad| cx.ints(pad).is_ok_and(|pad| pad == [0])) {
            continue;
        }
        // What negative pads remove is gone before the rest wraps round.
        let (first, cut) = (op!(cx, Max(op!(cx, Neg(before))?, 0))?, op!(cx, Min(after, 0))?);
        let kept = op!(cx, Add(op!(cx, Sub(cx.size(&x, axis)?, first))?, cut))?;
        let (start, end) =
            (op!(cx, Neg(op!(cx, Max(before, 0))?))?, op!(cx, Add(kept, op!(cx, Max(after, 0))?))?);
        let places = op!(cx, Add(op!(cx, Mod(op!(cx, Range(start, end, 1))?, kept))?, first))?;
        x = op!(cx, Gather(x, places; axis = axis))?;
    }
    cx.give([x])
}

/// Older versions are silent on negative indices, so those that may be negative are counted from the front.
fn indices_from_front(cx: &mut Rewrite) -> Result<()> {
    axis_from_front(cx)?;
    let (x, indices, axis) = (cx.input(0), cx.input(1), cx.int("axis")?);
    let known = cx.ints(&indices).map(|known| known.into_iter().map(Dim::Known).collect());
    let known = known.ok().or_else(|| cx.fact(&indices)?.sizes());
    if known.is_some_and(|known| known.iter().all(|index| index.is_negative() == Some(false))) {
        return Ok(());
    }
    // Only floats can be compared in every opset.
    let is_negative = op!(cx, Less(cx.cast(&indices, DType::F32)?, 0))?;
    let offsets = op!(cx, Mul(cx.cast(&is_negative, DType::I64)?, cx.size(&x, axis)?))?;
    let indices = op!(cx, Add(cx.cast(&indices, DType::I64)?, offsets))?;
    cx.set_input(1, indices)
}

/// A negative index counts from the end since opset 11, and was out of range before.
fn one_hot(cx: &mut Rewrite) -> Result<()> {
    let (indices, depth) = (cx.input(0), cx.input(1));
    if cx.int("axis")? < -1 {
        let axis = cx.counted_from_front(&[cx.int("axis")?], 1)?[0];
        cx.set("axis", axis);
    }
    if cx.ints(&indices).is_ok_and(|known| known.iter().all(|&index| index >= 0)) {
        return Ok(());
    }
    let indices = cx.cast(&indices, DType::I64)?;
    let depth = op!(cx, Reshape(cx.cast(&depth, DType::I64)?, Vec::new()))?;
    let moved = if cx.opset < 11 { op!(cx, Add(indices, depth))? } else { depth };
    let indices = op!(cx, Where(op!(cx, Less(indices, 0))?, moved, indices))?;
    cx.set_input(0, indices)
}
