//! Operators that change the type of elements.

pub(crate) mod bit_cast;
pub(crate) mod cast;

pub use cast::Cast;
pub(crate) use cast::cast_back;
