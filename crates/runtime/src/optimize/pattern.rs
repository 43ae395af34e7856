//! Small questions that the rules ask of a program.

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::{Binary, Unary};

use crate::prelude::*;

/// The op and the inputs of a value that is used once, so that a rule can take over computing it.
pub fn private<T: Op>(program: &Program, value: ValueId) -> Option<(&T, &Inputs)> {
    program.produced_by(value).filter(|_| program.uses(value) == 1)
}

/// The operand, if a value is this function of one.
pub fn operand_of(program: &Program, function: UnaryFn, value: ValueId) -> Option<ValueId> {
    program.produced_by::<Unary>(value).filter(|(map, _)| map.0 == function)?.1.optional(0)
}

/// The operands, if a value is this function of two.
pub fn operands_of(program: &Program, function: BinaryFn, value: ValueId) -> Option<[ValueId; 2]> {
    let (_, inputs) = program.produced_by::<Binary>(value).filter(|(combine, _)| combine.0 == function)?;
    Some([inputs.optional(0)?, inputs.optional(1)?])
}

pub fn either_order([a, b]: [ValueId; 2]) -> [[ValueId; 2]; 2] {
    [[a, b], [b, a]]
}

/// Whether two values are known to have one shape.
pub fn same_shape(program: &Program, a: ValueId, b: ValueId) -> bool {
    program.shape(a).is_some() && program.shape(a) == program.shape(b)
}

/// The other operand and the factor, if a value is one multiplied or divided by a constant number.
pub fn scaled(program: &Program, value: ValueId) -> Option<(ValueId, f64)> {
    let constant = |[x, factor]: [ValueId; 2]| Some((x, program.fact(factor).scalar()?));
    let product = || either_order(operands_of(program, BinaryFn::Mul, value)?).into_iter().find_map(constant);
    let quotient =
        || constant(operands_of(program, BinaryFn::Div, value)?).map(|(x, divisor)| (x, divisor.recip()));
    product()
        .or_else(quotient)
        .filter(|&(x, factor)| (factor as f32).is_normal() && same_shape(program, x, value))
}
