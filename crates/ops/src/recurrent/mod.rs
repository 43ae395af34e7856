//! Recurrent layers.

mod cell;
mod layer;
mod steps;
mod weights;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<layer::Recurrent>("GRU"),
    entry::<layer::Recurrent>("LSTM"),
    entry::<layer::Recurrent>("RNN"),
    entry::<layer::Recurrent>("DynamicQuantizeLSTM").in_domain("com.microsoft"),
];
