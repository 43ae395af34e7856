//! Operators whose inputs broadcast together.

use super::Rule;
use super::functions::cast_back;
use crate::grad::backward::Backward;
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "Add" | "Sum" | "Sub" => sum,
        "CastLike" => cast_like,
        "Clip" => clip,
        "Div" => divide,
        "Dropout" => dropout,
        "Expand" => |r| r.give_summed(0, |r| r.gradient(0)),
        "MatMul" => product,
        "Max" | "Min" => extreme,
        "Mod" => remainder,
        "Mul" => multiply,
        "Pow" => power,
        "PRelu" => parametric_relu,
        "Where" => select,
        _ => return None,
    })
}

fn sum(r: &mut Backward) -> Result<()> {
    let g = r.gradient(0)?;
    (0..r.node.inputs.len()).try_for_each(|input| {
        r.give_summed(input, |r| if input == 1 && r.node.is("Sub") { op!(r, Neg(g)) } else { Ok(g.clone()) })
    })
}

fn multiply(r: &mut Backward) -> Result<()> {
    let g = r.gradient(0)?;
    (0..2).try_for_each(|input| r.give_summed(input, |r| op!(r, Mul(g, r.input(1 - input)))))
}

fn divide(r: &mut Backward) -> Result<()> {
    let (_, y, g) = r.xyg()?;
    let share = op!(r, Div(g, r.input(1)))?;
    r.give_summed(0, |_| Ok(share.clone()))?;
    r.give_summed(1, |r| op!(r, Neg(op!(r, Mul(share, y))?)))
}

fn remainder(r: &mut Backward) -> Result<()> {
    let (x, y, g) = r.xyg()?;
    r.give_summed(0, |_| Ok(g.clone()))?;
    r.give_summed(1, |r| op!(r, Mul(g, op!(r, Round(op!(r, Div(op!(r, Sub(y, x))?, r.input(1)))?))?)))
}

/// `x^0` has no slope by x, nor `0^p` by p, though the formulas would give NaN.
fn power(r: &mut Backward) -> Result<()> {
    let (x, y, g) = r.xyg()?;
    let (exponent, dtype) = (r.input(1), r.dtype(x)?);
    r.give_summed(0, |r| {
        let exponent = r.cast(exponent, dtype)?;
        let lower = op!(r, Where(op!(r, Equal(exponent, 0.0))?, 0.0, op!(r, Sub(exponent, 1.0))?))?;
        op!(r, Mul(op!(r, Mul(g, exponent))?, op!(r, Pow(x, lower))?))
    })?;
    r.give_summed(1, |r| {
        let base = op!(r, Where(op!(r, Equal(x, 0.0))?, 1.0, x))?;
        let (wide, own) = (op!(r, Mul(op!(r, Mul(g, y))?, op!(r, Log(base))?))?, r.dtype(exponent)?);
        cast_back(r, &wide, own)
    })
}

/// Inputs that tie share the gradient equally.
fn extreme(r: &mut Backward) -> Result<()> {
    let (_, y, g) = r.xyg()?;
    let (node, dtype) = (r.node, r.dtype(y)?);
    let chosen = node.inputs.iter().map(|x| is_extreme(r, x, y)).collect::<Result<Vec<_>>>()?;
    let counts = chosen.iter().map(|chosen| r.cast(chosen, dtype)).collect::<Result<Vec<_>>>()?;
    let share = op!(r, Div(g, op!(r, Sum(..counts))?))?;
    chosen
        .iter()
        .enumerate()
        .try_for_each(|(input, chosen)| r.give_summed(input, |r| op!(r, Where(chosen, share, 0.0))))
}

/// Where an element is the one that a maximum or a minimum gave, which a NaN always is.
pub fn is_extreme(r: &mut Backward, x: &str, extreme: &str) -> Result<String> {
    op!(r, Or(op!(r, Equal(x, extreme))?, op!(r, IsNaN(x))?))
}

