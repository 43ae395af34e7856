//! Activation fusion: finds GELU, SiLU and HardSwish where an exporter has decomposed them into arithmetic.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::Unary;

use super::patterns::{Pattern, binary, commutative, same_shape, scalar, scaled, unary};
use crate::prelude::*;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    match gated(program, value).filter(|&(_, x)| same_shape(program, x, value)) {
        Some((function, x)) => program.add(Unary(function), [x]).map(Some),
        None => Ok(None),
    }
}

/// The activation and its `x`. Each activation is `x` times a gate that is a function of `x`.
fn gated(program: &Program, value: ValueId) -> Option<(UnaryFn, ValueId)> {
    let (constant, factors) = factors(program, value, 3);
    let [a, b] = factors.try_into().ok().filter(|_| program.dtype(value) == DType::F32)?;
    [[a, b], [b, a]].into_iter().find_map(|[x, gate]| {
        let is = |function: UnaryFn| {
            constant == 1.0 && unary(function, "x").matches(program, gate).any(|found| found["x"] == x)
        };
        let one_plus = |function: UnaryFn| {
            let pattern = commutative(BinaryFn::Add, unary(function, "argument"), scalar(1.0));
            pattern.find(program, gate).filter(|_| constant == 0.5).map(|found| found["argument"])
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
    commutative(BinaryFn::Add, "linear", "cubic")
        .matches(program, sum)
        .any(|terms| terms["linear"] == x && is_product(program, terms["cubic"], 0.044_715, &[x; 3]))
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
    } else if let Some(product) = binary(BinaryFn::Mul, "a", "b").find(program, value) {
        let [a, b] = [product["a"], product["b"]].map(inner);
        (a.0 * b.0, [a.1, b.1].concat())
    } else {
        (1.0, unary(UnaryFn::Cube, "x").find(program, value).map_or(vec![value], |cube| vec![cube["x"]; 3]))
    }
}
