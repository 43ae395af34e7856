//! Epilogue fusion: moves the scale, bias, residual and activation that follow a GEMM or a convolution into its kernel.

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::elementwise::{Binary, Unary};
use sardonyx_ops::linear::Layer;

use super::decline;
use super::patterns::{same_shape, single_use_op, view_source};
use crate::prelude::*;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some(node) = program.producer(value).filter(|_| program.dtype(value) == DType::F32).cloned() else {
        return Ok(None);
    };
    if let Some(fused) = activate_before_reshape(program, &node)? {
        return Ok(Some(fused));
    }
    // Of two layers that are added, the later takes the earlier as its residual.
    let mut sides: Vec<(usize, ValueId)> = node.inputs.present().enumerate().take(2).collect();
    sides.sort_by_key(|&(_, input)| program.producer(input).map(|producer| producer.origin.position));
    for (side, input) in sides.into_iter().rev() {
        let Some((layer, inputs)) = program.produced_by::<Layer>(input) else { continue };
        if program.uses(input) != 1 {
            decline::<()>(program, "the output of the layer before it has another user");
            continue;
        }
        if layer.activation.is_some() || !same_shape(program, input, value) {
            continue;
        }
        let mut epilogue = Epilogue { layer: layer.clone(), inputs: inputs.clone(), output: input };
        epilogue.inputs.0.resize(Layer::INPUTS, None);
        if epilogue.absorb(program, &node, side)? {
            program.origin = program.producer(input).map(|layer| layer.origin.clone()).unwrap_or_default();
            return program.add(epilogue.layer, epilogue.inputs.0).map(Some);
        }
    }
    Ok(None)
}

/// Moves an activation past a reshape, into the layer before that.
fn activate_before_reshape(program: &mut Program, node: &Node) -> Result<Option<ValueId>> {
    let found = node.op.downcast().and_then(|&Unary(function)| {
        let reshaped = node.inputs.optional(0).filter(|&input| program.uses(input) == 1)?;
        let (layer, inputs) = single_use_op::<Layer>(program, view_source(program, reshaped)?)?;
        let mut layer = layer.clone();
        layer.activation.replace(function).is_none().then_some((
            layer,
            inputs.clone(),
            program.producer(reshaped)?.clone(),
        ))
    });
    let Some((layer, inputs, mut reshape)) = found else { return Ok(None) };
    reshape.inputs.0[0] = Some(program.add(layer, inputs.0)?);
    Ok(program.add_node(reshape.op, reshape.inputs)?.first().copied())
}

struct Epilogue {
    layer: Layer,
    inputs: Inputs,
    /// The layer's output before this fusion.
    output: ValueId,
}

impl Epilogue {
    /// Adds a node to the epilogue, if that is possible. The layer's output is the node's input number `side`.
    fn absorb(&mut self, program: &mut Program, node: &Node, side: usize) -> Result<bool> {
        if let Some(&Unary(function)) = node.op.downcast() {
            self.layer.activation = Some(function);
            return Ok(true);
        }
        let (Some(&Binary(function)), Some(other)) = (node.op.downcast(), node.inputs.optional(1 - side))
        else {
            return Ok(false);
        };
        let by_channel = program
            .shape(other)
            .is_some_and(|shape| shape.iter().rev().skip(1).all(|size| *size == Dim::ONE));
        let has = |term: usize| self.inputs.optional(term).is_some();
        let is_moderate =
            |value: ValueId| !program.cpu.strict && !self.layer.strict && is_moderate(program, value);
        // A bias that follows the residual would be added before it.
        let is_in_order = !has(Layer::RESIDUAL) || is_moderate(other);
        let meets_bias = by_channel
            && is_in_order
            && self.inputs.optional(Layer::BIAS).is_none_or(|bias| is_moderate(bias) && is_moderate(other));
        match function {
            BinaryFn::Add if meets_bias => self.update(program, Layer::BIAS, Binary::ADD, other)?,
            BinaryFn::Sub if meets_bias && side == 0 => {
                let negated = program.add(Unary(UnaryFn::Neg), [other])?;
                self.update(program, Layer::BIAS, Binary::ADD, negated)?;
            }
            BinaryFn::Add if !has(Layer::RESIDUAL) && same_shape(program, other, self.output) => {
                self.inputs.0[Layer::RESIDUAL] = Some(other);
            }
            BinaryFn::Mul if meets_bias && !has(Layer::SCALE) && !has(Layer::RESIDUAL) => {
                if has(Layer::BIAS) {
                    self.update(program, Layer::BIAS, Binary::MUL, other)?;
                }
                self.inputs.0[Layer::SCALE] = Some(other);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn update(&mut self, program: &mut Program, term: usize, combine: Binary, value: ValueId) -> Result<()> {
        let updated =
            self.inputs.optional(term).map_or(Ok(value), |old| program.add(combine, [old, value]))?;
        self.inputs.0[term] = Some(updated);
        Ok(())
    }
}

/// Whether a value is a constant that can be merged with a bias. Larger ones could overflow, or cancel what the
/// model's own order of operations would have rounded away.
pub fn is_moderate(program: &Program, value: ValueId) -> bool {
    const LARGEST: f32 = 512.0;
    let constant = program.fact(value).weight().and_then(|weight| weight.tensor().ok());
    constant.is_some_and(|tensor| {
        tensor.as_slice::<f32>().is_ok_and(|all| all.iter().all(|x| x.abs() <= LARGEST))
    })
}
