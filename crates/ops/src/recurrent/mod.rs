//! Recurrent layers.

mod cell;
mod gradient;
pub(crate) mod layer;
mod steps;
mod weights;
