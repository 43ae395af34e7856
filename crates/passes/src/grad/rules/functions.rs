//! Functions of one number. At a corner, the slope is that of the side where it is flatter.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

use super::Rule;
use crate::grad::backward::Backward;
use crate::prelude::*;

/// Each line gives the input's gradient from the input, the output and the output's gradient.
macro_rules! slopes {
    ($name:expr, $r:ident, $x:ident, $y:ident, $g:ident; $($op_type:literal => $gradient:expr,)*) => {
        match $name {
            $($op_type => Some(|$r| {
                #[allow(unused_variables)]
                let ($x, $y, $g) = $r.xyg()?;
                $r.give(0, |$r| $gradient)
            }),)*
            _ => None,
        }
    };
}

pub fn rule(op_type: &str) -> Option<Rule> {
    slopes! { op_type, r, x, y, g;
        "Abs" => op!(r, Mul(g, op!(r, Sign(x))?)),
        "Acos" => op!(r, Div(op!(r, Neg(g))?, op!(r, Sqrt(one_less_square(r, x)?))?)),
        "Acosh" => op!(r, Div(g, op!(r, Sqrt(op!(r, Neg(one_less_square(r, x)?))?))?)),
        "Asin" => op!(r, Div(g, op!(r, Sqrt(one_less_square(r, x)?))?)),
        "Asinh" => op!(r, Div(g, op!(r, Sqrt(one_more_square(r, x)?))?)),
        "Atan" => op!(r, Div(g, one_more_square(r, x)?)),
        "Atanh" => op!(r, Div(g, one_less_square(r, x)?)),
        "Cast" => r.dtype(x).and_then(|dtype| cast_back(r, &g, dtype)),
        "Celu" => {
            let curve = op!(r, Add(op!(r, Div(y, r.float("alpha")?))?, 1.0))?;
            op!(r, Where(op!(r, Greater(x, 0.0))?, g, op!(r, Mul(g, curve))?))
        },
        "Cos" => op!(r, Mul(g, op!(r, Neg(op!(r, Sin(x))?))?)),
        "Cosh" => op!(r, Mul(g, op!(r, Sinh(x))?)),
        "Elu" => op!(r, Where(op!(r, Greater(x, 0.0))?, g, op!(r, Mul(g, op!(r, Add(y, r.float("alpha")?))?))?)),
        "Erf" => op!(r, Mul(g, bell(r, x, 1.0, FRAC_2_SQRT_PI)?)),
        "Exp" => op!(r, Mul(g, y)),
        "Expm1" => op!(r, Mul(g, op!(r, Exp(x))?)),
        "Gelu" => op!(r, Mul(g, gelu(r, x)?)),
        "HardSigmoid" => op!(r, Where(between(r, y, 0.0, 1.0)?, op!(r, Mul(g, r.float("alpha")?))?, 0.0)),
        "HardSwish" => {
            let (inner, outer) = (op!(r, Add(op!(r, Div(x, 3.0))?, 0.5))?, op!(r, Where(op!(r, Greater(x, 0.0))?, g, 0.0))?);
            op!(r, Where(between(r, x, -3.0, 3.0)?, op!(r, Mul(g, inner))?, outer))
        },
        "Identity" => op!(r, Identity(g)),
        "LeakyRelu" => op!(r, Where(op!(r, Greater(x, 0.0))?, g, op!(r, Mul(g, r.float("alpha")?))?)),
        "Log" => op!(r, Div(g, x)),
        "Log1p" => op!(r, Div(g, op!(r, Add(x, 1.0))?)),
        "Mish" => {
            let gate = op!(r, Tanh(op!(r, Softplus(x))?))?;
            let turn = op!(r, Mul(one_less_square(r, &gate)?, op!(r, Sigmoid(x))?))?;
            op!(r, Mul(g, op!(r, Add(gate, op!(r, Mul(x, turn))?))?))
        },
        "Neg" => op!(r, Neg(g)),
        "Reciprocal" => op!(r, Mul(op!(r, Neg(g))?, op!(r, Mul(y, y))?)),
        "Relu" => op!(r, Where(op!(r, Greater(y, 0.0))?, g, 0.0)),
        "Sigmoid" => op!(r, Mul(g, op!(r, Mul(y, op!(r, Sub(1.0, y))?))?)),
        "Sin" => op!(r, Mul(g, op!(r, Cos(x))?)),
        "Sinh" => op!(r, Mul(g, op!(r, Cosh(x))?)),
        "Softplus" => op!(r, Mul(g, op!(r, Sigmoid(x))?)),
        "Softsign" => op!(r, Div(g, op!(r, Pow(op!(r, Add(op!(r, Abs(x))?, 1.0))?, 2.0))?)),
        "Sqrt" => op!(r, Div(g, op!(r, Add(y, y))?)),
        "Tan" => op!(r, Mul(g, one_more_square(r, y)?)),
        "Tanh" => op!(r, Mul(g, one_less_square(r, y)?)),
        "ThresholdedRelu" => op!(r, Where(op!(r, Greater(x, r.float("alpha")?))?, g, 0.0)),
    }
}

pub fn cast_back(r: &mut Backward, g: &str, dtype: DType) -> Result<String> {
    if !dtype.is_float() {
        bail!(Unsupported, "its input is quantised, and has no slope");
    }
    r.cast(g, dtype)
}

fn one_less_square(r: &mut Backward, x: &str) -> Result<String> {
    op!(r, Sub(1.0, op!(r, Mul(x, x))?))
}

fn one_more_square(r: &mut Backward, x: &str) -> Result<String> {
    op!(r, Add(1.0, op!(r, Mul(x, x))?))
}

fn between(r: &mut Backward, x: &str, low: f64, high: f64) -> Result<String> {
    op!(r, And(op!(r, Greater(x, low))?, op!(r, Less(x, high))?))
}

/// `height * exp(-rate * x^2)`
fn bell(r: &mut Backward, x: &str, rate: f64, height: f64) -> Result<String> {
    op!(r, Mul(op!(r, Exp(op!(r, Mul(op!(r, Mul(x, x))?, -rate))?))?, height))
}

/// It is `x * (1 + s(x)) / 2`, for one of two curves `s`.
fn gelu(r: &mut Backward, x: &str) -> Result<String> {
    const CUBIC: f64 = 0.044_715;
    // The slope is 0 or 1 long before this, and the powers of a larger number may overflow.
    let x = &op!(r, Clip(x, -40.0, 40.0))?;
    let (curve, slope) = if r.text("approximate")? == "tanh" {
        let cubic = op!(r, Mul(op!(r, Mul(x, x))?, CUBIC * FRAC_2_PI.sqrt()))?;
        let curve = op!(r, Tanh(op!(r, Mul(x, op!(r, Add(cubic, FRAC_2_PI.sqrt()))?))?))?;
        let inner = op!(r, Add(op!(r, Mul(cubic, 3.0))?, FRAC_2_PI.sqrt()))?;
        let slope = op!(r, Mul(one_less_square(r, &curve)?, inner))?;
        (curve, slope)
    } else {
        (op!(r, Erf(op!(r, Mul(x, FRAC_1_SQRT_2))?))?, bell(r, x, 0.5, FRAC_2_PI.sqrt())?)
    };
    op!(r, Mul(op!(r, Add(op!(r, Add(curve, 1.0))?, op!(r, Mul(x, slope))?))?, 0.5))
}
