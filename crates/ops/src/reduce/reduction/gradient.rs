//! The gradients of the reductions.

use super::{Reduce, Reduction};
use crate::elementwise::is_extreme;
use crate::prelude::*;

pub fn input_grad(cx: &mut Backward) -> Result<String> {
    let (x, y, g) = cx.input_output_and_grad()?;
    let (axes, Reduce { kind, keep_dims, noop_with_empty_axes: is_noop }) = (cx.input(1), cx.parse()?);
    let lists_axes = !axes.is_empty() && cx.fact(axes).and_then(Fact::count) != Some(0);
    let needs_axes_back = lists_axes && !keep_dims;
    let [kept, g] =
        [y, &g].map(|value| if needs_axes_back { op!(cx, Unsqueeze(value, axes)) } else { Ok(value.into()) });
    let (kept, g, dtype) = (kept?, g?, cx.dtype(x)?);
    let along = |cx: &mut Backward, op_type: &str, value: &str| op!(cx, (op_type)(value, axes; noop_with_empty_axes = is_noop));
    let spread = |cx: &mut Backward, value: String| op!(cx, Expand(value, op!(cx, Shape(x))?));
    match kind {
        Reduction::L1 => op!(cx, Mul(g, op!(cx, Sign(x))?)),
        Reduction::L2 => {
            let is_zero = op!(cx, Equal(kept, 0.0))?;
            let direction = op!(cx, Div(x, op!(cx, Where(is_zero, 1.0, kept))?))?;
            op!(cx, Mul(direction, op!(cx, Where(is_zero, 0.0, g))?))
        }
        Reduction::LogSum => op!(cx, Div(g, along(cx, "ReduceSum", x)?)).and_then(|share| spread(cx, share)),
        Reduction::LogSumExp => {
            // `exp(x - y)` is renormalised, as it does not sum to 1 when a large `y` has rounded away the logarithm.
            let powers = op!(cx, Exp(op!(cx, Sub(x, kept))?))?;
            let sum = along(cx, "ReduceSum", &powers)?;
            op!(cx, Mul(powers, op!(cx, Div(g, op!(cx, Where(op!(cx, IsNaN(sum))?, 1.0, sum))?))?))
        }
        Reduction::Max | Reduction::Min => {
            let chosen = is_extreme(cx, x, &kept)?;
            let counts = cx.cast(&chosen, dtype)?;
            op!(cx, Where(chosen, op!(cx, Div(g, along(cx, "ReduceSum", &counts)?))?, 0.0))
        }
        Reduction::Mean => {
            let count = op!(cx, Div(op!(cx, Size(x))?, op!(cx, Max(op!(cx, Size(y))?, 1))?))?;
            op!(cx, Div(g, cx.cast(&count, dtype)?)).and_then(|share| spread(cx, share))
        }
        // The gradient is the product of the other elements. A lone zero stays a factor, for the second derivative.
        Reduction::Prod => {
            let is_zero = op!(cx, Equal(x, 0.0))?;
            let (zeros, nonzero) = (cx.cast(&is_zero, dtype)?, op!(cx, Where(is_zero, 1.0, x))?);
            let others = op!(cx, Div(op!(cx, Mul(g, along(cx, "ReduceProd", &nonzero)?))?, nonzero))?;
            let of_others = |cx: &mut Backward, own: &str| op!(cx, Sub(along(cx, "ReduceSum", own)?, own));
            let (count, zero) = (of_others(cx, &zeros)?, op!(cx, Where(is_zero, x, 0.0))?);
            let factor = op!(cx, Where(op!(cx, Equal(count, 1.0))?, of_others(cx, &zero)?, 0.0))?;
            let scaled = op!(cx, Mul(op!(cx, Where(op!(cx, IsInf(others))?, 0.0, others))?, factor))?;
            op!(cx, Where(op!(cx, Equal(count, 0.0))?, others, scaled))
        }
        Reduction::SumSquare => op!(cx, Mul(x, op!(cx, Add(g, g))?)),
        Reduction::Sum => spread(cx, g),
    }
}
