//! Operators that the standard has other forms of, but that converters wrote or still write.

pub(crate) mod contrib;
pub(crate) mod experimental;
