//! Recognises the activations that exporters write out as arithmetic.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::Unary;

use super::pattern::{either_order, operand_of, operands_of, same_shape, scaled};
use crate::prelude::*;

pub fn recognize(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    match gated(program, value).filter(|&(_, x)| same_shape(program, x, value)) {
        Some((function, x)) => program.add(Unary(function), [x]).map(Some),
        None => Ok(None),
    }
}

/// Each of them is `x` times a gate that is a function of `x`.
fn gated(program: &Program, value: ValueId) -> Option<(UnaryFn, ValueId)> {
    let (constant, factors) = factors(program, value, 3);
    let pair = factors.try_into().ok().filter(|_| program.dtype(value) == DType::F32)?;
    either_order(pair).into_iter().find_map(|[x, gate]| {
        let is = |function: UnaryFn| constant == 1.0 && operand_of(program, function, gate) == Some(x);
        let one_plus = |function: UnaryFn| {
            let [term, _] = either_order(operands_of(program, BinaryFn::Add, gate)?)
                .into_iter()
                .find(|&[_, one]| constant == 0.5 && program.fact(one).scalar() == Some(1.0))?;
            operand_of(program, function, term)
        };
        let function = if is(UnaryFn::Sigmoid) {
            UnaryFn::Silu
        } else if is(UnaryFn::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }) {
            UnaryFn::HardSwish
        } else if one_plus(UnaryFn::Erf)
            .is_some_and(|argument| is_product(program, argument, FRAC_1_SQRT_2, &[x]))
        {
            UnaryFn::Gelu
        } else if one_plus(UnaryFn::Tanh).is_some_and(|argument| is_cubic_of_gelu(program, argument, x)) {
            UnaryFn::GeluTanh
        } else {
            return None;
        };
        Some((function, x))
    })
}

/// `sqrt(2 / pi) * (x + 0.044715 * x^3)`
fn is_cubic_of_gelu(program: &Program, value: ValueId, x: ValueId) -> bool {
    let Some((sum, _)) = scaled(program, value).filter(|&(_, factor)| is_near(factor, FRAC_2_PI.sqrt()))
    else {
        return false;
    };
    let is_cubic =
        |[linear, cube]: [ValueId; 2]| linear == x && is_product(program, cube, 0.044_715, &[x; 3]);
    operands_of(program, BinaryFn::Add, sum)
        .is_some_and(|terms| either_order(terms).into_iter().any(is_cubic))
}

fn is_product(program: &Program, value: ValueId, constant: f64, values: &[ValueId]) -> bool {
    let (found, factors) = factors(program, value, 3);
    is_near(found, constant) && factors == values
}

/// Equal but for the rounding of constants to `f32`.
fn is_near(found: f64, wanted: f64) -> bool {
    (found / wanted - 1.0).abs() <= 2.0 * f64::from(f32::EPSILON)
}

/// A value as a constant times other values, however up to `depth` levels of products are bracketed.
///
/// A factor that is used more than once is not taken apart, since it may be the `x` that is looked for.
fn factors(program: &Program, value: ValueId, depth: usize) -> (f64, Vec<ValueId>) {
    let inner =
        |factor: ValueId| factors(program, factor, if program.uses(factor) == 1 { depth - 1 } else { 0 });
    if depth == 0 {
        (1.0, vec![value])
    } else if let Some((x, factor)) = scaled(program, value) {
        let (constant, values) = inner(x);
        (constant * factor, values)
    } else if let Some([a, b]) =
        operands_of(program, BinaryFn::Mul, value).map(|operands| operands.map(inner))
    {
        (a.0 * b.0, [a.1, b.1].concat())
    } else {
        (1.0, operand_of(program, UnaryFn::Cube, value).map_or(vec![value], |x| vec![x; 3]))
    }
}
