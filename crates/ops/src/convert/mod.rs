//! Operators that change the type of elements.

mod cast;

pub(crate) use cast::cast_into;
pub use cast::{Cast, CastLike};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[entry::<Cast>("Cast"), entry::<CastLike>("CastLike")];
