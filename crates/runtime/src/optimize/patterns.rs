//! The patterns that several fusions share.

use sardonyx_ir::pattern::op_if;
pub use sardonyx_ir::pattern::{Pattern, op, scalar};
use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::{Binary, Unary};

use crate::prelude::*;

pub fn unary(function: UnaryFn, x: impl Pattern) -> impl Pattern {
    op_if(move |op: &Unary| op.0 == function, (x,))
}

pub fn binary(function: BinaryFn, a: impl Pattern, b: impl Pattern) -> impl Pattern {
    op_if(move |op: &Binary| op.0 == function, (a, b))
}

/// Matches the operands in either order.
pub fn commutative(function: BinaryFn, a: impl Pattern, b: impl Pattern) -> impl Pattern {
    binary(function, a, b).or(binary(function, b, a))
}

/// The op and the inputs of a value that has one use, for a rule that changes the op itself.
pub fn single_use_op<T: Op>(program: &Program, value: ValueId) -> Option<(&T, &Inputs)> {
    program.produced_by(value).filter(|_| program.uses(value) == 1)
}

/// The source of a value that is only a reshaped view of it.
pub fn view_source(program: &Program, value: ValueId) -> Option<ValueId> {
    let node = program.producer(value)?;
    node.inputs.optional(0).filter(|_| program.ask(node, |op, cx| op.only_reshapes(cx)))
}

/// Whether two values are known to have the same shape.
pub fn same_shape(program: &Program, a: ValueId, b: ValueId) -> bool {
    program.shape(a).is_some() && program.shape(a) == program.shape(b)
}

/// `x` and the factor, if the value is `x` multiplied or divided by a scalar constant.
pub fn scaled(program: &Program, value: ValueId) -> Option<(ValueId, f64)> {
    let constant = |name: &'static str| name.when(|program, value| program.fact(value).scalar().is_some());
    let quotient = binary(BinaryFn::Div, "x", constant("divisor"));
    let found = commutative(BinaryFn::Mul, "x", constant("factor")).or(quotient).find(program, value)?;
    let number = |name: &str| program.fact(found.get(name)?).scalar();
    let factor = number("factor").or(number("divisor").map(f64::recip))?;
    ((factor as f32).is_normal() && same_shape(program, found["x"], value)).then_some((found["x"], factor))
}
