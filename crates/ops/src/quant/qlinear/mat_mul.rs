use super::{requantize, single};
use crate::linear::{MatMul, MatMulInteger};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::quant::qdq::DynamicQuantizeLinear;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("QLinearMatMul", |_| lowering(q_linear_mat_mul)),
    composite("DynamicQuantizeMatMul", |_| lowering(dynamic_quantize_mat_mul)).in_domain(MICROSOFT),
    composite("MatMulIntegerToFloat", |_| lowering(mat_mul_integer_to_float)).in_domain(MICROSOFT),
    composite("QGemm", q_gemm).in_domain(MICROSOFT),
];

/// One quantised operand of a MatMul.
#[derive(Clone, Copy)]
struct Factor {
    data: ValueId,
    scale: ValueId,
    zero: Option<ValueId>,
}

impl Factor {
    fn at(inputs: &Inputs, [data, scale, zero]: [usize; 3]) -> Result<Self> {
        Ok(Self { data: inputs.get(data)?, scale: inputs.get(scale)?, zero: inputs.optional(zero) })
    }

    /// The data minus its zero points, as float32.
    fn centered(self, to: &mut Program, side: Side) -> Result<ValueId> {
        let data = to.cast(self.data, DType::F32)?;
        let Some(zero) = self.zero else { return Ok(data) };
        let zero = side.spread(to, zero)?;
        let data = to.add(Require::Broadcasts("a zero point"), [data, zero])?;
        to.minus(data, zero)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

impl Side {
    /// Scales or zero points as float32, shaped to broadcast per row of A or per column of B.
    fn spread(self, to: &mut Program, values: ValueId) -> Result<ValueId> {
        let values = to.cast(values, DType::F32)?;
        match (to.fact(values).count().ok_or_else(undetermined)?, to.rank(values)?) {
            (1, _) => single(to, values),
            (_, 1) if self == Self::Left => to.unsqueeze(values, [1]),
            _ => Ok(values),
        }
    }
}

/// The accumulators of a quantised MatMul, and their scale (`a_scale * b_scale`).
fn multiply(to: &mut Program, a: Factor, b: Factor) -> Result<[ValueId; 2]> {
    let scales = [Side::Left.spread(to, a.scale)?, Side::Right.spread(to, b.scale)?];
    let sums = if to.dtype(a.data).is_integer() && to.dtype(b.data).is_integer() {
        to.add(MatMulInteger, [Some(a.data), Some(b.data), a.zero, b.zero])?
    } else {
        let factors = [a.centered(to, Side::Left)?, b.centered(to, Side::Right)?];
        to.add(MatMul, factors)?
    };
    let unit = to.times(scales[0], scales[1])?;
    Ok([to.add(Require::Broadcasts("the product of its scales"), [sums, unit])?, unit])
}

/// The product as float32, plus a bias.
fn multiply_to_float(to: &mut Program, a: Factor, b: Factor, bias: Option<ValueId>) -> Result<ValueId> {
    let [sums, unit] = multiply(to, a, b)?;
    let sums = to.cast(sums, DType::F32)?;
    let product = to.times(sums, unit)?;
    to.add_bias(product, bias, Require::Broadcasts("its bias"))
}

fn q_linear_mat_mul(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let [sums, unit] = multiply(to, Factor::at(inputs, [0, 1, 2])?, Factor::at(inputs, [3, 4, 5])?)?;
    requantize(to, sums, unit, inputs.get(6)?, inputs.get(7)?)
}

fn mat_mul_integer_to_float(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let (a, b) = (Factor::at(inputs, [0, 2, 4])?, Factor::at(inputs, [1, 3, 5])?);
    let product = multiply_to_float(to, a, b, inputs.optional(6))?;
    to.cast(product, to.dtype(a.scale))
}

/// Quantises A dynamically, from its own range, and multiplies it by quantised weights.
fn dynamic_quantize_mat_mul(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let quantized = to.add_all(DynamicQuantizeLinear, [inputs.get(0)?])?;
    let a = Factor::at(&Inputs::from_iter(quantized), [0, 1, 2])?;
    multiply_to_float(to, a, Factor::at(inputs, [1, 2, 3])?, inputs.optional(4))
}

/// `alpha * (A * B + C)`, where C has the accumulators' scale. Without an output scale, the result is float32.
fn q_gemm(node: &mut NodeReader) -> Result<Lowering> {
    let transposes = [node.flag("transA", false)?, node.flag("transB", false)?];
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    lowering(move |to, inputs| {
        let mut matrix = |side: usize| {
            let matrix = to.add(Require::Shape(["A", "B"][side], vec![None; 2]), [inputs.get(3 * side)?])?;
            if transposes[side] { to.add(Transpose::LastTwo, [matrix]) } else { Ok(matrix) }
        };
        let operands = [matrix(0)?, matrix(1)?, inputs.get(2)?, inputs.get(5)?];
        let sums = to.add(MatMulInteger, operands)?;
        let sums = to.add_bias(sums, inputs.optional(6), Require::Broadcasts("C"))?;
        let unit = single(to, inputs.get(1)?)?;
        let unit = to.times(alpha, unit)?;
        let unit = to.times(unit, inputs.get(4)?)?;
        let sums = to.add(Require::Broadcasts("b_scale"), [sums, unit])?;
        match (inputs.optional(7), inputs.optional(8)) {
            (Some(scale), Some(zero)) => requantize(to, sums, unit, scale, zero),
            (None, None) => to.cast(sums, DType::F32).and_then(|sums| to.times(sums, unit)),
            _ => bail!(Invalid, "it needs both y_scale and y_zero_point, or neither"),
        }
    })
}
