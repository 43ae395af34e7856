//! A MatMul of a bfloat16 model, on a processor that multiplies that type.

use sardonyx_kernels::gemm::PackedBFloat16;

use super::{Layer, MatMul};
use crate::prelude::*;

/// A MatMul of `f32` that may round its first input to bfloat16, if its weights are exactly that type.
#[derive(Clone, Debug, PartialEq)]
pub struct BFloat16MatMul;

impl Op for BFloat16MatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        MatMul.infer(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        MatMul.run(cx)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        let right = cx.constant(1)?;
        let &[depth, columns] = right.shape() else { return Ok(None) };
        let Some(packed) = PackedBFloat16::new(cpu, right.as_slice()?, [depth, columns])? else {
            return MatMul.prepack(cx, cpu);
        };
        let bytes = packed.size_in_bytes();
        let layer = Layer::dense("DenseBFloat16", [depth, columns], bytes, move |cx, epilogue, output| {
            packed.multiply(cx.cpu, cx.input(0)?.as_slice()?, epilogue, output.as_mut_slice()?)
        });
        Ok(Replacement::new(layer, [Operand::Input(0)]))
    }

    fn is_contraction(&self) -> bool {
        true
    }
}
