use crate::elementwise::function_named;
use crate::prelude::*;

/// The activation epilogue of a FusedConv or FusedGemm, as unary functions in order.
pub struct Activation(Vec<UnaryFn>);

impl Read for Activation {
    fn read(node: &mut NodeReader) -> Result<Self> {
        // FusedConv has its parameters in one list, and FusedGemm in separate attributes.
        let listed = node.floats("activation_params")?.unwrap_or_default();
        let alpha = node.float("activation_alpha")?.or(listed.first().copied());
        let beta = node.float("activation_beta")?.or(listed.get(1).copied());
        let gamma = node.float("activation_gamma")?;
        let times = |scale: f32| UnaryFn::Linear { scale, offset: 0.0 };
        Ok(Self(match node.string("activation")?.unwrap_or_default() {
            "" => Vec::new(),
            "Clip" => vec![UnaryFn::Clamp { low: alpha.unwrap_or(f32::MIN), high: beta.unwrap_or(f32::MAX) }],
            "Selu" => {
                vec![UnaryFn::Elu { alpha: alpha.unwrap_or(1.673_263_2) }, times(gamma.unwrap_or(1.050_701))]
            }
            "ParametricSoftplus" => {
                vec![times(beta.unwrap_or(1.0)), UnaryFn::Softplus, times(alpha.unwrap_or(1.0))]
            }
            name => match function_named(name, alpha, beta) {
                Some(function) => vec![function],
                None => bail!(Unsupported, "its activation {name:?} is not supported"),
            },
        }))
    }
}

impl Activation {
    /// Applies the activation, and casts the result to `dtype`.
    pub fn apply(&self, to: &mut Program, mut x: ValueId, dtype: DType) -> Result<ValueId> {
        if dtype.is_integer() && self.0 == [UnaryFn::RELU] {
            return to.max(x, 0);
        }
        for &function in &self.0 {
            x = if dtype.is_integer() { to.cast(x, DType::F64)? } else { x };
            x = to.map(function, x)?;
        }
        to.cast(x, dtype)
    }
}
