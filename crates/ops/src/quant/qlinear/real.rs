//! QLinearAdd, QLinearSoftmax and the other QLinear contrib operators that compute in floats.

use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use super::{WHOLE, quantize, single};
use crate::elementwise::{Binary, Unary, Where};
use crate::movement::{Concat, Transpose};
use crate::prelude::*;
use crate::quant::qdq::DequantizeLinear;
use crate::reduce::{GlobalPool, Reduce, Reduction, axes_from};
use crate::shape::Require;
use crate::window::Pool;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<QLinear>("QLinearAdd").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearAveragePool").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearConcat").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearGlobalAveragePool").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearLeakyRelu").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearMul").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearReduceMean").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearSigmoid").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearSoftmax").in_domain(MICROSOFT),
    operator::<QLinear>("QLinearWhere").in_domain(MICROSOFT),
];

/// An operator that is lowered to DequantizeLinear, a float op and QuantizeLinear.
pub struct QLinear {
    operator: Box<dyn Lower>,
    layout: Layout,
    axes: Option<Vec<i64>>,
    channels_last: bool,
}

/// The order of the inputs. Each quantized input is followed by its scale and its zero point.
#[derive(Clone, Copy)]
enum Layout {
    /// This many quantized inputs, and then the output's scale and zero point.
    OutputLast(usize),
    /// A condition, two quantized inputs, and then the output's scale and zero point.
    Condition,
    /// The output's scale and zero point, and then any number of inputs.
    OutputFirst,
}

impl Read for QLinear {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let one = Layout::OutputLast(1);
        let (operator, layout): (Box<dyn Lower>, _) = match node.op_type() {
            "QLinearAdd" => (Box::new(Binary::ADD), Layout::OutputLast(2)),
            "QLinearAveragePool" => (Box::new(Pool::read(node)?), one),
            "QLinearConcat" => {
                (Box::new(Concat { axis: node.required("axis", NodeReader::int)? }), Layout::OutputFirst)
            }
            "QLinearGlobalAveragePool" => (Box::new(GlobalPool(Reduction::Mean)), one),
            "QLinearLeakyRelu" => {
                (Box::new(Unary(UnaryFn::LeakyRelu { alpha: node.float("alpha")?.unwrap_or(0.01) })), one)
            }
            "QLinearMul" => (Box::new(Binary::MUL), Layout::OutputLast(2)),
            "QLinearReduceMean" => {
                let keep_dims = node.flag("keepdims", true)?;
                (Box::new(Reduce { kind: Reduction::Mean, keep_dims, noop_with_empty_axes: false }), one)
            }
            "QLinearSigmoid" => (Box::new(Unary(UnaryFn::Sigmoid)), one),
            "QLinearSoftmax" => {
                let flattens = node.required("opset", NodeReader::int)? < 13;
                (Box::new(Softmax { axis: node.int("axis")?.unwrap_or(-1), flattens }), one)
            }
            "QLinearWhere" => (Box::new(Where), Layout::Condition),
            other => bail!(Unsupported, "{other} is no quantized operator"),
        };
        let axes = node.ints("axes")?.map(<[i64]>::to_vec);
        Ok(Self { operator, layout, axes, channels_last: node.flag("channels_last", false)? })
    }
}

impl Lower for QLinear {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (mut operands, quantized, output) = match self.layout {
            Layout::OutputLast(count) => (Vec::new(), 0..3 * count, 3 * count),
            Layout::Condition => (vec![inputs.get(0)?], 1..7, 7),
            Layout::OutputFirst => (Vec::new(), 2..inputs.0.len().max(3), 0),
        };
        let dtype = to.dtype(inputs.optional(output + 1).map_or_else(|| inputs.get(quantized.start), Ok)?);
        for first in quantized.step_by(3) {
            let real = dequantize(to, inputs, first)?;
            operands.push(if self.channels_last { to.add(Transpose::ChannelsFirst, [real])? } else { real });
        }
        operands.extend(self.axes.map(|axes| to.ints(axes)));
        let mut y = self.operator.lower(to, &Inputs::from_iter(operands))?[0];
        if self.channels_last {
            y = to.add(Transpose::ChannelsLast, [y])?;
        }
        Ok(smallvec![quantize(to, y, inputs.get(output)?, inputs.optional(output + 1), dtype)?])
    }
}

fn dequantize(to: &mut Program, inputs: &Inputs, first: usize) -> Result<ValueId> {
    let (x, scale, zero) =
        (inputs.get(first)?, single(to, inputs.get(first + 1)?)?, inputs.optional(first + 2));
    // The schema cannot express these types for variadic inputs.
    let fits = to.dtype(x).is_integer()
        && to.dtype(scale) == DType::F32
        && zero.is_none_or(|zero| to.dtype(zero) == to.dtype(x));
    ensure!(fits, "its inputs from {first} on are not 8-bit data, a scale and a zero point");
    to.add(DequantizeLinear { granularity: WHOLE, output: None }, [Some(x), Some(scale), zero])
}

/// QLinearSoftmax's float op. The attribute `opset`, not the model's, says whether it spans all axes from `axis` on.
struct Softmax {
    axis: i64,
    flattens: bool,
}

impl Lower for Softmax {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.add(Require::Axis(self.axis), [inputs.get(0)?])?;
        let axes = if self.flattens { axes_from(to, x, self.axis)? } else { to.ints([self.axis]) };
        let reduce = |kind| Reduce { kind, keep_dims: true, noop_with_empty_axes: true };
        let highest = to.add(reduce(Reduction::Max), [x, axes])?;
        let shifted = to.minus(x, highest)?;
        let powers = to.map(UnaryFn::Exp, shifted)?;
        let sum = to.add(reduce(Reduction::Sum), [powers, axes])?;
        Ok(smallvec![to.over(powers, sum)?])
    }
}
