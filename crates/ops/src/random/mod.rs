//! Operators that draw random numbers.

mod dropout;
mod generator;
mod sample;

pub use dropout::Dropout;
pub use sample::{Distribution, Sample};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<Dropout>("Dropout"),
    entry::<Sample>("RandomNormal"),
    entry::<Sample>("RandomNormalLike"),
    entry::<Sample>("RandomUniform"),
    entry::<Sample>("RandomUniformLike"),
];
