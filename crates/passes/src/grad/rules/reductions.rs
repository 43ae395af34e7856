use super::Rule;
use super::arithmetic::is_extreme;
use crate::grad::backward::Backward;
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "CumSum" => running_sum,
        "LogSoftmax" | "Softmax" => softmax,
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean"
        | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => |r| r.give(0, reduction),
        _ => return None,
    })
}

fn reduction(r: &mut Backward) -> Result<String> {
    let (x, y, g) = r.xyg()?;
    let (axes, is_noop) = (r.input(1), r.int("noop_with_empty_axes")?);
    let lists_axes = !axes.is_empty() && r.fact(axes).and_then(Fact::count) != Some(0);
    let needs_axes_back = lists_axes && r.int("keepdims")? == 0;
    let [kept, g] =
        [y, &g].map(|value| if needs_axes_back { op!(r, Unsqueeze(value, axes)) } else { Ok(value.into()) });
    let (kept, g, dtype) = (kept?, g?, r.dtype(x)?);
    let along = |r: &mut Backward, op_type: &str, value: &str| op!(r, (op_type)(value, axes; noop_with_empty_axes = is_noop));
    let spread = |r: &mut Backward, value: String| op!(r, Expand(value, op!(r, Shape(x))?));
    match r.node.op_type.as_str() {
        "ReduceL1" => op!(r, Mul(g, op!(r, Sign(x))?)),
        "ReduceL2" => {
            let is_zero = op!(r, Equal(kept, 0.0))?;
            let direction = op!(r, Div(x, op!(r, Where(is_zero, 1.0, kept))?))?;
            op!(r, Mul(direction, op!(r, Where(is_zero, 0.0, g))?))
        }
        "ReduceLogSum" => op!(r, Div(g, along(r, "ReduceSum", x)?)).and_then(|share| spread(r, share)),
        "ReduceLogSumExp" => {
            // These sum to 1 only if the result is small enough to keep the digits of the logarithm.
            let powers = op!(r, Exp(op!(r, Sub(x, kept))?))?;
            let sum = along(r, "ReduceSum", &powers)?;
            op!(r, Mul(powers, op!(r, Div(g, op!(r, Where(op!(r, IsNaN(sum))?, 1.0, sum))?))?))
        }
        "ReduceMax" | "ReduceMin" => {
            let chosen = is_extreme(r, x, &kept)?;
            let counts = r.cast(&chosen, dtype)?;
            op!(r, Where(chosen, op!(r, Div(g, along(r, "ReduceSum", &counts)?))?, 0.0))
        }
        "ReduceMean" => {
            let count = op!(r, Div(op!(r, Size(x))?, op!(r, Max(op!(r, Size(y))?, 1))?))?;
            op!(r, Div(g, r.cast(&count, dtype)?)).and_then(|share| spread(r, share))
        }
        // The product of the others. A single zero among them stays a factor, for the sake of the second gradient.
        "ReduceProd" => {
            let is_zero = op!(r, Equal(x, 0.0))?;
            let (zeros, nonzero) = (r.cast(&is_zero, dtype)?, op!(r, Where(is_zero, 1.0, x))?);
            let others = op!(r, Div(op!(r, Mul(g, along(r, "ReduceProd", &nonzero)?))?, nonzero))?;
            let of_others = |r: &mut Backward, own: &str| op!(r, Sub(along(r, "ReduceSum", own)?, own));
            let (count, zero) = (of_others(r, &zeros)?, op!(r, Where(is_zero, x, 0.0))?);
            let factor = op!(r, Where(op!(r, Equal(count, 1.0))?, of_others(r, &zero)?, 0.0))?;
            let scaled = op!(r, Mul(op!(r, Where(op!(r, IsInf(others))?, 0.0, others))?, factor))?;
            op!(r, Where(op!(r, Equal(count, 0.0))?, others, scaled))
        }
        "ReduceSumSquare" => op!(r, Mul(x, op!(r, Add(g, g))?)),
        _ => spread(r, g),
    }
}

fn softmax(r: &mut Backward) -> Result<()> {
    let ((_, y, g), axes) = (r.xyg()?, [r.int("axis")?]);
    r.give(0, |r| match r.node.is("Softmax") {
        true => {
            // PyTorch exports attention as a Softmax whose fully masked rows, which are NaN, are then replaced.
            let y = op!(r, Where(op!(r, And(op!(r, IsNaN(y))?, op!(r, Equal(g, 0.0))?))?, 0.0, y))?;
            op!(r, Mul(y, op!(r, Sub(g, op!(r, ReduceSum(op!(r, Mul(g, y))?, axes))?))?))
        }
        false => op!(r, Sub(g, op!(r, Mul(op!(r, Exp(y))?, op!(r, ReduceSum(g, axes))?))?)),
    })
}

fn running_sum(r: &mut Backward) -> Result<()> {
    let (g, is_forward) = (r.gradient(0)?, i64::from(r.int("reverse")? == 0));
    r.give(0, |r| op!(r, CumSum(g, r.input(1); exclusive = r.int("exclusive")?, reverse = is_forward)))
}
