//! Requantisation fusion: moves what follows an integer product into its kernel, up to the next QuantizeLinear.
//! Activations then stay 8-bit from one layer to the next.

use sardonyx_kernels::gemm::Grid;
use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::convert::Cast;
use sardonyx_ops::elementwise::{Binary, Unary};
use sardonyx_ops::linear::IntegerLayer;

use super::epilogue_fusion::is_moderate;
use super::layout_propagation::{permutation_of, transpose};
use super::patterns::{same_shape, single_use_op};
use super::qdq_propagation::{dequantized, quantized};
use crate::prelude::*;

/// The stages of the kernel's epilogue, in order. A node can only become a later stage than those that are taken.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Sums,
    Scale,
    Bias,
    Rounding,
    RoundedScale,
    LateBias,
    Residual,
    Activation,
    LateScale,
    Output,
}

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some(node) = program.producer(value).cloned() else { return Ok(None) };
    if node.op.is::<IntegerLayer>() {
        return Ok(None);
    }
    // Of two layers that are added, the later takes the earlier as its residual.
    let mut sides: Vec<(usize, ValueId)> = node.inputs.present().enumerate().take(2).collect();
    sides.sort_by_key(|&(_, input)| program.producer(input).map(|producer| producer.origin.position));
    for (side, input) in sides.into_iter().rev() {
        let Some((layer, inputs)) = single_use_op::<IntegerLayer>(program, input) else { continue };
        let mut fused = Fused { layer: layer.clone(), inputs: inputs.clone() };
        fused.inputs.0.resize(IntegerLayer::INPUTS, None);
        if same_shape(program, input, value) && fused.absorb(program, &node, side)? {
            program.origin = program.producer(input).map(|layer| layer.origin.clone()).unwrap_or_default();
            return program.add(fused.layer, fused.inputs.0).map(Some);
        }
    }
    Ok(None)
}

struct Fused {
    layer: IntegerLayer,
    inputs: Inputs,
}

impl Fused {
    fn has(&self, input: usize) -> bool {
        self.inputs.optional(input).is_some()
    }

    fn last_stage(&self) -> Stage {
        let stages = [
            (Stage::Output, self.layer.output.is_some()),
            (Stage::LateScale, self.has(IntegerLayer::LATE_SCALE)),
            (Stage::Activation, self.layer.activation.is_some()),
            (Stage::Residual, self.has(IntegerLayer::RESIDUAL)),
            (Stage::LateBias, self.has(IntegerLayer::LATE_BIAS)),
            (Stage::RoundedScale, self.has(IntegerLayer::ROUNDED_SCALE)),
            (Stage::Rounding, self.layer.rounding.is_some()),
            (Stage::Bias, self.has(IntegerLayer::BIAS)),
            (Stage::Scale, self.has(IntegerLayer::SCALE)),
        ];
        stages.into_iter().find(|&(_, is_taken)| is_taken).map_or(Stage::Sums, |(stage, _)| stage)
    }

