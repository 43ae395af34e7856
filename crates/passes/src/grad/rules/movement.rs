//! Operators that move whole stretches of elements.

use super::Rule;
use super::indexing::by_tracing;
use crate::grad::backward::{Backward, filled};
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "Concat" => concat,
        "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze" => {
            |r| r.give(0, |r| r.xyg().and_then(|(x, _, g)| r.shaped_like(&g, x)))
        }
        "Pad" => pad,
        "Slice" => |r| r.give(0, slice),
        "Split" => |r| r.give(0, split),
        "Transpose" => |r| r.give(0, transpose),
        "Trilu" => |r| r.give(0, |r| r.gradient(0).and_then(|g| r.again(&[(0, &g)]))),
        _ => return None,
    })
}

fn transpose(r: &mut Backward) -> Result<String> {
    let (g, order) = (r.gradient(0)?, r.list("perm", 0, 0));
    if order.is_empty() {
        return op!(r, Transpose(g));
    }
    let mut back = signed(0..order.len());
    back.sort_by_key(|&axis| order[axis as usize].rem_euclid(order.len() as i64));
    op!(r, Transpose(g; perm = back))
}

fn concat(r: &mut Backward) -> Result<()> {
    let (g, axes, mut start) = (r.gradient(0)?, [r.int("axis")?], r.constant(Tensor::vector(vec![0i64])));
    for input in 0..r.node.inputs.len() {
        let end = op!(r, Add(start, op!(r, Gather(op!(r, Shape(r.input(input)))?, axes))?))?;
        r.give(input, |r| {
            op!(r, Slice(g, start, end, axes)).and_then(|part| r.shaped_like(&part, r.input(input)))
        })?;
        start = end;
    }
    Ok(())
}

fn split(r: &mut Backward) -> Result<String> {
    let parts = (0..r.node.outputs.len()).map(|output| r.gradient(output)).collect::<Result<Vec<_>>>()?;
    op!(r, Concat(..parts; axis = r.int("axis")?))
}

fn slice(r: &mut Backward) -> Result<String> {
    let ((x, y, g), starts) = (r.xyg()?, r.input(1));
    let is_dense = r
        .node
        .input(4)
        .is_none_or(|steps| r.ints(steps).is_ok_and(|steps| steps.iter().all(|&step| step == 1)));
    let axes = match r.node.input(3) {
        Some(axes) => r.ints(axes).ok(),
        None => {
            let count = r.fact(starts).and_then(Fact::count);
            count.map(|count| sardonyx_tensor::check_rank(count).map(|()| signed(0..count))).transpose()?
        }
    };
    let Some(axes) = axes.filter(|_| is_dense) else { return by_tracing(r) };
    let [sizes, lengths] = [x, y].map(|value| op!(r, Gather(op!(r, Shape(value))?, axes)));
    let (sizes, starts) = (sizes?, r.cast(starts, DType::I64)?);
    let starts = op!(r, Where(op!(r, Less(starts, 0))?, op!(r, Add(starts, sizes))?, starts))?;
    let before = op!(r, Min(op!(r, Max(starts, 0))?, sizes))?;
    let after = op!(r, Sub(op!(r, Sub(sizes, before))?, lengths?))?;
    let padded = op!(r, Pad(g, op!(r, Concat(before, after; axis = 0i64))?, "", axes))?;
    r.shaped_like(&padded, x)
}

fn pad(r: &mut Backward) -> Result<()> {
    if r.text("mode")? != "constant" {
        r.pass_over(2);
        return r.give(0, by_tracing);
    }
    let (x, _, g) = r.xyg()?;
    r.give(0, |r| {
        op!(r, Pad(g, op!(r, Neg(r.input(1)))?, "", r.input(3))).and_then(|inner| r.shaped_like(&inner, x))
    })?;
    r.give_summed(2, |r| {
        let (zeros, one) = (r.zeros(x)?, filled_like_input(r, 2)?);
        op!(r, Mul(g, r.again(&[(0, &zeros), (2, &one)])?))
    })
}

fn filled_like_input(r: &mut Backward, input: usize) -> Result<String> {
    let like = r.input(input);
    filled(r, like, 1.0)
}
