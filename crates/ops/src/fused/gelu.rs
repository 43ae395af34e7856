use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Gelu>("BiasGelu").in_domain(MICROSOFT),
    operator::<Gelu>("FastGelu").in_domain(MICROSOFT),
    operator::<Gelu>("Gelu").in_domain(MICROSOFT),
    operator::<QuickGelu>("QuickGelu").in_domain(MICROSOFT),
];

/// GELU, exact or by the tanh approximation, of the data plus an optional bias.
pub struct Gelu(UnaryFn);

impl Read for Gelu {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(if node.op_type() == "FastGelu" { UnaryFn::GeluTanh } else { UnaryFn::Gelu }))
    }
}

impl Lower for Gelu {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, mut x) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        if let Some(bias) = inputs.optional(1) {
            let bias = to.widen(bias)?;
            x = to.add(Require::OnePerChannel("its bias"), [x, bias])?;
            x = to.plus(x, bias)?;
        }
        let y = to.map(self.0, x)?;
        Ok(smallvec![to.cast(y, dtype)?])
    }
}

/// `x * sigmoid(alpha * x)`.
pub struct QuickGelu {
    alpha: f32,
}

impl Read for QuickGelu {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { alpha: node.float("alpha")?.unwrap_or(1.702) })
    }
}

impl Lower for QuickGelu {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, x) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        let scaled = if self.alpha == 1.0 { x } else { to.times(x, self.alpha)? };
        let gate = to.map(UnaryFn::Sigmoid, scaled)?;
        let y = to.times(x, gate)?;
        Ok(smallvec![to.cast(y, dtype)?])
    }
}
