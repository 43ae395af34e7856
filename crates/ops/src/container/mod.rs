//! Operators on sequences and optionals.
//!
//! During a run, a shape rule learns nothing of what is in a container. These kernels therefore check for
//! themselves, and make their own outputs.

mod join;
mod optional;
mod sequence;
mod split;

pub(crate) use join::join;
use sardonyx_tensor::Value;

use crate::prelude::*;
use crate::registry::{Entry, entry};

pub(crate) fn items_of(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Sequence(sequence) => Ok(sequence.items()),
        other => bail!(Invalid, "it takes a sequence, not {}", other.describe()),
    }
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<join::ConcatFromSequence>("ConcatFromSequence"),
    entry::<optional::Optional>("Optional"),
    entry::<optional::Optional>("OptionalGetElement"),
    entry::<optional::Optional>("OptionalHasElement"),
    entry::<sequence::Sequence>("SequenceAt"),
    entry::<sequence::Sequence>("SequenceConstruct"),
    entry::<sequence::Sequence>("SequenceEmpty"),
    entry::<sequence::Sequence>("SequenceErase"),
    entry::<sequence::Sequence>("SequenceInsert"),
    entry::<sequence::Sequence>("SequenceLength"),
    entry::<split::SplitToSequence>("SplitToSequence"),
];
