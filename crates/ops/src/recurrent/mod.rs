//! Recurrent layers.

mod cell;
mod lstm;
mod steps;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[entry::<lstm::Lstm>("LSTM")];