fn parametric_relu(r: &mut Backward) -> Result<()> {
    let (x, _, g) = r.xyg()?;
    let is_positive = op!(r, Greater(x, 0.0))?;
    r.give(0, |r| op!(r, Where(is_positive, g, op!(r, Mul(g, r.input(1)))?)))?;
    r.give_summed(1, |r| op!(r, Where(is_positive, 0.0, op!(r, Mul(g, x))?)))
}

/// A value that is at a bound keeps its gradient.
fn clip(r: &mut Backward) -> Result<()> {
    let (x, y, g) = r.xyg()?;
    let is_kept = op!(r, Equal(x, y))?;
    r.give(0, |r| op!(r, Where(is_kept, g, 0.0)))?;
    let mut rest = op!(r, Where(is_kept, 0.0, g))?;
    // Where the bounds are equal, the upper one wins.
    for bound in [2, 1] {
        let Some(limit) = r.node.input(bound) else { continue };
        let is_reached = op!(r, Equal(y, limit))?;
        r.give_summed(bound, |r| op!(r, Where(is_reached, rest, 0.0)))?;
        rest = op!(r, Where(is_reached, 0.0, rest))?;
    }
    Ok(())
}

fn select(r: &mut Backward) -> Result<()> {
    let (condition, _, g) = r.xyg()?;
    r.give_summed(1, |r| op!(r, Where(condition, g, 0.0)))?;
    r.give_summed(2, |r| op!(r, Where(condition, 0.0, g)))
}

fn cast_like(r: &mut Backward) -> Result<()> {
    let (x, _, g) = r.xyg()?;
    r.pass_over(1);
    r.give(0, |r| r.dtype(x).and_then(|dtype| cast_back(r, &g, dtype)))
}

fn dropout(r: &mut Backward) -> Result<()> {
    let (x, _, g) = r.xyg()?;
    r.give(0, |r| {
        let Some(is_training) = r.node.input(2) else { return Ok(g) };
        let ratio = r.node.input(1).map_or_else(|| r.constant(Tensor::scalar(0.5)), String::from);
        let dtype = r.dtype(x)?;
        let dropped = op!(r, Where(is_training, r.cast(&ratio, dtype)?, 0.0))?;
        op!(r, Where(r.output(1), op!(r, Div(g, op!(r, Sub(1.0, dropped))?))?, 0.0))
    })
}

fn product(r: &mut Backward) -> Result<()> {
    let (mut a, mut b, mut y, mut g) =
        (r.input(0).to_owned(), r.input(1).to_owned(), r.output(0).to_owned(), r.gradient(0)?);
    let is_vector = [r.rank(&a)? == 1, r.rank(&b)? == 1];
    for (factor, axis, _) in
        [(&mut b, -1i64, is_vector[1]), (&mut a, -2, is_vector[0])].into_iter().filter(|side| side.2)
    {
        for value in [factor, &mut y, &mut g] {
            *value = op!(r, Unsqueeze(*value, [axis]))?;
        }
    }
    let restored = |r: &mut Backward, wide: String, side: usize, factor: &str| {
        let summed = r.summed_but_for(&wide, factor, &y, 2)?;
        if is_vector[side] { r.shaped_like(&summed, r.input(side)) } else { Ok(summed) }
    };
    r.give(0, |r| op!(r, MatMul(g, turned(r, &b)?)).and_then(|wide| restored(r, wide, 0, &a)))?;
    r.give(1, |r| {
        if r.rank(&b)? > 2 || r.rank(&a)? == 2 || is_vector[1] {
            return op!(r, MatMul(turned(r, &a)?, g)).and_then(|wide| restored(r, wide, 1, &b));
        }
        // One product over all the rows of the stack, in place of a stack of products and their sum.
        let [rows, g] = [&a, &g].map(|stack| op!(r, Flatten(stack; axis = -1i64)));
        op!(r, MatMul(turned(r, &rows?)?, g?))
    })
}

fn turned(r: &mut Backward, matrices: &str) -> Result<String> {
    let mut order = signed(0..r.rank(matrices)?);
    order.iter_mut().rev().take(2).zip([-1, 1]).for_each(|(axis, step)| *axis += step);
    op!(r, Transpose(matrices; perm = order))
}
