//! Operators that draw random numbers.

pub(crate) mod choose;
pub(crate) mod dropout;
mod generator;
pub(crate) mod sample;

pub use generator::with_seed;
pub use sample::{Distribution, Sample};
