//! Transpose absorption: a transpose that layout propagation has left is handed to a neighbouring product or
//! convolution, which reads or writes that layout in place, or changes it a tile at a time.

use sardonyx_kernels::conv::Planar;
use sardonyx_ops::linear::{Layer, MatMul, StridedMatMul};
use sardonyx_ops::movement::{Permutation, Transpose};

use super::layout_propagation::permutation_of;
use super::patterns::single_use_op;
use crate::prelude::*;

pub fn absorb(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some(node) = program.producer(value) else { return Ok(None) };
    let mut inputs = node.inputs.clone();
    if node.op.is::<MatMul>() {
        let permutations = [0, 1].map(|side| {
            let (source, permutation) = permutation_of(program, inputs.optional(side)?)
                .filter(|(_, order)| keeps_a_dense_axis(order))?;
            inputs.0[side] = Some(source);
            Some(permutation)
        });
        return (permutations != [None, None])
            .then(|| program.add(StridedMatMul(permutations), inputs.0))
            .transpose();
    }
    let layer = match node.op.downcast::<Layer>() {
        Some(layer) => {
            let image = inputs.get(0)?;
            inputs.0[0] =
                source_of(program, image, Transpose::ChannelsLast).filter(|_| program.uses(image) == 1);
            inputs.0[0].and(layer.made_planar(Planar { input: true, output: false }))
        }
        None => source_of(program, value, Transpose::ChannelsFirst)
            .and_then(|source| single_use_op::<Layer>(program, source))
            .filter(|(_, own)| own.optional(Layer::RESIDUAL).is_none())
            .and_then(|(layer, own)| {
                inputs = own.clone();
                layer.made_planar(Planar { input: false, output: true })
            }),
    };
    layer.map(|layer| program.add(layer, inputs.0)).transpose()
}

/// Whether the source's last axis is one of a matrix's two. Otherwise no kernel could read whole vectors.
fn keeps_a_dense_axis(permutation: &Permutation) -> bool {
    permutation.iter().rev().take(2).any(|&axis| axis + 1 == permutation.len())
}

/// The source of a value that is this transpose.
fn source_of(program: &Program, value: ValueId, transpose: Transpose) -> Option<ValueId> {
    let (source, permutation) = permutation_of(program, value)?;
    (transpose.permutation(permutation.len()).ok()? == permutation).then_some(source)
}
