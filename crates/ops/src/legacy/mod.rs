//! Non-standard operators that have standard equivalents, but that converters emitted or still emit.

pub(crate) mod contrib;
pub(crate) mod experimental;
