//! FusedConv, FusedGemm and FusedMatMul.

use smallvec::smallvec;

use super::activation::Activation;
use crate::linear::{Gemm, MatMul};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::shape::Require;
use crate::window::Conv;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<FusedConv>("FusedConv").in_domain(MICROSOFT),
    operator::<FusedGemm>("FusedGemm").in_domain(MICROSOFT),
    operator::<FusedMatMul>("FusedMatMul").in_domain(MICROSOFT),
    operator::<FusedMatMul>("TransposeMatMul").in_domain(MICROSOFT),
];

/// The inputs with 16-bit floats cast to `f32`, so that only the final result is rounded.
fn widened(to: &mut Program, inputs: &Inputs) -> Result<Inputs> {
    inputs.0.iter().map(|input| input.map(|input| to.widen(input)).transpose()).collect()
}

/// `activation(Conv(X, W, B) + Z)`, where the residual `Z` is optional.
pub struct FusedConv(Conv, Activation);

impl Read for FusedConv {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(Conv::read(node)?, Activation::read(node)?))
    }
}

impl Lower for FusedConv {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), widened(to, inputs)?);
        let mut sum = to.add(self.0, [0, 1, 2].map(|input| inputs.optional(input)))?;
        if let Some(residual) = inputs.optional(3) {
            sum = to.add(Require::Broadcasts("Z"), [sum, residual])?;
            sum = to.plus(sum, residual)?;
        }
        Ok(smallvec![self.1.apply(to, sum, dtype)?])
    }
}

pub struct FusedGemm(Gemm, Activation);

impl Read for FusedGemm {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(Gemm::read(node)?, Activation::read(node)?))
    }
}

impl Lower for FusedGemm {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), widened(to, inputs)?);
        let sum = to.add(self.0, inputs.0)?;
        Ok(smallvec![self.1.apply(to, sum, dtype)?])
    }
}

/// `alpha` times a batched MatMul, whose operands may first be transposed.
pub struct FusedMatMul {
    alpha: f32,
    /// `transBatchA` and `transBatchB`: whether the operand's row axis comes before its batch axes.
    rows_first: [bool; 2],
    transposes: [bool; 2],
}

impl Read for FusedMatMul {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            alpha: node.float("alpha")?.unwrap_or(1.0),
            rows_first: [node.flag("transBatchA", false)?, node.flag("transBatchB", false)?],
            transposes: [node.flag("transA", false)?, node.flag("transB", false)?],
        })
    }
}

impl FusedMatMul {
    fn factor(&self, to: &mut Program, inputs: &Inputs, side: usize) -> Result<ValueId> {
        let mut factor = to.widen(inputs.get(side)?)?;
        if self.rows_first[side] {
            let rank = to.rank(factor)?;
            ensure!(rank >= 3, "its input {side} has rank {rank}, and so no batch axes to transpose");
            factor = to.permute(factor, &(1..rank - 1).chain([0, rank - 1]).collect::<Vec<_>>())?;
        }
        if self.transposes[side] { to.add(Transpose::LastTwo, [factor]) } else { Ok(factor) }
    }
}

impl Lower for FusedMatMul {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let factors = [self.factor(to, inputs, 0)?, self.factor(to, inputs, 1)?];
        let product = to.add(MatMul, factors)?;
        let scaled = if self.alpha == 1.0 { product } else { to.times(product, self.alpha)? };
        Ok(smallvec![to.cast(scaled, to.dtype(inputs.get(0)?))?])
    }
}
