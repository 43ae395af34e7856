//! The gradients of the unary element-wise operators. At a kink, the gradient is that of the flatter side.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

use super::Function;
use crate::elementwise::norm::guard_norm;
use crate::prelude::*;

pub fn backward(cx: &mut Backward) -> Result<()> {
    let (Function(function), mut values) =
        (cx.parse()?, cx.input_output_and_grad().map(|(x, y, g)| [x.into(), y.into(), g])?);
    cx.set_grad(0, |cx| {
        if function == UnaryFn::Sqrt {
            guard_norm(cx, &mut values)?;
        }
        input_grad(cx, function, &values)
    })
}

/// The input's gradient, given the input `x`, the output `y` and the output's gradient `g`.
fn input_grad(cx: &mut Backward, function: UnaryFn, [x, y, g]: &[String; 3]) -> Result<String> {
    match function {
        UnaryFn::Abs => op!(cx, Mul(g, op!(cx, Sign(x))?)),
        UnaryFn::Acos => op!(cx, Div(op!(cx, Neg(g))?, op!(cx, Sqrt(one_less_square(cx, x)?))?)),
        UnaryFn::Acosh => op!(cx, Div(g, op!(cx, Sqrt(op!(cx, Neg(one_less_square(cx, x)?))?))?)),
        UnaryFn::Asin => op!(cx, Div(g, op!(cx, Sqrt(one_less_square(cx, x)?))?)),
        UnaryFn::Asinh => op!(cx, Div(g, op!(cx, Sqrt(one_more_square(cx, x)?))?)),
        UnaryFn::Atan => op!(cx, Div(g, one_more_square(cx, x)?)),
        UnaryFn::Atanh => op!(cx, Div(g, one_less_square(cx, x)?)),
        UnaryFn::Cos => op!(cx, Mul(g, op!(cx, Neg(op!(cx, Sin(x))?))?)),
        UnaryFn::Cosh => op!(cx, Mul(g, op!(cx, Sinh(x))?)),
        UnaryFn::Elu { alpha } => {
            op!(cx, Where(op!(cx, Greater(x, 0.0))?, g, op!(cx, Mul(g, op!(cx, Add(y, alpha))?))?))
        }
        UnaryFn::Erf => op!(cx, Mul(g, bell(cx, x, 1.0, FRAC_2_SQRT_PI)?)),
        UnaryFn::Exp => op!(cx, Mul(g, y)),
        UnaryFn::Expm1 => op!(cx, Mul(g, op!(cx, Exp(x))?)),
        UnaryFn::Gelu | UnaryFn::GeluTanh => op!(cx, Mul(g, gelu(cx, x, function == UnaryFn::GeluTanh)?)),
        UnaryFn::HardSigmoid { alpha, .. } => {
            op!(cx, Where(between(cx, y, 0.0, 1.0)?, op!(cx, Mul(g, alpha))?, 0.0))
        }
        UnaryFn::HardSwish => {
            let (inner, outer) = (
                op!(cx, Add(op!(cx, Div(x, 3.0))?, 0.5))?,
                op!(cx, Where(op!(cx, Greater(x, 0.0))?, g, 0.0))?,
            );
            op!(cx, Where(between(cx, x, -3.0, 3.0)?, op!(cx, Mul(g, inner))?, outer))
        }
        UnaryFn::LeakyRelu { alpha } => op!(cx, Where(op!(cx, Greater(x, 0.0))?, g, op!(cx, Mul(g, alpha))?)),
        UnaryFn::Log => op!(cx, Div(g, x)),
        UnaryFn::Log1p => op!(cx, Div(g, op!(cx, Add(x, 1.0))?)),
        UnaryFn::Mish => {
            let gate = op!(cx, Tanh(op!(cx, Softplus(x))?))?;
            let turn = op!(cx, Mul(one_less_square(cx, &gate)?, op!(cx, Sigmoid(x))?))?;
            op!(cx, Mul(g, op!(cx, Add(gate, op!(cx, Mul(x, turn))?))?))
        }
        UnaryFn::Neg => op!(cx, Neg(g)),
        UnaryFn::Reciprocal => op!(cx, Mul(op!(cx, Neg(g))?, op!(cx, Mul(y, y))?)),
        function if function == UnaryFn::RELU => op!(cx, Where(op!(cx, Greater(y, 0.0))?, g, 0.0)),
        UnaryFn::Sigmoid => op!(cx, Mul(g, op!(cx, Mul(y, op!(cx, Sub(1.0, y))?))?)),
        UnaryFn::Sin => op!(cx, Mul(g, op!(cx, Cos(x))?)),
        UnaryFn::Sinh => op!(cx, Mul(g, op!(cx, Cosh(x))?)),
        UnaryFn::Softplus => op!(cx, Mul(g, op!(cx, Sigmoid(x))?)),
        UnaryFn::Softsign => op!(cx, Div(g, op!(cx, Pow(op!(cx, Add(op!(cx, Abs(x))?, 1.0))?, 2.0))?)),
        UnaryFn::Sqrt => op!(cx, Div(g, op!(cx, Add(y, y))?)),
        UnaryFn::Tan => op!(cx, Mul(g, one_more_square(cx, y)?)),
        UnaryFn::Tanh => op!(cx, Mul(g, one_less_square(cx, y)?)),
        UnaryFn::ThresholdedRelu { alpha } => op!(cx, Where(op!(cx, Greater(x, alpha))?, g, 0.0)),
        _ => bail!(Unsupported, "{function:?} has no gradient"),
    }
}

