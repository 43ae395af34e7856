//! Cast elimination: keeps the values of a float16 or bfloat16 model in `f32` from one op to the next.
//!
//! Each op computes in `f32` between two casts. Dropping the pairs that meet rounds less, and lets such a
//! model fuse as any other does. A value is rounded for all its users or for none, so that it always equals
//! itself. One that is an output, that the model itself casts, or that is [sensitive](Sensitive), is rounded.

use std::collections::HashSet;

use sardonyx_ir::pattern::{Pattern, op_if};
use sardonyx_ops::convert::Cast;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::movement::{Concat, Expand, Pad, Slice, Split, Transpose};
use smallvec::smallvec;

use super::{Sensitive, rewrite_all};
use crate::prelude::*;

/// A constant with more elements is not worth twice its memory.
const MAX_WIDENED: usize = 1 << 16;

pub fn run(program: &mut Program) -> Result<()> {
    let rounded = needed_narrow(program);
    rewrite_all(program, |program, node| {
        let wide = |program: &Program, value: ValueId| {
            before_narrowing(program, value).filter(|_| !rounded.contains(&value))
        };
        if widens(node) {
            return Ok(wide(program, node.inputs.get(0)?).map(|wide| smallvec![wide]));
        }
        if !node.inputs.present().any(|input| wide(program, input).is_some()) {
            return Ok(None);
        }
        let mut widen = |input: ValueId| wide(program, input).map_or_else(|| program.widen(input), Ok);
        let inputs =
            node.inputs.0.iter().map(|input| input.map(&mut widen).transpose()).collect::<Result<_>>()?;
        let mut outputs = program.add_node(node.op.clone(), inputs)?;
        for (new, &old) in outputs.iter_mut().zip(&node.outputs) {
            program.keep_symbols(*new, program.fact(old).shape.clone());
            *new = program.cast(*new, program.dtype(old))?;
        }
        Ok(Some(outputs))
    })
}

/// The values that must exist in 16 bits. Every other value is only widened or moved by its users.
fn needed_narrow(program: &Program) -> HashSet<ValueId> {
    let mut needed: HashSet<ValueId> = program.outputs().iter().copied().collect();
    let is_costly = |value: ValueId| {
        let is_small = program.fact(value).weight().is_some_and(|weight| weight.len() <= MAX_WIDENED);
        program.dtype(value).is_half() && program.producer(value).is_none() && !is_small
    };
    // `sources` holds the ancestors of each rounded value that is used again. An ancestor with a second user may be
    // combined with that value later, as a row is with its maximum, and the two must then be rounded alike.
    let (sensitive, mut sources) = (Sensitive::of(program), HashSet::new());
    for node in program.schedule().into_iter().rev().filter_map(|id| program.node(id)) {
        for &output in &node.outputs {
            let is_half = program.dtype(output).is_half();
            let is_shared = sources.contains(&output) && program.uses(output) > 1;
            if is_half && (is_shared || sensitive.contains(output)) {
                needed.insert(output);
            } else if is_shared && widens(node) {
                needed.extend(node.inputs.present());
            }
            let is_reused = is_half && needed.contains(&output) && is_computed_with(program, output);
            if (is_reused || sources.contains(&output)) && !node.op.is_contraction() {
                sources.extend(node.inputs.present().filter(|&input| program.dtype(input).is_float()));
            }
        }
        let passes_on = || {
            moves(program, node)
                && !node.outputs.iter().any(|output| needed.contains(output))
                && !node.inputs.present().any(is_costly)
        };
        if node.inputs.present().any(|input| program.dtype(input).is_half()) && !widens(node) && !passes_on()
        {
            needed.extend(node.inputs.present());
        }
    }
    needed
}

/// Whether `value` has a user other than a last cast, whose result nothing is combined with.
fn is_computed_with(program: &Program, value: ValueId) -> bool {
    let is_last_cast =
        |node: &Node| node.op.is::<Cast>() && program.sample_users(node.outputs[0]).next().is_none();
    program.sample_users(value).any(|user| !is_last_cast(user))
}

fn widens(node: &Node) -> bool {
    node.op.downcast::<Cast>().is_some_and(|cast| cast.to == DType::F32 && !cast.is_explicit)
}

fn moves(program: &Program, node: &Node) -> bool {
    let op = &*node.op;
    let selects = op.is::<Slice>() || op.is::<Split>() || op.is::<Where>();
    let rearranges = op.is::<Transpose>() || op.is::<Concat>() || op.is::<Expand>() || op.is::<Pad>();
    selects || rearranges || program.ask(node, |op, cx| op.only_reshapes(cx))
}

fn before_narrowing(program: &Program, value: ValueId) -> Option<ValueId> {
    let narrowing = op_if(|cast: &Cast| cast.to.is_half() && !cast.is_explicit, ("wide",));
    Some(narrowing.find(program, value)?["wide"]).filter(|&wide| program.dtype(wide) == DType::F32)
}
