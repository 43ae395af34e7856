//! Operators for sampled signals. A last axis of size 2 holds real and imaginary parts.

mod dft;
mod mel;
mod stft;
mod taper;

use crate::prelude::*;
use crate::registry::{Entry, entry};

fn read_output_type(node: &mut NodeReader) -> Result<DType> {
    let dtype = node.dtype("output_datatype")?.unwrap_or(DType::F32);
    ensure!(
        dtype.is_float() || dtype.is_integer(),
        "its output_datatype is {dtype}, which is no real number"
    );
    Ok(dtype)
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<dft::Dft>("DFT"),
    entry::<mel::MelWeightMatrix>("MelWeightMatrix"),
    entry::<stft::Stft>("STFT"),
    entry::<taper::Taper>("BlackmanWindow"),
    entry::<taper::Taper>("HammingWindow"),
    entry::<taper::Taper>("HannWindow"),
];
