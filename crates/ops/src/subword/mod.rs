//! Operators that turn text into the ids of a language model's tokens.

pub(crate) mod bert;
mod characters;
pub mod tokenize;

use crate::prelude::*;

/// The ops here stack their results in one tensor, which tells all that follows that they have one length.
fn unstack(to: &mut Program, stack: ValueId, count: i64) -> Result<Values> {
    (0..count).map(|index| to.gather(stack, index, 0)).collect()
}
