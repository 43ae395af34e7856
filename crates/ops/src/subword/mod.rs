//! Subword tokenizers, which turn text into a language model's token ids.

pub(crate) mod bert;
mod characters;
pub mod tokenize;

use crate::prelude::*;

/// Splits a tokenizer op's stacked results. They are stacked so that shape inference knows they have the same length.
fn unstack(to: &mut Program, stack: ValueId, count: i64) -> Result<Values> {
    (0..count).map(|index| to.gather(stack, index, 0)).collect()
}
