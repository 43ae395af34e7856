//! Softmax's version adapters. Before opset 13, the operator spanned all the axes from `axis` on.

use crate::prelude::*;

pub const ADAPTERS: &[Adapter] =
    &[down(11, axis_from_front), up(13, softmax_of_rows), down(13, softmax_of_one_axis)];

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
    cx.replace_with([result])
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
    cx.replace_with([result])
}
