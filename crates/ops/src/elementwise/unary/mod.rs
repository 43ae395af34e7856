mod gradient;
mod integers;
mod versions;

use sardonyx_kernels::pointwise::{Formula, Step};

use super::Binary;
use crate::prelude::*;
use integers::OfIntegers;

pub(crate) const OPERATORS: &[Operator] = &[
    smooth("Abs").with_properties(Properties::WRAPS_AROUND).simplifications(&[idempotent]),
    smooth("Acos"),
    smooth("Acosh"),
    smooth("Asin"),
    smooth("Asinh"),
    smooth("Atan"),
    smooth("Atanh"),
    step("Ceil"),
    smooth("Cos"),
    smooth("Cosh"),
    smooth("Elu"),
    smooth("Erf").with_properties(Properties::COMPUTES_IN_FLOATS),
    smooth("Exp"),
    smooth("Expm1").adapters(&[down(29, |cx| cx.in_single_precision(versions::expm1))]),
    step("Floor"),
    smooth("Gelu").adapters(&[down(20, |cx| cx.in_single_precision(versions::gelu))]),
    smooth("HardSigmoid"),
    smooth("HardSwish").adapters(&[down(14, versions::hard_swish)]),
    smooth("LeakyRelu"),
    smooth("Log"),
    smooth("Log1p").adapters(&[down(29, |cx| cx.in_single_precision(versions::log1p))]),
    smooth("Mish").adapters(&[down(18, versions::mish)]),
    smooth("Neg").with_properties(Properties::WRAPS_AROUND).simplifications(&[involution]),
    smooth("Reciprocal"),
    smooth("Relu")
        .quantization(Quantization::Clamps { commutes_with_scale: true })
        .with_properties(Properties::SELECTS)
        .simplifications(&[idempotent]),
    step("Round").adapters(&[down(11, versions::round)]),
    smooth("Sigmoid"),
    step("Sign"),
    smooth("Sin"),
    smooth("Sinh"),
    smooth("Softplus"),
    smooth("Softsign"),
    smooth("Sqrt"),
    smooth("Tan"),
    smooth("Tanh"),
    smooth("ThresholdedRelu").adapters(&[down(10, versions::thresholded_relu)]),
    operator::<Function>("Affine"),
    operator::<Function>("ScaledTanh"),
];

const fn smooth(name: &'static str) -> Operator {
    operator::<Function>(name).with_properties(Properties::IS_POINTWISE).gradient(gradient::backward)
}

const fn step(name: &'static str) -> Operator {
    smooth(name).zero_gradient().simplifications(&[idempotent])
}

/// A unary element-wise operator, on any type that it is defined for.
pub struct Function(UnaryFn);

impl Read for Function {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (alpha, beta) = (node.float("alpha")?, node.float("beta")?);
        Ok(Self(match node.op_type() {
            "Gelu" => node.choice("approximate", &[("none", UnaryFn::Gelu), ("tanh", UnaryFn::GeluTanh)])?,
            name => {
                function_named(name, alpha, beta).ok_or_else(|| err!(Unsupported, "{name} is no function"))?
            }
        }))
    }
}

