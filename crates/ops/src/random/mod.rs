//! Operators that draw random numbers.

mod choose;
mod dropout;
mod generator;
mod sample;

pub use dropout::Dropout;
pub use generator::with_seed;
pub use sample::{Distribution, Sample};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<choose::Bernoulli>("Bernoulli"),
    entry::<Dropout>("Dropout"),
    entry::<choose::Multinomial>("Multinomial"),
    entry::<Sample>("RandomNormal"),
    entry::<Sample>("RandomNormalLike"),
    entry::<Sample>("RandomUniform"),
    entry::<Sample>("RandomUniformLike"),
];
