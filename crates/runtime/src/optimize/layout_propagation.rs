//! Layout propagation: moves transposes down the graph until they meet others, and cancel.
//!
//! Every convolution is lowered between a transpose to channels-last and one back. Sinking the second
//! through whatever follows leaves a whole network channels-last, with no pass that knows about layouts.

use std::collections::VecDeque;

use sardonyx_ops::movement::{Permutation, Transpose};
use sardonyx_ops::resize::Resize;
use sardonyx_ops::shape::Unsqueeze;
use smallvec::smallvec;

use crate::prelude::*;

/// The source and the permutation of a value that is a transpose.
pub fn permutation_of(program: &Program, value: ValueId) -> Option<(ValueId, Permutation)> {
    let (transpose, inputs) = program.produced_by::<Transpose>(value)?;
    let source = inputs.optional(0)?;
    Some((source, transpose.permutation(program.fact(source).rank()?).ok()?))
}

/// Adds a transpose, merged with any that `value` itself is.
pub fn transpose(program: &mut Program, value: ValueId, permutation: &[usize]) -> Result<ValueId> {
    match permutation_of(program, value) {
        Some((source, first)) => {
            transpose(program, source, &permutation.iter().map(|&axis| first[axis]).collect::<Permutation>())
        }
        None if permutation.is_sorted() => Ok(value),
        None => {
            let existing = program
                .sample_users(value)
                .find(|user| is_transpose_by(user, permutation))
                .map(|user| user.outputs[0]);
            existing.map_or_else(|| program.add(Transpose::By(permutation.into()), [value]), Ok)
        }
    }
}

fn is_transpose_by(node: &Node, permutation: &[usize]) -> bool {
    let own =
        node.op.downcast::<Transpose>().and_then(|transpose| transpose.permutation(permutation.len()).ok());
    own.is_some_and(|own| own[..] == *permutation)
}

pub fn inverse(permutation: &[usize]) -> Permutation {
    let mut inverse = Permutation::from_elem(0, permutation.len());
    permutation.iter().enumerate().for_each(|(axis, &source)| inverse[source] = axis);
    inverse
}

pub fn sink_transposes(program: &mut Program, node: &Node) -> Result<Option<Values>> {
    if let Some((source, permutation)) =
        node.outputs.first().and_then(|&output| permutation_of(program, output))
    {
        let merges = permutation_of(program, source).is_some() || permutation.is_sorted();
        return merges.then(|| Ok(smallvec![transpose(program, source, &permutation)?])).transpose();
    }
    for input in node.inputs.present() {
        let Some((_, forward)) = permutation_of(program, input) else { continue };
        let rank = forward.len();
        let keeps_rank = !node.outputs.is_empty()
            && node.outputs.iter().all(|&output| program.fact(output).rank() == Some(rank));
        let backward = inverse(&forward);
        let is_image = matches!(program.produced_by(input), Some((Transpose::ChannelsFirst, _)));
        // A resize nearly always enlarges, so a transpose that has to be made is cheaper before it.
        let is_free = !node.op.is::<Resize>();
        // In these cases, sinking is worth one new transpose.
        let is_promising = keeps_rank && (is_image && is_free || meets_transpose(program, node, &backward));
        if !(is_promising || keeps_rank && is_free && program.uses(input) == 1) {
            continue;
        }
        let Ok(Some(replacement)) = program.ask(node, |op, cx| op.propagate_layout(cx, &backward)) else {
            continue;
        };
        let data = replacement.inputs.iter().filter_map(|operand| match operand {
            Operand::Transposed(index) => node.inputs.optional(*index),
            _ => None,
        });
        let costs: Option<Vec<bool>> =
            data.clone().map(|value| needs_a_copy(program, value, &backward)).collect();
        let copies = costs.map_or(usize::MAX, |costs| costs.into_iter().filter(|&copies| copies).count());
        if copies > usize::from(is_promising) || data.clone().all(|value| value != input) {
            continue;
        }
        let mut outputs = add_replacement(program, &replacement, &node.inputs, &backward)?;
        for (new, &old) in outputs.iter_mut().zip(&node.outputs) {
            let shape =
                program.shape(old).map(|shape| backward.iter().map(|&axis| shape[axis].clone()).collect());
            program.keep_symbols(*new, shape);
            *new = match permutation_of(program, *new) {
                None if is_image => program.add(Transpose::ChannelsFirst, [*new])?,
                _ => transpose(program, *new, &forward)?,
            };
        }
        return Ok(Some(outputs));
    }
    Ok(None)
}

/// Whether a transpose by `permutation` follows within a few ops, all of which a transpose can pass through.
pub fn meets_transpose(program: &Program, start: &Node, permutation: &[usize]) -> bool {
    const MAX_VISITS: usize = 24;
    let mut pending = VecDeque::from([start]);
    for _ in 0..MAX_VISITS {
        let Some(node) = pending.pop_front() else { break };
        if is_transpose_by(node, permutation) {
            return true;
        } else if matches!(program.ask(node, |op, cx| op.propagate_layout(cx, permutation)), Ok(Some(_))) {
            let outputs =
                node.outputs.iter().filter(|&&output| program.fact(output).rank() == Some(permutation.len()));
            pending.extend(outputs.flat_map(|&output| program.sample_users(output)).take(MAX_VISITS));
        }
    }
    false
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

/// Adds the replacement for a node that has these inputs.
pub fn add_replacement(
    program: &mut Program,
    replacement: &Replacement,
    inputs: &Inputs,
    permutation: &[usize],
) -> Result<Values> {
    let mut operands = Inputs::default();
    for operand in &replacement.inputs {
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
    program.add_node(replacement.op.clone(), operands)
}

fn transpose_broadcast(program: &mut Program, mut value: ValueId, permutation: &[usize]) -> Result<ValueId> {
    let missing = permutation.len() - program.fact(value).rank().unwrap_or(permutation.len());
    if missing > 0 {
        let leading = program.ints(0..missing as i64);
        value = program.add(Unsqueeze, [value, leading])?;
    }
    transpose(program, value, permutation)
}
