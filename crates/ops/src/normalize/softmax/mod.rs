mod versions;

use sardonyx_kernels::softmax::softmax;

use crate::prelude::*;
use crate::reduce::Cumulative;
use crate::shape::{Flatten, Reshape, Shape};

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Softmax>("Hardmax").adapters(versions::ADAPTERS).mixes(mixes).zero_gradient(),
    operator::<Softmax>("LogSoftmax").adapters(versions::ADAPTERS).mixes(mixes).gradient(backward),
    operator::<Softmax>("Softmax").adapters(versions::ADAPTERS).mixes(mixes).gradient(backward),
];

/// Softmax, LogSoftmax or Hardmax. Hardmax gives 1 for the first largest element, and 0 elsewhere.
pub struct Softmax {
    along: fn(&mut Program, ValueId, i64) -> Result<ValueId>,
    axis: i64,
    /// Before opset 13, the operator spans all the axes from `axis` on.
    flattens: bool,
}

impl Read for Softmax {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let flattens = node.version() < 13;
        let along = match node.op_type() {
            "LogSoftmax" => log_softmax,
            "Hardmax" => hardmax,
            _ => softmax_along,
        };
        Ok(Self { along, axis: node.int("axis")?.unwrap_or(if flattens { 1 } else { -1 }), flattens })
    }
}

impl Lower for Softmax {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, x) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        let x = to.add(Require::Axis(self.axis), [x])?;
        let axis = match to.fact(x).rank() {
            Some(rank) => resolve_axis(self.axis, rank)? as i64 - rank as i64,
            None => self.axis,
        };
        let result = if self.flattens && axis != -1 {
            let rows = to.add(Flatten { axis }, [x])?;
            let operands = [(self.along)(to, rows, -1)?, to.add(Shape::default(), [x])?];
            to.add(Reshape { allow_zero: true }, operands)?
        } else {
            (self.along)(to, x, axis)?
        };
        Ok(smallvec![to.cast(result, dtype)?])
    }
}

pub(crate) fn softmax_along(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    if axis == -1 && to.dtype(x) == DType::F32 {
        return to.add(SoftmaxRows, [x]);
    }
    let axes = to.ints([axis]);
    softmax_over(to, x, axes)
}

/// One softmax over all of `axes` together.
pub(crate) fn softmax_over(to: &mut Program, x: ValueId, axes: ValueId) -> Result<ValueId> {
    let highest = to.reduce_over(Reduction::Max, x, axes)?;
    let shifted = to.minus(x, highest)?;
    let powers = to.map(UnaryFn::Exp, shifted)?;
    let sum = to.reduce_over(Reduction::Sum, powers, axes)?;
    to.over(powers, sum)
}

/// The largest exponential is exactly 1, so summing the rest and taking `log1p` keeps a result near zero accurate.
pub(crate) fn log_softmax(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    let highest = to.reduce(Reduction::Max, x, [axis])?;
    let shifted = to.minus(x, highest)?;
    let powers = to.map(UnaryFn::Exp, shifted)?;
    let ones = to.map(UnaryFn::Floor, powers)?;
    let fractions = to.minus(powers, ones)?;
    let (ones, fractions) =
        (to.reduce(Reduction::Sum, ones, [axis])?, to.reduce(Reduction::Sum, fractions, [axis])?);
    let ties = to.minus(ones, 1)?;
    let rest = to.plus(ties, fractions)?;
    let logarithm = to.map(UnaryFn::Log1p, rest)?;
    to.minus(shifted, logarithm)
}

/// A NaN counts as the largest.
fn hardmax(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    let highest = to.reduce(Reduction::Max, x, [axis])?;
    let (is_highest, is_number) = (to.equal(x, highest)?, to.equal(x, x)?);
    let is_top = to.select(is_number, is_highest, 1)?;
    let operands = [to.cast(is_top, DType::I32)?, to.constant(Tensor::scalar(axis))];
    let earlier = to.add(Cumulative { multiplies: false, exclusive: true, reverse: false }, operands)?;
    let is_first = to.equal(earlier, 0)?;
    let is_chosen = to.and(is_top, is_first)?;
    to.cast(is_chosen, to.dtype(x))
}

/// The softmax of `f32` along the last axis.
#[derive(Clone, Debug, PartialEq)]
pub struct SoftmaxRows;

impl Op for SoftmaxRows {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        resolve_axis(-1, cx.rank(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        softmax(cx.cpu, input.as_slice()?, input.shape()[input.rank() - 1], output.as_mut_slice()?)?;
        cx.set(0, output)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Softmax(..inputs; axis = -1))?])
    }
}

fn backward(cx: &mut Backward) -> Result<()> {
    let ((_, y, g), axes) = (cx.input_output_and_grad()?, [cx.parse::<Softmax>()?.axis]);
    cx.set_grad(0, |cx| match cx.node.is("Softmax") {
        true => {
            // PyTorch exports attention as a Softmax whose fully masked rows, which are NaN, are then replaced.
            let y = op!(cx, Where(op!(cx, And(op!(cx, IsNaN(y))?, op!(cx, Equal(g, 0.0))?))?, 0.0, y))?;
            op!(cx, Mul(y, op!(cx, Sub(g, op!(cx, ReduceSum(op!(cx, Mul(g, y))?, axes))?))?))
        }
        false => op!(cx, Sub(g, op!(cx, Mul(op!(cx, Exp(y))?, op!(cx, ReduceSum(g, axes))?))?)),
    })
}

fn mixes(graph: &dyn Writer, node: &Node, axis: usize, rank: usize) -> Result<bool> {
    let softmax: Softmax = parse(graph, node)?;
    let first = resolve_axis(softmax.axis, rank)?;
    Ok(axis == first || softmax.flattens && axis > first)
}
