//! Moves transposes down the graph until they meet others, and cancel.
//!
//! Every convolution is written between a transpose to channels-last and one back. Sinking the second
//! through whatever follows leaves a whole network channels-last, with no pass that knows about layouts.

use sardonyx_ops::movement::{Permutation, Transpose};
use sardonyx_ops::shape::Unsqueeze;
use smallvec::smallvec;

use crate::prelude::*;

/// The source and the permutation of a value that is a transpose.
pub fn permutation_of(program: &Program, value: ValueId) -> Option<(ValueId, Permutation)> {
    let (transpose, inputs) = program.produced_by::<Transpose>(value)?;
    Some((inputs.optional(0)?, transpose.permutation(program.fact(value).rank()?).ok()?))
}

/// Adds a transpose, merged with any that `value` itself is.
pub fn transpose(program: &mut Program, value: ValueId, permutation: &[usize]) -> Result<ValueId> {
    match permutation_of(program, value) {
        Some((source, first)) => {
            transpose(program, source, &permutation.iter().map(|&axis| first[axis]).collect::<Permutation>())
        }
        None if permutation.is_sorted() => Ok(value),
        None => program.add(Transpose::By(permutation.into()), [value]),
    }
}

fn inverse(permutation: &[usize]) -> Permutation {
    let mut inverse = Permutation::from_elem(0, permutation.len());
    permutation.iter().enumerate().for_each(|(axis, &source)| inverse[source] = axis);
    inverse
}

pub fn sink_transposes(program: &mut Program, node: &Node) -> Result<Option<Values>> {
    if let Some((source, permutation)) =
        node.outputs.first().and_then(|&output| permutation_of(program, output))
    {
        return Ok(Some(smallvec![transpose(program, source, &permutation)?]));
    }
    for input in node.inputs.present() {
        let Some((_, forward)) = permutation_of(program, input) else { continue };
        let rank = forward.len();
        // A convolution's output is worth keeping channels-last at some cost, as another will likely follow.
        let is_image = Transpose::ChannelsFirst.permutation(rank).is_ok_and(|usual| usual == forward);
        let keeps_rank = !node.outputs.is_empty()
            && node.outputs.iter().all(|&output| program.fact(output).rank() == Some(rank));
        if !keeps_rank || !(is_image || program.uses(input) == 1) {
            continue;
        }
        let backward = inverse(&forward);
        let Ok(Some(variant)) = program.ask(node, |op, cx| op.transposed(cx, &backward)) else { continue };
        let data = variant.inputs.iter().filter_map(|operand| match operand {
            Operand::Transposed(index) => node.inputs.optional(*index),
            _ => None,
        });
        let costs: Option<Vec<bool>> =
            data.clone().map(|value| needs_a_copy(program, value, &backward)).collect();
        let copies = costs.map_or(usize::MAX, |costs| costs.into_iter().filter(|&copies| copies).count());
        if copies > usize::from(is_image) || data.clone().all(|value| value != input) {
            continue;
        }
        let mut outputs = add_variant(program, &variant, &node.inputs, &backward)?;
        for (new, &old) in outputs.iter_mut().zip(&node.outputs) {
            let shape =
                program.shape(old).map(|shape| backward.iter().map(|&axis| shape[axis].clone()).collect());
            program.keep_symbols(*new, shape);
            *new = transpose(program, *new, &forward)?;
        }
        return Ok(Some(outputs));
    }
    Ok(None)
}

/// Whether transposing a value is new work at run time. `None` if its rank is unknown.
fn needs_a_copy(program: &Program, value: ValueId, permutation: &[usize]) -> Option<bool> {
    let (shape, rank) = (program.shape(value)?, permutation.len());
    let missing = rank.checked_sub(shape.len())?;
    let moves =
        !permutation.iter().filter(|&&axis| axis >= missing && shape[axis - missing] != Dim::ONE).is_sorted();
    let merges = missing == 0 && permutation_of(program, value).is_some();
    Some(moves && !merges && program.fact(value).weight().is_none())
}

/// Adds a variant of the node that has these inputs.
pub fn add_variant(
    program: &mut Program,
    variant: &Variant,
    inputs: &Inputs,
    permutation: &[usize],
) -> Result<Values> {
    let mut operands = Inputs::default();
    for operand in &variant.inputs {
        operands.0.push(match operand {
            Operand::Absent => None,
            Operand::Constant(tensor) => Some(program.constant(tensor.clone())),
            Operand::Input(index) => inputs.optional(*index),
            Operand::Transposed(index) => inputs
                .optional(*index)
                .map(|value| transpose_broadcast(program, value, permutation))
                .transpose()?,
        });
    }
    program.add_node(variant.op.clone(), operands)
}

fn transpose_broadcast(program: &mut Program, mut value: ValueId, permutation: &[usize]) -> Result<ValueId> {
    let missing = permutation.len() - program.fact(value).rank().unwrap_or(permutation.len());
    if missing > 0 {
        let leading = program.ints(0..missing as i64);
        value = program.add(Unsqueeze, [value, leading])?;
    }
    transpose(program, value, permutation)
}
