use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use smallvec::smallvec;

use super::logic::Not;
use super::{Binary, Unary};
use crate::prelude::*;
use crate::shape::Unsqueeze;

/// An arithmetic, comparing or logical operator of two inputs.
pub struct BinaryOperator {
    function: BinaryFn,
    /// "Greater" is "less" with the inputs swapped, and "xor" is "equal" negated.
    swaps: bool,
    negates: bool,
    /// Before opset 7: the axis of the first input at which the second one's axes begin.
    axis: Option<i64>,
}

impl Read for BinaryOperator {
    fn read(node: &mut NodeReader) -> Result<Self> {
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
        let axis = node.int("axis")?.filter(|_| broadcasts);
        Ok(Self { function, swaps: name.starts_with("Greater"), negates: name == "Xor", axis })
    }
}

impl Lower for BinaryOperator {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (a, mut b) = (inputs.get(0)?, inputs.get(1)?);
        if let Some(axis) = self.axis {
            b = align(to, a, b, axis)?;
        }
        let result = match self.function {
            BinaryFn::Pow => power(to, a, b)?,
            function => to.add(Binary(function), if self.swaps { [b, a] } else { [a, b] })?,
        };
        Ok(smallvec![if self.negates { to.add(Not, [result])? } else { result }])
    }
}

/// Gives `b` the trailing axes that make it begin at `axis` of `a`.
fn align(to: &mut Program, a: ValueId, b: ValueId, axis: i64) -> Result<ValueId> {
    let (outer, inner) = (to.rank(a)?, to.rank(b)?);
    if inner == 0 {
        return Ok(b);
    }
    let axis = resolve_axis(axis, outer)?;
    ensure!(axis + inner <= outer, "an input of rank {inner} does not fit from axis {axis} of rank {outer}");
    let trailing = to.ints(inner as i64..(outer - axis) as i64);
    to.add(Unsqueeze, [b, trailing])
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
    if let Some(function) = shortcut {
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
