use sardonyx_kernels::pointwise::Unary;
use sardonyx_kernels::softmax::softmax;
use smallvec::smallvec;

use super::reduce;
use crate::elementwise::{Combine, Map};
use crate::prelude::*;
use crate::reduce::Reduction;
use crate::shape::{Flatten, Require, Reshape, Shape};

pub struct Softmax {
    axis: i64,
    /// Before opset 13, it spans all the axes from `axis` on.
    flattens: bool,
}

impl Read for Softmax {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let flattens = node.version() < 13;
        Ok(Self { axis: node.int("axis")?.unwrap_or(if flattens { 1 } else { -1 }), flattens })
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
            let operands = [along(to, rows, -1)?, to.add(Shape::default(), [x])?];
            to.add(Reshape { allow_zero: true }, operands)?
        } else {
            along(to, x, axis)?
        };
        Ok(smallvec![to.cast(result, dtype)?])
    }
}

pub(crate) fn along(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    if axis == -1 && to.dtype(x) == DType::F32 {
        return to.add(SoftmaxRows, [x]);
    }
    let axes = to.ints([axis]);
    let highest = reduce(to, Reduction::Max, x, axes)?;
    let shifted = to.add(Combine::SUB, [x, highest])?;
    let powers = to.add(Map(Unary::Exp), [shifted])?;
    let sum = reduce(to, Reduction::Sum, powers, axes)?;
    to.add(Combine::DIV, [powers, sum])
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
}
