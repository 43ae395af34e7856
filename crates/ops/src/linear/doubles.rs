//! A MatMul whose constant `f64` weights are packed.

use sardonyx_kernels::gemm::PackedDoubles;

use super::batch::product_shape;
use super::mat_mul::multiplications;
use crate::prelude::*;

/// A smaller matrix does better with the kernels for few rows or columns, which need no packing.
const SHORTEST_SIDE: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct DenseDoubles {
    packed: Shared<PackedDoubles>,
    shape: [usize; 2],
}

impl DenseDoubles {
    /// Packs the second input of a MatMul, if that is a large constant matrix of `f64`.
    pub fn of(cx: &Infer, cpu: Cpu) -> Result<Option<Self>> {
        if !cx.is_constant(1) || cx.dtype(1)? != DType::F64 || cx.rank(1)? != 2 {
            return Ok(None);
        }
        let right = cx.constant(1)?;
        let shape = [right.shape()[0], right.shape()[1]];
        if shape.iter().any(|&side| side < SHORTEST_SIDE) {
            return Ok(None);
        }
        Ok(Some(Self { packed: Shared::new(PackedDoubles::new(cpu, right.as_slice()?, shape)?), shape }))
    }
}

impl Op for DenseDoubles {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, product_shape(cx.shape(0)?, &dims_of(&self.shape))?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        self.packed.multiply(cx.cpu, cx.input(0)?.as_slice()?, output.as_mut_slice()?)?;
        cx.set(0, output)
    }

    fn flops(&self, cx: &Run) -> u64 {
        multiplications(cx).map_or(0, |count| 2 * count as u64)
    }

    fn held_bytes(&self) -> usize {
        self.packed.size_in_bytes()
    }

    fn is_contraction(&self) -> bool {
        true
    }
}
