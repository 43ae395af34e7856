//! Operators that change the type of elements.

mod cast;

pub use cast::Cast;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[entry::<Cast>("Cast")];
