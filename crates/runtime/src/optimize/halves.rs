//! Keeps the values of a float16 or bfloat16 model in `f32` from one op to the next.
//!
//! Each op computes in `f32` between two casts. Dropping the pairs that meet rounds less, and lets such a
//! model fuse as any other does. A cast that the model itself asks for stays.

use sardonyx_ops::convert::Cast;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::movement::{Concat, Expand, Pad, Slice, Split, Transpose};
use smallvec::smallvec;

use crate::prelude::*;

/// A constant with more elements is not worth twice its memory.
const LARGEST_WIDENED: usize = 1 << 16;

pub fn keep_wide(program: &mut Program, node: &Node) -> Result<Option<Values>> {
    if node.op.downcast::<Cast>().is_some_and(|cast| cast.to == DType::F32) {
        return Ok(before_narrowing(program, node.inputs.get(0)?).map(|wide| smallvec![wide]));
    }
    let op = &*node.op;
    let moves = op.is::<Transpose>()
        || op.is::<Concat>()
        || op.is::<Slice>()
        || op.is::<Split>()
        || op.is::<Expand>()
        || op.is::<Pad>()
        || op.is::<Where>();
    let halves = || node.inputs.present().filter(|&input| program.dtype(input).is_half());
    let is_narrowed = |input: ValueId| before_narrowing(program, input).is_some();
    let is_small =
        |input: ValueId| program.fact(input).weight().is_some_and(|weight| weight.len() <= LARGEST_WIDENED);
    let is_free = halves().any(is_narrowed) && halves().all(|input| is_narrowed(input) || is_small(input));
    if !is_free || !(moves || program.ask(node, |op, cx| op.only_reshapes(cx))) {
        return Ok(None);
    }
    let mut widen =
        |input: ValueId| before_narrowing(program, input).map_or_else(|| program.widen(input), Ok);
    let inputs =
        node.inputs.0.iter().map(|input| input.map(&mut widen).transpose()).collect::<Result<_>>()?;
    let mut outputs = program.add_node(node.op.clone(), inputs)?;
    for (new, &old) in outputs.iter_mut().zip(&node.outputs) {
        program.keep_symbols(*new, program.fact(old).shape.clone());
        *new = program.cast(*new, program.dtype(old))?;
    }
    Ok(Some(outputs))
}

fn before_narrowing(program: &Program, value: ValueId) -> Option<ValueId> {
    let (_, inputs) =
        program.produced_by::<Cast>(value).filter(|(cast, _)| cast.to.is_half() && !cast.is_explicit)?;
    inputs.optional(0).filter(|&wide| program.dtype(wide) == DType::F32)
}
