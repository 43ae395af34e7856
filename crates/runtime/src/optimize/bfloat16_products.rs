//! Finds the products that a model states in bfloat16, so that they can use the processor's instruction for that.

use sardonyx_ops::convert::Cast;
use sardonyx_ops::linear::{BFloat16MatMul, MatMul};

use super::view_source;
use crate::prelude::*;

pub fn mark(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some((MatMul, inputs)) = program.produced_by(value) else { return Ok(None) };
    let [left, right] = [inputs.get(0)?, inputs.get(1)?];
    let was_narrow = program
        .produced_by::<Cast>(view_source(program, left).unwrap_or(left))
        .and_then(|(_, inputs)| inputs.optional(0))
        .is_some_and(|source| program.dtype(source) == DType::BF16);
    let has_weights = program.fact(right).weight().is_some_and(|weights| weights.shape().len() == 2);
    let is_suited = was_narrow && has_weights && program.dtype(left) == DType::F32;
    is_suited.then(|| program.add(BFloat16MatMul, [left, right])).transpose()
}
