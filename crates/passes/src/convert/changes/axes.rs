//! Operators that work along axes.

use super::{Change, Rewrite, down, up};
use crate::prelude::*;

const REDUCTIONS: &str = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare";

pub(super) const CHANGES: &[Change] = &[
    down(11, "Compress Concat Flatten Hardmax LogSoftmax Softmax Split ArgMax ArgMin", axis_from_front),
    down(11, REDUCTIONS, axes_from_front),
    down(11, "ReduceSum Squeeze Unsqueeze", axes_from_front),
    up(13, "ReduceSum Squeeze Unsqueeze", |cx| cx.list_to_input("axes", 1)),
    down(13, "ReduceSum", reduce_by_attribute),
    down(13, "Squeeze Unsqueeze", |cx| {
        let changes_nothing = cx.node.is("Unsqueeze") && !cx.has_input(1);
        if changes_nothing { cx.give([cx.input(0)]) } else { cx.input_to_list(1, "axes") }
    }),
    up(18, REDUCTIONS, |cx| cx.list_to_input("axes", 1)),
    down(18, REDUCTIONS, reduce_by_attribute),
    up(13, "Hardmax LogSoftmax Softmax", softmax_of_rows),
    down(13, "Hardmax LogSoftmax Softmax", softmax_of_one_axis),
    down(12, "ArgMax ArgMin", last_extreme),
    up(10, "TopK", |cx| {
        cx.set_input(1, [cx.int("k")?])?;
        cx.remove("k");
        Ok(())
    }),
    down(10, "TopK", |cx| {
        let count = cx.take_ints(1)?.and_then(|counts| counts.first().copied());
        count.into_iter().for_each(|count| cx.set("k", count));
        Ok(())
    }),
    down(11, "TopK", |cx| {
        // A sorted result is one that needs no order too.
        cx.remove("sorted");
        Ok(())
    }),
    up(20, "DFT", |cx| {
        cx.set_input(2, Tensor::scalar(cx.int("axis")?))?;
        cx.remove("axis");
        Ok(())
    }),
    down(20, "DFT", |cx| {
        let axis = cx.take_ints(2)?.and_then(|axes| axes.first().copied()).unwrap_or(-2);
        let axis = cx.counted_from_front(&[axis], 0)?[0];
        cx.set("axis", axis);
        Ok(())
    }),
];

pub(super) fn axis_from_front(cx: &mut Rewrite) -> Result<()> {
    if let Ok(axis @ ..0) = cx.int("axis") {
        let axis = cx.counted_from_front(&[axis], 0)?[0];
        cx.set("axis", axis);
    }
    Ok(())
}

fn axes_from_front(cx: &mut Rewrite) -> Result<()> {
    if let Some(axes) = cx.list("axes") {
        let axes = cx.counted_from_front(&axes, if cx.node.is("Unsqueeze") { axes.len() } else { 0 })?;
        cx.set("axes", axes);
    }
    Ok(())
}

fn reduce_by_attribute(cx: &mut Rewrite) -> Result<()> {
    if !cx.has_input(1) && cx.int("noop_with_empty_axes")? != 0 {
        // Each element is reduced on its own.
        let x = cx.input(0);
        let alone = match cx.node.op_type.as_str() {
            "ReduceL1" | "ReduceL2" => op!(cx, Abs(x))?,
            "ReduceLogSum" => op!(cx, Log(x))?,
            "ReduceSumSquare" => op!(cx, Mul(x, x))?,
            _ => x,
        };
        return cx.give([alone]);
    }
    cx.remove("noop_with_empty_axes");
    cx.input_to_list(1, "axes")
}

fn is_last(cx: &Rewrite, axis: i64) -> bool {
    axis == -1 || cx.rank(&cx.input(0)).is_ok_and(|rank| axis.checked_add(1) == Some(rank as i64))
}

/// Whether all the axes after this one have size 1, so that spanning them too makes no difference.
fn ends_data(cx: &Rewrite, axis: i64) -> bool {
    let is_followed_by_ones = |shape: &[Dim]| {
        resolve_axis(axis, shape.len())
            .is_ok_and(|axis| shape[axis + 1..].iter().all(|size| *size == Dim::ONE))
    };
    is_last(cx, axis) || cx.dims(&cx.input(0)).is_ok_and(|shape| is_followed_by_ones(&shape))
}

/// Until opset 13 it spanned all the axes from `axis` on.
fn softmax_of_rows(cx: &mut Rewrite) -> Result<()> {
    let (x, axis) = (cx.input(0), cx.int("axis")?);
    if ends_data(cx, axis) {
        cx.set("axis", axis);
        return Ok(());
    }
    let rows = op!(cx, Flatten(x; axis = axis))?;
    cx.set_input(0, rows)?;
    cx.set("axis", 1);
    let result = op!(cx, Reshape(cx.emit()?[0], op!(cx, Shape(x))?; allowzero = 1))?;
    cx.give([result])
}

fn softmax_of_one_axis(cx: &mut Rewrite) -> Result<()> {
    let (x, axis) = (cx.input(0), cx.int("axis")?);
    if ends_data(cx, axis) {
        cx.set("axis", axis);
        return Ok(());
    }
    let rank = cx.rank(&x)?;
    let mut swap = signed(0..rank);
    swap.swap(resolve_axis(axis, rank)?, rank - 1);
    let swapped = op!(cx, Transpose(x; perm = swap.clone()))?;
    cx.set_input(0, swapped)?;
    cx.set("axis", rank as i64 - 1);
    let result = op!(cx, Transpose(cx.emit()?[0]; perm = swap))?;
    cx.give([result])
}

/// The last of equal extremes is the first from the other end.
fn last_extreme(cx: &mut Rewrite) -> Result<()> {
    if cx.int("select_last_index")? == 0 {
        return Ok(());
    }
    let (x, axis) = (cx.input(0), cx.int("axis")?);
    let reversed = op!(cx, Slice(x, [-1], [i64::MIN], [axis], [-1]))?;
    cx.set_input(0, reversed)?;
    cx.remove("select_last_index");
    let index = op!(cx, Sub(op!(cx, Sub(cx.size(&x, axis)?, 1))?, cx.emit()?[0]))?;
    cx.give([index])
}
