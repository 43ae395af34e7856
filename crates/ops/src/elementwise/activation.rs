//! Activations that are lowered to a few element-wise ops.

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Activation>("Celu").gradient(celu_backward),
    operator::<Activation>("Selu").adapters(&[up(6, spell_out_constants)]),
    operator::<Activation>("Shrink"),
    operator::<Activation>("Swish"),
    composite("GeGLU", gated),
    composite("SwiGLU", gated),
    composite("PRelu", prelu).adapters(&[up(7, without_slopes_by_channel)]).gradient(prelu_backward),
];

#[derive(Clone, Copy)]
pub enum Activation {
    Celu { alpha: f32 },
    Selu { alpha: f32, gamma: f32 },
    Shrink { bias: f32, threshold: f32 },
    Swish { alpha: f32 },
    Gelu(UnaryFn),
}

impl Read for Activation {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(match node.op_type() {
            "Celu" => Self::Celu { alpha: node.float("alpha")?.unwrap_or(1.0) },
            "Selu" => {
                let (alpha, gamma) =
                    if node.version() < 6 { (1.6732, 1.0507) } else { (1.673_263_2, 1.050_701) };
                Self::Selu {
                    alpha: node.float("alpha")?.unwrap_or(alpha),
                    gamma: node.float("gamma")?.unwrap_or(gamma),
                }
            }
            "Shrink" => Self::Shrink {
                bias: node.float("bias")?.unwrap_or(0.0),
                threshold: node.float("lambd")?.unwrap_or(0.5),
            },
            "GeGLU" => Self::Gelu(
                node.choice("approximate", &[("none", UnaryFn::Gelu), ("tanh", UnaryFn::GeluTanh)])?,
            ),
            _ => Self::Swish { alpha: node.float("alpha")?.unwrap_or(1.0) },
        })
    }
}

impl Activation {
    fn apply(self, to: &mut Program, x: ValueId) -> Result<ValueId> {
        match self {
            Self::Celu { alpha } => {
                let (is_negative, scaled) = (to.less(x, 0)?, to.over(x, alpha)?);
                let curve = to.map(UnaryFn::Expm1, scaled)?;
                let curve = to.times(curve, alpha)?;
                to.select(is_negative, curve, x)
            }
            Self::Selu { alpha, gamma } => {
                let curve = to.map(UnaryFn::Elu { alpha }, x)?;
                to.times(curve, gamma)
            }
            Self::Shrink { bias, threshold } => {
                let (is_high, lowered) = (to.less(threshold, x)?, to.minus(x, bias)?);
                let (is_low, raised) = (to.less(x, -threshold)?, to.plus(x, bias)?);
                let otherwise = to.select(is_high, lowered, 0)?;
                to.select(is_low, raised, otherwise)
            }
            Self::Swish { alpha: 1.0 } => to.map(UnaryFn::Silu, x),
            Self::Swish { alpha } => swish(to, x, alpha),
            Self::Gelu(function) => to.map(function, x),
        }
    }
}

/// `x * sigmoid(alpha * x)`.
pub fn swish(to: &mut Program, x: ValueId, alpha: f32) -> Result<ValueId> {
    let scaled = to.scale(x, alpha)?;
    let gate = to.map(UnaryFn::Sigmoid, scaled)?;
    to.times(x, gate)
}

impl Lower for Activation {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = inputs.get(0)?;
        let real = if to.dtype(x).is_float() { to.widen(x)? } else { to.cast(x, DType::F64)? };
        let result = self.apply(to, real)?;
        Ok(smallvec![to.cast(result, to.dtype(x))?])
    }
}

/// A gated linear unit: the activation of the first input, times the second input.
fn gated(node: &mut NodeReader) -> Result<Lowering> {
    let activation = Activation::read(node)?;
    lowering_in_f32(move |to, inputs| {
        let gate = to.add(Require::SameShape("its second input"), [inputs.get(0)?, inputs.get(1)?])?;
        let gate = activation.apply(to, gate)?;
        to.times(gate, inputs.get(1)?)
    })
}

/// Inputs: the data, and the `slope` that multiplies its negative elements.
fn prelu(node: &mut NodeReader) -> Result<Lowering> {
    // Before opset 7, a vector of slopes runs along the channels.
    let is_per_channel = node.version() < 7;
    lowering_in_f32(move |to, inputs| {
        let (x, mut slope) = (inputs.get(0)?, inputs.get(1)?);
        if is_per_channel && to.rank(slope)? == 1 {
            slope = to.unsqueeze(slope, 1..to.rank(x)? as i64 - 1)?;
        }
        let x = to.add(Require::Broadcasts("its slope"), [x, slope])?;
        if let Some(alpha) = to.fact(slope).scalar().filter(|_| to.dtype(x) == DType::F32) {
            return to.map(UnaryFn::LeakyRelu { alpha: alpha as f32 }, x);
        }
        let (is_negative, scaled) = (to.less(x, 0)?, to.times(x, slope)?);
        to.select(is_negative, scaled, x)
    })
}

/// Selu's defaults gained digits in opset 6.
fn spell_out_constants(cx: &mut Rewrite) -> Result<()> {
    ["alpha", "gamma"].into_iter().try_for_each(|name| cx.float(name).map(|value| cx.set(name, value)))
}

fn without_slopes_by_channel(cx: &mut Rewrite) -> Result<()> {
    if cx.rank(&cx.input(1))? == 1 { cx.lacks("slopes by channel") } else { Ok(()) }
}

fn celu_backward(cx: &mut Backward) -> Result<()> {
    let (Activation::Celu { alpha }, (x, y, g)) = (cx.parse()?, cx.input_output_and_grad()?) else {
        return Ok(());
    };
    cx.set_grad(0, |cx| {
        let curve = op!(cx, Add(op!(cx, Div(y, alpha))?, 1.0))?;
        op!(cx, Where(op!(cx, Greater(x, 0.0))?, g, op!(cx, Mul(g, curve))?))
    })
}

fn prelu_backward(cx: &mut Backward) -> Result<()> {
    let (x, _, g) = cx.input_output_and_grad()?;
    let is_positive = op!(cx, Greater(x, 0.0))?;
    cx.set_grad(0, |cx| op!(cx, Where(is_positive, g, op!(cx, Mul(g, cx.input(1)))?)))?;
    cx.set_broadcast_grad(1, |cx| op!(cx, Where(is_positive, 0.0, op!(cx, Mul(g, x))?)))
}
