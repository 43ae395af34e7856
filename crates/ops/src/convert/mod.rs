//! Operators that change the type of elements.

mod bit_cast;
mod cast;

pub(crate) use cast::cast_into;
pub use cast::{Cast, CastLike};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] =
    &[entry::<bit_cast::BitCast>("BitCast"), entry::<Cast>("Cast"), entry::<CastLike>("CastLike")];
