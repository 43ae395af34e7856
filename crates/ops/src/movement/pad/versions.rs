//! Pad's version adapters.

use crate::prelude::*;

pub const ADAPTERS: &[Adapter] = &[
    up(11, |cx| {
        if cx.float("value")? != 0.0 {
            cx.set_input(2, cx.float("value")?)?;
        }
        cx.remove("value");
        cx.list_to_input("pads", 1)
    }),
    down(11, pad_by_attributes),
    down(18, pad_every_axis),
    down(19, pad_by_wrapping),
];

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
        // Negative pads crop first, and only the remaining elements wrap round.
        let (first, cut) = (op!(cx, Max(op!(cx, Neg(before))?, 0))?, op!(cx, Min(after, 0))?);
        let kept = op!(cx, Add(op!(cx, Sub(cx.size(&x, axis)?, first))?, cut))?;
        let (start, end) =
            (op!(cx, Neg(op!(cx, Max(before, 0))?))?, op!(cx, Add(kept, op!(cx, Max(after, 0))?))?);
        let places = op!(cx, Add(op!(cx, Mod(op!(cx, Range(start, end, 1))?, kept))?, first))?;
        x = op!(cx, Gather(x, places; axis = axis))?;
    }
    cx.replace_with([x])
}
