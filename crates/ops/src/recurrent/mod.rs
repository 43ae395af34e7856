//! Recurrent layers: RNN, GRU and LSTM.

mod cell;
mod gradient;
pub(crate) mod layer;
mod steps;
mod weights;
