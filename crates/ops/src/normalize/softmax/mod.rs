mod versions;

use sardonyx_kernels::reduce::Extreme;
use sardonyx_kernels::softmax::Softmax as Kernel;

use crate::prelude::*;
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
    to.add(SoftmaxAlong { axis, is_log: false }, [x])
}

/// One softmax over all of `axes` together.
pub(crate) fn softmax_over(to: &mut Program, x: ValueId, axes: ValueId) -> Result<ValueId> {
    let highest = to.reduce_over(Reduction::Max, x, axes)?;
    let shifted = to.minus(x, highest)?;
    let powers = to.map(UnaryFn::Exp, shifted)?;
    let sum = to.reduce_over(Reduction::Sum, powers, axes)?;
    to.over(powers, sum)
}

pub(crate) fn log_softmax(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    to.add(SoftmaxAlong { axis, is_log: true }, [x])
}

fn hardmax(to: &mut Program, x: ValueId, axis: i64) -> Result<ValueId> {
    to.add(Hardmax { axis }, [x])
}

/// The primitive op for the softmax along one axis, or its logarithm.
#[derive(Clone, Debug, PartialEq)]
pub struct SoftmaxAlong {
    pub axis: i64,
    pub is_log: bool,
}

impl Op for SoftmaxAlong {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        resolve_axis(self.axis, cx.rank(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let kernel = if self.is_log { Kernel::Logarithms } else { Kernel::Probabilities };
        kernel.run(
            cx.cpu,
            input,
            around_axis(input.shape(), resolve_axis(self.axis, input.rank())?),
            &mut output,
        )?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::beside(self.axis, cx, input, axis)
    }

    fn name(&self) -> Cow<'static, str> {
        if self.is_log { "LogSoftmax" } else { "Softmax" }.into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        // A softmax of rows stays one, as it may be part of an attention.
        let axis = transposed_axis(self.axis, permutation)? - permutation.len() as i64;
        Ok(Replacement::new(Self { axis, ..*self }, [Operand::Transposed(0)]).filter(|_| self.axis != -1))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, (&self.name())(..inputs; axis = self.axis))?])
    }
}

/// A NaN counts as the largest.
#[derive(Clone, Debug, PartialEq)]
struct Hardmax {
    axis: i64,
}

impl Op for Hardmax {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        resolve_axis(self.axis, cx.rank(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let shape @ [outer, size, inner] = around_axis(input.shape(), resolve_axis(self.axis, input.rank())?);
        let mut places = Scratch::new(outer * inner)?;
        Extreme { is_max: true, takes_last: false }.find(cx.cpu, input, shape, &mut places)?;
        with_type!(input.dtype(), T in [f32, f64] => {
            cx.cpu.threads.for_rows(output.as_mut_slice::<T>()?, size * inner, size * inner, |slabs, output| {
                output.fill(0.0);
                for (slab, places) in output.chunks_exact_mut(size * inner).zip(places[slabs.start * inner..].chunks(inner)) {
                    places.iter().enumerate().for_each(|(column, &row)| slab[row as usize * inner + column] = 1.0);
                }
                Ok(())
            })?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::beside(self.axis, cx, input, axis)
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Hardmax(..inputs; axis = self.axis))?])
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
