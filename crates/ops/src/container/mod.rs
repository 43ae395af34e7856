//! Operators on sequences and optionals.
//!
//! At run time, shape inference cannot see inside a container. These kernels therefore validate their own
//! inputs and allocate their own outputs.

pub(crate) mod join;
pub(crate) mod optional;
pub(crate) mod sequence;
pub(crate) mod split;

pub(crate) use join::join;

use crate::prelude::*;

pub(crate) fn items_of(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Sequence(sequence) => Ok(sequence.items()),
        other => bail!(Invalid, "it takes a sequence, not {}", other.describe()),
    }
}

/// The one element of an input. The name is for messages.
pub(crate) fn only_element<T: Copy>(elements: &[T], name: &str) -> Result<T> {
    ensure!(elements.len() == 1, "its {name} has {} elements, but needs one", elements.len());
    Ok(elements[0])
}
