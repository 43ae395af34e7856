mod gradient;
mod versions;

use sardonyx_kernels::pointwise::BinaryFn;

use super::{Binary, Unary};
use crate::prelude::*;

pub(super) use gradient::sum as sum_backward;
pub(crate) use versions::LEGACY_BROADCAST;

pub(crate) const OPERATORS: &[Operator] = &[
    arithmetic("Add").quantization(Quantization::Sums).gradient(gradient::sum),
    arithmetic("Sub").gradient(gradient::sum),
    arithmetic("Mul").gradient(gradient::multiply),
    arithmetic("Div").gradient(gradient::divide),
    binary("Pow")
        .adapters(&[LEGACY_BROADCAST, down(12, versions::power_of_integers)])
        .gradient(gradient::power)
        .simplifications(&[neutral]),
    binary("And"),
    binary("Or"),
    binary("Xor"),
    comparison("Equal").adapters(&[LEGACY_BROADCAST, down(11, versions::equal_floats)]),
    comparison("Greater"),
    comparison("Less"),
    comparison("GreaterOrEqual").adapters(&[down(12, versions::strict_or_equal)]),
    comparison("LessOrEqual").adapters(&[down(12, versions::strict_or_equal)]),
];

const fn binary(name: &'static str) -> Operator {
    composite(name, binary_operator).adapters(&[LEGACY_BROADCAST])
}

const fn arithmetic(name: &'static str) -> Operator {
    binary(name).with_properties(Properties::WRAPS_AROUND).simplifications(&[neutral])
}

const fn comparison(name: &'static str) -> Operator {
    binary(name).with_properties(Properties::SELECTS)
}

/// A binary arithmetic, comparison or logical operator.
fn binary_operator(node: &mut NodeReader) -> Result<Lowering> {
    let name = node.op_type();
    let function = match name {
        "Add" => BinaryFn::Add,
        "Sub" => BinaryFn::Sub,
        "Mul" => BinaryFn::Mul,
        "Div" => BinaryFn::Div,
        "Pow" => BinaryFn::Pow,
        "And" => BinaryFn::Min,
        "Or" => BinaryFn::Max,
        "Equal" | "Xor" => BinaryFn::Equal,
        "Less" | "Greater" => BinaryFn::Less,
        "LessOrEqual" | "GreaterOrEqual" => BinaryFn::AtMost,
        other => bail!(Unsupported, "{other} is no binary operator"),
    };
    let broadcasts = node.flag("broadcast", false)?;
    // Before opset 7, this is the axis of the first input at which the second one's axes begin.
    let axis = node.int("axis")?.filter(|_| broadcasts);
    // "Greater" is "less" with the inputs swapped, and "xor" is "equal" negated.
    let swaps = name.starts_with("Greater");
    let negates = name == "Xor";
    lowering(move |to, inputs| {
        let (a, mut b) = (inputs.get(0)?, inputs.get(1)?);
        if let Some(axis) = axis {
            b = align(to, a, b, axis)?;
        }
        let result = match function {
            BinaryFn::Pow => power(to, a, b)?,
            function => to.add(Binary(function), if swaps { [b, a] } else { [a, b] })?,
        };
        if negates { to.not(result) } else { Ok(result) }
    })
}

/// Legacy broadcasting: appends axes of size 1 to `b`, so that its axes line up with those of `a` from `axis` on.
fn align(to: &mut Program, a: ValueId, b: ValueId, axis: i64) -> Result<ValueId> {
    let (outer, inner) = (to.rank(a)?, to.rank(b)?);
    if inner == 0 {
        return Ok(b);
    }
    let axis = resolve_axis(axis, outer)?;
    ensure!(axis + inner <= outer, "an input of rank {inner} does not fit from axis {axis} of rank {outer}");
    to.unsqueeze(b, inner as i64..(outer - axis) as i64)
}

/// The result has the base's type, whatever the exponent's is.
fn power(to: &mut Program, base: ValueId, exponent: ValueId) -> Result<ValueId> {
    let (dtype, other) = (to.dtype(base), to.dtype(exponent));
    let fits = to.fact(exponent).rank() <= to.fact(base).rank().or(Some(0));
    let shortcut = match to.fact(exponent).scalar().filter(|_| fits && dtype.is_float()) {
        Some(-1.0) => Some(UnaryFn::Reciprocal),
        Some(2.0) => Some(UnaryFn::Square),
        Some(3.0) => Some(UnaryFn::Cube),
        _ => None,
    };
    if dtype.is_integer() && other.is_integer() && fits && to.fact(exponent).scalar() == Some(2.0) {
        return to.add(Binary::MUL, [base, base]);
    } else if let Some(function) = shortcut {
        return to.add(Unary(function), [base]);
    }
    let common = match (dtype.is_integer(), other.is_integer()) {
        _ if dtype == other => dtype,
        (true, true) => DType::I64,
        _ => DType::F64,
    };
    let operands = [to.cast(base, common)?, to.cast(exponent, common)?];
    let result = to.add(Binary(BinaryFn::Pow), operands)?;
    to.cast(result, dtype)
}

/// Drops an operation with its identity element, such as `x * 1`.
fn neutral(found: &mut Match) -> Result<Option<String>> {
    let node = found.node;
    let number = match node.op_type.as_str() {
        // Adding +0 turns -0 into +0.
        "Add" => -0.0,
        "Sub" => 0.0,
        _ => 1.0,
    };
    let sides: &[usize] = if node.is("Add") || node.is("Mul") { &[0, 1] } else { &[0] };
    let is_neutral = |side: usize| node.input(side).is_some_and(|name| found.is_all(name, number));
    Ok(sides.iter().find_map(|&side| found.as_output(side).filter(|_| is_neutral(1 - side))))
}
