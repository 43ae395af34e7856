//! Operators between numbers and bytes that hold several of them.

pub(crate) mod codes;
pub(crate) mod dequantize;
mod fields;
mod lattices;
mod scaled;
