use super::Rule;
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
        "ReduceL2" => op!(r, Mul(x, op!(r, Div(g, op!(r, Where(op!(r, Equal(kept, 0.0))?, 1.0, kept))?))?)),
        "ReduceLogSum" => op!(r, Div(g, along(r, "ReduceSum", x)?)).and_then(|share| spread(r, share)),
        "ReduceLogSumExp" => op!(r, Mul(g, op!(r, Exp(op!(r, Sub(x, kept))?))?)),
        "ReduceMax" | "ReduceMin" => {
            let chosen = op!(r, Cast(op!(r, Equal(x, kept))?; to = dtype))?;
            op!(r, Mul(chosen, op!(r, Div(g, along(r, "ReduceSum", &chosen)?))?))
        }
        "ReduceMean" => {
            let count = op!(r, Div(op!(r, Size(x))?, op!(r, Max(op!(r, Size(y))?, 1))?))?;
            op!(r, Div(g, r.cast(&count, dtype)?)).and_then(|share| spread(r, share))
        }
        // The product of the others, which is zero wherever one of those is.
        "ReduceProd" => {
            let is_zero = op!(r, Equal(x, 0.0))?;
            let (zeros, nonzero) = (r.cast(&is_zero, dtype)?, op!(r, Where(is_zero, 1.0, x))?);
            let others = op!(r, Div(op!(r, Mul(g, along(r, "ReduceProd", &nonzero)?))?, nonzero))?;
            op!(r, Where(op!(r, Equal(along(r, "ReduceSum", &zeros)?, zeros))?, others, 0.0))
        }
        "ReduceSumSquare" => op!(r, Mul(x, op!(r, Add(g, g))?)),
        _ => spread(r, g),
    }
}

fn softmax(r: &mut Backward) -> Result<()> {
    let ((_, y, g), axes) = (r.xyg()?, [r.int("axis")?]);
    r.give(0, |r| match r.node.is("Softmax") {
        true => op!(r, Mul(y, op!(r, Sub(g, op!(r, ReduceSum(op!(r, Mul(g, y))?, axes))?))?)),
        false => op!(r, Sub(g, op!(r, Mul(op!(r, Exp(y))?, op!(r, ReduceSum(g, axes))?))?)),
    })
}

fn running_sum(r: &mut Backward) -> Result<()> {
    let (g, is_forward) = (r.gradient(0)?, i64::from(r.int("reverse")? == 0));
    r.give(0, |r| op!(r, CumSum(g, r.input(1); exclusive = r.int("exclusive")?, reverse = is_forward)))
}