    /// Makes a node a stage, if that is possible. The layer's output is the node's input number `side`.
    fn absorb(&mut self, program: &mut Program, node: &Node, side: usize) -> Result<bool> {
        let (value, last) = (node.outputs[0], self.last_stage());
        let is_float = self.layer.dtype == DType::F32;
        if let (Some(&Binary(function)), Some(other)) = (node.op.downcast(), node.inputs.optional(1 - side)) {
            let keeps_type = program.dtype(value) == self.layer.dtype && last < Stage::Output;
            return Ok(keeps_type && self.absorb_arithmetic(program, function, other, value)?);
        } else if side > 0 {
            return Ok(false);
        }
        if node.op.is::<Cast>() && (self.layer.dtype, program.dtype(value)) == (DType::I32, DType::F32) {
            self.layer.dtype = DType::F32;
        } else if let Some(&Unary(function)) = node.op.downcast()
            && is_float
            && last < Stage::Activation
            && program.dtype(value) == DType::F32
        {
            self.layer.activation = Some(function);
        } else if let Some((_, grid)) = quantized(program, value).filter(|_| !program.cpu.strict) {
            (self.layer.output, self.layer.dtype) = (Some(grid), program.dtype(value));
        } else if let Some((_, mut grid)) =
            dequantized(program, value).filter(|(_, grid)| self.layer.output == Some(*grid))
        {
            self.layer.output = None;
            if let Some(UnaryFn::Clamp { low, high }) = self.layer.activation {
                (grid, self.layer.activation) = (grid.after_clamp(low, high), None);
            }
            let fits = self.last_stage() < Stage::Rounding;
            (self.layer.rounding, self.layer.dtype) = (Some(grid), DType::F32);
            return Ok(fits);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn absorb_arithmetic(
        &mut self,
        program: &mut Program,
        function: BinaryFn,
        other: ValueId,
        value: ValueId,
    ) -> Result<bool> {
        let last = self.last_stage();
        let by_channel =
            program.fact(other).count().is_some_and(|count| count == 1 || count == self.layer.channels())
                && program
                    .shape(other)
                    .is_some_and(|shape| shape.iter().rev().skip(1).all(|size| *size == Dim::ONE));
        let may_merge = |input: usize| {
            let is_moderate = |value| is_moderate(program, value);
            !program.cpu.strict && is_moderate(other) && self.inputs.optional(input).is_none_or(is_moderate)
        };
        let input = match (function, by_channel) {
            (BinaryFn::Add, true) if self.layer.dtype == DType::I32 => IntegerLayer::SUM_BIAS,
            _ if self.layer.dtype == DType::I32 => return Ok(false),
            (BinaryFn::Mul, true) if last < Stage::Scale => IntegerLayer::SCALE,
            (BinaryFn::Mul, true) if last <= Stage::Bias && may_merge(IntegerLayer::BIAS) => {
                if self.has(IntegerLayer::BIAS) {
                    self.combine(program, IntegerLayer::BIAS, function, other)?;
                }
                IntegerLayer::SCALE
            }
            (BinaryFn::Mul, true) if last == Stage::Rounding => IntegerLayer::ROUNDED_SCALE,
            (BinaryFn::Mul, true) if last < Stage::LateScale => IntegerLayer::LATE_SCALE,
            (BinaryFn::Add, true)
                if last < Stage::Bias || (last == Stage::Bias && may_merge(IntegerLayer::BIAS)) =>
            {
                IntegerLayer::BIAS
            }
            (BinaryFn::Add, true) if last < Stage::LateBias => IntegerLayer::LATE_BIAS,
            (BinaryFn::Add, _) if last < Stage::Residual && same_shape(program, other, value) => {
                let codes = codes_of(program, other)?;
                self.layer.residual = codes.map(|(_, grid)| grid);
                self.inputs.0[IntegerLayer::RESIDUAL] = Some(codes.map_or(other, |(codes, _)| codes));
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.combine(program, input, function, other).map(|()| true)
    }

    fn combine(
        &mut self,
        program: &mut Program,
        input: usize,
        function: BinaryFn,
        value: ValueId,
    ) -> Result<()> {
        let old = self.inputs.optional(input);
        self.inputs.0[input] =
            Some(old.map_or(Ok(value), |old| program.add(Binary(function), [old, value]))?);
        Ok(())
    }
}

/// A residual as `u8` codes, if it stands for such. A layer that ends by rounding writes its codes after all.
fn codes_of(program: &mut Program, residual: ValueId) -> Result<Option<(ValueId, Grid)>> {
    if let Some((source, permutation)) = permutation_of(program, residual) {
        let Some((codes, grid)) = codes_of(program, source)? else { return Ok(None) };
        return Ok(Some((transpose(program, codes, &permutation)?, grid)));
    }
    let Some((layer, inputs)) = single_use_op::<IntegerLayer>(program, residual) else {
        return Ok(dequantized(program, residual)
            .filter(|&(codes, _)| program.dtype(codes) == DType::U8 && !program.cpu.strict));
    };
    let mut fused = Fused { layer: layer.clone(), inputs: inputs.clone() };
    let is_last = fused.last_stage() == Stage::Rounding;
    let Some(grid) =
        fused.layer.rounding.take().filter(|grid| is_last && grid.zero_point + grid.steps[0] >= 0.0)
    else {
        return Ok(None);
    };
    (fused.layer.output, fused.layer.dtype) = (Some(grid), DType::U8);
    program.origin = program.producer(residual).map(|node| node.origin.clone()).unwrap_or_default();
    Ok(Some((program.add(fused.layer, fused.inputs.0)?, grid)))
}
