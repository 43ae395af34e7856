//! FusedConv, FusedGemm and FusedMatMul.

use super::activation::Activation;
use crate::linear::{Gemm, MatMul};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::window::Conv;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("FusedConv", fused_conv).in_domain(MICROSOFT),
    composite("FusedGemm", fused_gemm).in_domain(MICROSOFT),
    composite("FusedMatMul", fused_mat_mul).in_domain(MICROSOFT),
    composite("TransposeMatMul", fused_mat_mul).in_domain(MICROSOFT),
];

/// `activation(Conv(X, W, B) + Z)`, where the residual `Z` is optional.
fn fused_conv(node: &mut NodeReader) -> Result<Lowering> {
    let conv = Conv::read(node)?;
    let activation = Activation::read(node)?;
    lowering(move |to, inputs| {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), to.widen_all(inputs)?);
        let sum = to.add(conv, [0, 1, 2].map(|input| inputs.optional(input)))?;
        let sum = to.add_bias(sum, inputs.optional(3), Require::Broadcasts("Z"))?;
        activation.apply(to, sum, dtype)
    })
}

fn fused_gemm(node: &mut NodeReader) -> Result<Lowering> {
    let gemm = Gemm::read(node)?;
    let activation = Activation::read(node)?;
    lowering(move |to, inputs| {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), to.widen_all(inputs)?);
        let sum = to.add(gemm, inputs.0)?;
        activation.apply(to, sum, dtype)
    })
}

/// `alpha` times a batched MatMul, whose operands may first be transposed.
fn fused_mat_mul(node: &mut NodeReader) -> Result<Lowering> {
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    // Whether each operand's row axis comes before its batch axes.
    let rows_first = [node.flag("transBatchA", false)?, node.flag("transBatchB", false)?];
    let transposes = [node.flag("transA", false)?, node.flag("transB", false)?];
    lowering_in_f32(move |to, inputs| {
        let mut factor = |side: usize| {
            let mut factor = inputs.get(side)?;
            if rows_first[side] {
                let rank = to.rank(factor)?;
                ensure!(rank >= 3, "its input {side} has rank {rank}, and so no batch axes to transpose");
                factor = to.permute(factor, &(1..rank - 1).chain([0, rank - 1]).collect::<Vec<_>>())?;
            }
            if transposes[side] { to.add(Transpose::LastTwo, [factor]) } else { Ok(factor) }
        };
        let factors = [factor(0)?, factor(1)?];
        let product = to.add(MatMul, factors)?;
        to.scale(product, alpha)
    })
}
