//! Operators that turn text into the ids of a language model's tokens.

mod bert;
mod characters;
#[cfg(feature = "tokenizers")]
pub mod tokenize;

use crate::prelude::*;
use crate::registry::{Entry, entry};

/// The ops here stack their results in one tensor, which tells all that follows that they have one length.
fn unstack(to: &mut Program, stack: ValueId, count: i64) -> Result<Values> {
    (0..count).map(|index| to.gather(stack, index, 0)).collect()
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<bert::BertTokenizer>("BertTokenizer").in_domain("ai.onnx.contrib"),
    entry::<bert::BertTokenizer>("BertTokenizer").in_domain("com.microsoft.extensions"),
    #[cfg(feature = "tokenizers")]
    entry::<tokenize::Tokenize>(tokenize::NAME).in_domain(tokenize::DOMAIN),
];
