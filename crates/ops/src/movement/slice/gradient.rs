//! Slice's gradient.

use crate::indexing::grad_by_tracing;
use crate::prelude::*;

pub fn input_grad(cx: &mut Backward) -> Result<String> {
    let ((x, y, g), starts) = (cx.input_output_and_grad()?, cx.input(1));
    let is_dense = cx
        .node
        .input(4)
        .is_none_or(|steps| cx.ints(steps).is_ok_and(|steps| steps.iter().all(|&step| step == 1)));
    let axes = match cx.node.input(3) {
        Some(axes) => cx.ints(axes).ok(),
        None => {
            let count = cx.fact(starts).and_then(Fact::count);
            count.map(|count| sardonyx_tensor::check_rank(count).map(|()| signed(0..count))).transpose()?
        }
    };
    let Some(axes) = axes.filter(|_| is_dense) else { return grad_by_tracing(cx) };
    let [sizes, lengths] = [x, y].map(|value| op!(cx, Gather(op!(cx, Shape(value))?, axes)));
    let (sizes, starts) = (sizes?, cx.cast(starts, DType::I64)?);
    let starts = op!(cx, Where(op!(cx, Less(starts, 0))?, op!(cx, Add(starts, sizes))?, starts))?;
    let before = op!(cx, Min(op!(cx, Max(starts, 0))?, sizes))?;
    let after = op!(cx, Sub(op!(cx, Sub(sizes, before))?, lengths?))?;
    let padded = op!(cx, Pad(g, op!(cx, Concat(before, after; axis = 0i64))?, "", axes))?;
    cx.reshape_like(&padded, x)
}
