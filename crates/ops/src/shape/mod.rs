//! Operators that read or change a shape, and leave the elements where they are.

mod reshape;

pub use reshape::Reshape;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[entry::<Reshape>("Reshape")];
