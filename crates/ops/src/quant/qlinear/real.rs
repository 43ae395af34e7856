//! QLinearAdd, QLinearSoftmax and the other QLinear contrib operators that compute in floats.

use super::{WHOLE, quantize, single};
use crate::elementwise::{Binary, Unary, Where};
use crate::movement::{Concat, Transpose};
use crate::normalize::softmax_over;
use crate::prelude::*;
use crate::quant::qdq::DequantizeLinear;
use crate::reduce::{GlobalPool, Reduce, axes_from};
use crate::window::Pool;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("QLinearAdd", q_linear).in_domain(MICROSOFT),
    composite("QLinearAveragePool", q_linear).in_domain(MICROSOFT),
    composite("QLinearConcat", q_linear).in_domain(MICROSOFT),
    composite("QLinearGlobalAveragePool", q_linear).in_domain(MICROSOFT),
    composite("QLinearLeakyRelu", q_linear).in_domain(MICROSOFT),
    composite("QLinearMul", q_linear).in_domain(MICROSOFT),
    composite("QLinearReduceMean", q_linear).in_domain(MICROSOFT),
    composite("QLinearSigmoid", q_linear).in_domain(MICROSOFT),
    composite("QLinearSoftmax", q_linear).in_domain(MICROSOFT),
    composite("QLinearWhere", q_linear).in_domain(MICROSOFT),
];

/// An operator that is lowered to DequantizeLinear, a float op and QuantizeLinear.
fn q_linear(node: &mut NodeReader) -> Result<Lowering> {
    let one = Layout::OutputLast(1);
    let (operator, layout): (Lowering, _) = match node.op_type() {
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
        "QLinearSoftmax" => (softmax(node)?, one),
        "QLinearWhere" => (Box::new(Where), Layout::Condition),
        other => bail!(Unsupported, "{other} is no quantized operator"),
    };
    let axes = node.ints("axes")?.map(<[i64]>::to_vec);
    let channels_last = node.flag("channels_last", false)?;
    lowering(move |to, inputs| {
        let (mut operands, quantized, output) = match layout {
            Layout::OutputLast(count) => (Vec::new(), 0..3 * count, 3 * count),
            Layout::Condition => (vec![inputs.get(0)?], 1..7, 7),
            Layout::OutputFirst => (Vec::new(), 2..inputs.0.len().max(3), 0),
        };
        let dtype = to.dtype(inputs.optional(output + 1).map_or_else(|| inputs.get(quantized.start), Ok)?);
        for first in quantized.step_by(3) {
            let real = dequantize(to, inputs, first)?;
            operands.push(if channels_last { to.add(Transpose::ChannelsFirst, [real])? } else { real });
        }
        operands.extend(axes.map(|axes| to.ints(axes)));
        let mut y = operator.lower(to, &Inputs::from_iter(operands))?[0];
        if channels_last {
            y = to.add(Transpose::ChannelsLast, [y])?;
        }
        quantize(to, y, inputs.get(output)?, inputs.optional(output + 1), dtype)
    })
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
fn softmax(node: &mut NodeReader) -> Result<Lowering> {
    let flattens = node.required("opset", NodeReader::int)? < 13;
    let axis = node.int("axis")?.unwrap_or(-1);
    lowering(move |to, inputs| {
        let x = to.add(Require::Axis(axis), [inputs.get(0)?])?;
        let axes = if flattens { axes_from(to, x, axis)? } else { to.ints([axis]) };
        softmax_over(to, x, axes)
    })
}
