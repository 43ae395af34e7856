use std::borrow::Cow;

use sardonyx_kernels::pointwise::{Formula, Step, Unary};
use sardonyx_tensor::TypeClass;
use smallvec::smallvec;

use super::Combine;
use crate::prelude::*;

/// A function of one input, of any type that it is defined for.
pub struct Function(Unary);

impl Read for Function {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (alpha, beta) = (node.float("alpha")?, node.float("beta")?);
        Ok(Self(match node.op_type() {
            "Gelu" => node.choice("approximate", &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)])?,
            name => {
                function_named(name, alpha, beta).ok_or_else(|| err!(Unsupported, "{name} is no function"))?
            }
        }))
    }
}

/// The function that an operator computes, with the defaults of its parameters.
pub(crate) fn function_named(name: &str, alpha: Option<f32>, beta: Option<f32>) -> Option<Unary> {
    Some(match name {
        "Abs" => Unary::Abs,
        "Acos" => Unary::Acos,
        "Acosh" => Unary::Acosh,
        "Asin" => Unary::Asin,
        "Asinh" => Unary::Asinh,
        "Atan" => Unary::Atan,
        "Atanh" => Unary::Atanh,
        "Ceil" => Unary::Ceil,
        "Cos" => Unary::Cos,
        "Cosh" => Unary::Cosh,
        "Elu" => Unary::Elu { alpha: alpha.unwrap_or(1.0) },
        "Erf" => Unary::Erf,
        "Exp" => Unary::Exp,
        "Expm1" => Unary::Expm1,
        "Floor" => Unary::Floor,
        "HardSigmoid" => Unary::HardSigmoid { alpha: alpha.unwrap_or(0.2), beta: beta.unwrap_or(0.5) },
        "HardSwish" => Unary::HardSwish,
        "LeakyRelu" => Unary::LeakyRelu { alpha: alpha.unwrap_or(0.01) },
        "Log" => Unary::Log,
        "Log1p" => Unary::Log1p,
        "Mish" => Unary::Mish,
        "Neg" => Unary::Neg,
        "Reciprocal" => Unary::Reciprocal,
        "Relu" => Unary::RELU,
        "Round" => Unary::Round,
        "Sigmoid" => Unary::Sigmoid,
        "Sign" => Unary::Sign,
        "Sin" => Unary::Sin,
        "Sinh" => Unary::Sinh,
        "Softplus" => Unary::Softplus,
        "Softsign" => Unary::Softsign,
        "Sqrt" => Unary::Sqrt,
        "Tan" => Unary::Tan,
        "Tanh" => Unary::Tanh,
        "ThresholdedRelu" => Unary::ThresholdedRelu { alpha: alpha.unwrap_or(1.0) },
        "Affine" => Unary::Linear { scale: alpha.unwrap_or(1.0), offset: beta.unwrap_or(0.0) },
        "ScaledTanh" => Unary::ScaledTanh { alpha: alpha.unwrap_or(1.0), beta: beta.unwrap_or(1.0) },
        _ => return None,
    })
}

impl Lower for Function {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = inputs.get(0)?;
        let dtype = to.dtype(x);
        if dtype.is_float() {
            return Ok(smallvec![to.add(Map(self.0), [x])?]);
        }
        let zero = to.scalar(0.0, dtype)?;
        Ok(smallvec![match self.0 {
            Unary::Neg => to.add(Combine::SUB, [zero, x])?,
            Unary::Abs if dtype.class() == TypeClass::Unsigned => x,
            Unary::Abs => {
                let negated = to.add(Combine::SUB, [zero, x])?;
                to.add(Combine::MAX, [x, negated])?
            }
            function if function == Unary::RELU => to.add(Combine::MAX, [x, zero])?,
            function => {
                let real = to.cast(x, DType::F64)?;
                let result = to.add(Map(function), [real])?;
                to.cast(result, dtype)?
            }
        }])
    }
}

/// A function of each element of a tensor of floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Map(pub Unary);

impl Op for Map {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        if input.dtype() == DType::F64 {
            let doubles = input.as_slice::<f64>()?;
            cx.cpu.threads.for_rows(output.as_mut_slice::<f64>()?, 1, 8, |range, output| {
                output.iter_mut().zip(&doubles[range]).for_each(|(to, &x)| *to = self.0.exact(x));
                Ok(())
            })?;
        } else {
            let inputs = [(input.as_slice()?, &[input.len()][..])];
            Formula::new(1, &[Step::Unary(self.0, 0)]).run(cx.cpu, &inputs, output.as_mut_slice()?)?;
        }
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("{:?}", self.0).split(' ').next().unwrap_or_default().to_owned().into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn transposed(&self, cx: &Infer, _: &[usize]) -> Result<Option<Variant>> {
        super::on_transposed_inputs(*self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let x = &inputs[0];
        Ok(vec![match self.0 {
            function if function == Unary::RELU => op!(to, Relu(x)),
            Unary::Clamp { low, high } => op!(to, Clip(x, low, high)),
            Unary::Square => op!(to, Pow(x, 2.0)),
            Unary::Cube => op!(to, Pow(x, 3.0)),
            Unary::GeluTanh => op!(to, Gelu(x; approximate = "tanh")),
            Unary::Silu => op!(to, Mul(x, op!(to, Sigmoid(x))?)),
            Unary::Linear { scale, offset } => op!(to, Add(op!(to, Mul(x, scale))?, offset)),
            Unary::ScaledTanh { alpha, beta } => op!(to, Mul(op!(to, Tanh(op!(to, Mul(x, beta))?))?, alpha)),
            Unary::HardSigmoid { alpha, beta } => op!(to, HardSigmoid(x; alpha = alpha, beta = beta)),
            Unary::Elu { alpha } | Unary::LeakyRelu { alpha } | Unary::ThresholdedRelu { alpha } => {
                op!(to, (&self.name())(x; alpha = alpha))
            }
            _ => op!(to, (&self.name())(x)),
        }?])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        matches!(
            self.0,
            Unary::Ceil | Unary::Floor | Unary::Round | Unary::Sign | Unary::ThresholdedRelu { .. }
        )
    }
}
