//! The patterns that several fusions share.

use sardonyx_ir::pattern::op_if;
pub use sardonyx_ir::pattern::{Pattern, op, scalar};
use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::{Binary, Unary};
use sardonyx_ops::indexing::Gather;
use sardonyx_ops::movement::{Slice, Split};

use crate::fused::Part;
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

/// The source of a value that is a known stretch of one axis, and that stretch. A Gather of one index drops the axis.
pub fn part_of(program: &Program, value: ValueId) -> Option<(ValueId, Part)> {
    let node = program.producer(value)?;
    let (source, own) = (node.inputs.optional(0)?, program.shape(value)?);
    let shape = program.shape(source)?;
    let only = |input: usize| match program.fact(node.inputs.optional(input)?).sizes()?[..] {
        [Dim::Known(number)] => Some(number),
        _ => None,
    };
    let (axis, start) = if let Some(&Split { axis, .. }) = node.op.downcast() {
        let axis = resolve_axis(axis, shape.len()).ok()?;
        let before = node.outputs.iter().take_while(|&&output| output != value);
        (axis, before.map(|&output| program.shape(output)?[axis].size()).sum::<Option<usize>>()?)
    } else if let Some(&Gather { axis }) = node.op.downcast().filter(|_| own.len() < shape.len()) {
        (resolve_axis(axis, shape.len()).ok()?, only(1)?.try_into().ok()?)
    } else if node.op.is::<Slice>() && node.inputs.optional(4).is_none_or(|_| only(4) == Some(1)) {
        (resolve_axis(only(3)?, shape.len()).ok()?, only(1)?.try_into().ok()?)
    } else {
        return None;
    };
    let len = if own.len() < shape.len() { 1 } else { own[axis].size()? };
    (len > 0 && start.checked_add(len)? <= shape[axis].size()?).then_some((source, Part { axis, start, len }))
}