fn one_less_square(cx: &mut Backward, x: &str) -> Result<String> {
    op!(cx, Sub(1.0, op!(cx, Mul(x, x))?))
}

fn one_more_square(cx: &mut Backward, x: &str) -> Result<String> {
    op!(cx, Add(1.0, op!(cx, Mul(x, x))?))
}

fn between(cx: &mut Backward, x: &str, low: f64, high: f64) -> Result<String> {
    op!(cx, And(op!(cx, Greater(x, low))?, op!(cx, Less(x, high))?))
}

/// `height * exp(-rate * x^2)`
fn bell(cx: &mut Backward, x: &str, rate: f64, height: f64) -> Result<String> {
    op!(cx, Mul(op!(cx, Exp(op!(cx, Mul(op!(cx, Mul(x, x))?, -rate))?))?, height))
}

/// The derivative of GELU, `x * (1 + s(x)) / 2`, where `s` is the erf curve or its tanh approximation.
fn gelu(cx: &mut Backward, x: &str, uses_tanh: bool) -> Result<String> {
    const CUBIC: f64 = 0.044_715;
    // The derivative saturates at 0 or 1 well within these bounds, and powers of a larger `x` may overflow.
    let x = &op!(cx, Clip(x, -40.0, 40.0))?;
    let (curve, slope) = if uses_tanh {
        let cubic = op!(cx, Mul(op!(cx, Mul(x, x))?, CUBIC * FRAC_2_PI.sqrt()))?;
        let curve = op!(cx, Tanh(op!(cx, Mul(x, op!(cx, Add(cubic, FRAC_2_PI.sqrt()))?))?))?;
        let inner = op!(cx, Add(op!(cx, Mul(cubic, 3.0))?, FRAC_2_PI.sqrt()))?;
        let slope = op!(cx, Mul(one_less_square(cx, &curve)?, inner))?;
        (curve, slope)
    } else {
        (op!(cx, Erf(op!(cx, Mul(x, FRAC_1_SQRT_2))?))?, bell(cx, x, 0.5, FRAC_2_PI.sqrt())?)
    };
    op!(cx, Mul(op!(cx, Add(op!(cx, Add(curve, 1.0))?, op!(cx, Mul(x, slope))?))?, 0.5))
}