/// The function that an operator computes, with the defaults of its parameters.
pub(crate) fn function_named(name: &str, alpha: Option<f32>, beta: Option<f32>) -> Option<UnaryFn> {
    Some(match name {
        "Abs" => UnaryFn::Abs,
        "Acos" => UnaryFn::Acos,
        "Acosh" => UnaryFn::Acosh,
        "Asin" => UnaryFn::Asin,
        "Asinh" => UnaryFn::Asinh,
        "Atan" => UnaryFn::Atan,
        "Atanh" => UnaryFn::Atanh,
        "Ceil" => UnaryFn::Ceil,
        "Cos" => UnaryFn::Cos,
        "Cosh" => UnaryFn::Cosh,
        "Elu" => UnaryFn::Elu { alpha: alpha.unwrap_or(1.0) },
        "Erf" => UnaryFn::Erf,
        "Exp" => UnaryFn::Exp,
        "Expm1" => UnaryFn::Expm1,
        "Floor" => UnaryFn::Floor,
        "HardSigmoid" => UnaryFn::HardSigmoid { alpha: alpha.unwrap_or(0.2), beta: beta.unwrap_or(0.5) },
        "HardSwish" => UnaryFn::HardSwish,
        "LeakyRelu" => UnaryFn::LeakyRelu { alpha: alpha.unwrap_or(0.01) },
        "Log" => UnaryFn::Log,
        "Log1p" => UnaryFn::Log1p,
        "Mish" => UnaryFn::Mish,
        "Neg" => UnaryFn::Neg,
        "Reciprocal" => UnaryFn::Reciprocal,
        "Relu" => UnaryFn::RELU,
        "Round" => UnaryFn::Round,
        "Sigmoid" => UnaryFn::Sigmoid,
        "Sign" => UnaryFn::Sign,
        "Sin" => UnaryFn::Sin,
        "Sinh" => UnaryFn::Sinh,
        "Softplus" => UnaryFn::Softplus,
        "Softsign" => UnaryFn::Softsign,
        "Sqrt" => UnaryFn::Sqrt,
        "Tan" => UnaryFn::Tan,
        "Tanh" => UnaryFn::Tanh,
        "ThresholdedRelu" => UnaryFn::ThresholdedRelu { alpha: alpha.unwrap_or(1.0) },
        "Affine" => UnaryFn::Linear { scale: alpha.unwrap_or(1.0), offset: beta.unwrap_or(0.0) },
        "ScaledTanh" => UnaryFn::ScaledTanh { alpha: alpha.unwrap_or(1.0), beta: beta.unwrap_or(1.0) },
        _ => return None,
    })
}

impl Lower for Function {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = inputs.get(0)?;
        let dtype = to.dtype(x);
        if dtype.is_float() {
            return Ok(smallvec![to.add(Unary(self.0), [x])?]);
        }
        let zero = to.scalar(0.0, dtype)?;
        Ok(smallvec![match self.0 {
            UnaryFn::Neg => to.add(Binary::SUB, [zero, x])?,
            UnaryFn::Abs if dtype.class() == TypeClass::Unsigned => x,
            UnaryFn::Abs => to.add(OfIntegers::Abs, [x])?,
            UnaryFn::Sign => to.add(OfIntegers::Sign, [x])?,
            function if function == UnaryFn::RELU => to.add(Binary::MAX, [x, zero])?,
            function => {
                let real = to.cast(x, DType::F64)?;
                let result = to.add(Unary(function), [real])?;
                to.cast(result, dtype)?
            }
        }])
    }
}

/// The primitive op for a unary element-wise function of floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unary(pub UnaryFn);

impl Op for Unary {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        super::run_formula(cx, &Formula::new(1, &[Step::Unary(self.0, 0)]))
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn overwrites(&self, cx: &Infer, input: usize) -> bool {
        super::formula_overwrites(cx, input)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("{:?}", self.0).split(' ').next().unwrap_or_default().to_owned().into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        super::on_transposed_inputs(*self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let x = &inputs[0];
        Ok(vec![match self.0 {
            function if function == UnaryFn::RELU => op!(to, Relu(x)),
            UnaryFn::Clamp { low, high } => op!(to, Clip(x, low, high)),
            UnaryFn::Square => op!(to, Pow(x, 2.0)),
            UnaryFn::Cube => op!(to, Pow(x, 3.0)),
            UnaryFn::GeluTanh => op!(to, Gelu(x; approximate = "tanh")),
            UnaryFn::Silu => op!(to, Mul(x, op!(to, Sigmoid(x))?)),
            UnaryFn::Linear { scale, offset } => op!(to, Add(op!(to, Mul(x, scale))?, offset)),
            UnaryFn::ScaledTanh { alpha, beta } => {
                op!(to, Mul(op!(to, Tanh(op!(to, Mul(x, beta))?))?, alpha))
            }
            UnaryFn::HardSigmoid { alpha, beta } => op!(to, HardSigmoid(x; alpha = alpha, beta = beta)),
            UnaryFn::Elu { alpha } | UnaryFn::LeakyRelu { alpha } | UnaryFn::ThresholdedRelu { alpha } => {
                op!(to, (&self.name())(x; alpha = alpha))
            }
            _ => op!(to, (&self.name())(x)),
        }?])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        matches!(
            self.0,
            UnaryFn::Ceil | UnaryFn::Floor | UnaryFn::Round | UnaryFn::Sign | UnaryFn::ThresholdedRelu { .. }
        )
    }
}
