//! Operators for sampled signals. A last axis of size 2 holds real and imaginary parts.

pub(crate) mod cosine_window;
pub(crate) mod dft;
pub(crate) mod mel;
pub(crate) mod stft;

use crate::prelude::*;

fn read_output_type(node: &mut NodeReader) -> Result<DType> {
    let dtype = node.dtype("output_datatype")?.unwrap_or(DType::F32);
    ensure!(
        dtype.is_float() || dtype.is_integer(),
        "its output_datatype is {dtype}, which is no real number"
    );
    Ok(dtype)
}
