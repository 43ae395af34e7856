//! Operators on sequences and optionals.
//!
//! At run time, shape inference cannot see inside a container. These kernels therefore validate their own
//! inputs and allocate their own outputs.

pub(crate) mod join;
pub(crate) mod optional;
pub(crate) mod sequence;
pub(crate) mod split;

pub(crate) use join::join;
use sardonyx_tensor::Value;

use crate::prelude::*;

pub(crate) fn items_of(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Sequence(sequence) => Ok(sequence.items()),
        other => bail!(Invalid, "it takes a sequence, not {}", other.describe()),
    }
}
