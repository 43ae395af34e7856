//! The QDQ operators: QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

pub(crate) mod dequantize_linear;
pub(crate) mod dynamic;
mod granularity;
pub(crate) mod quantize_linear;
mod versions;

pub use dequantize_linear::DequantizeLinear;
pub use dynamic::DynamicQuantizeLinear;
pub use granularity::Granularity;
pub use quantize_linear::QuantizeLinear;

use crate::prelude::*;

/// An attribute that names an element type, or is 0 to leave it open.
fn optional_dtype(node: &mut NodeReader, name: &str) -> Result<Option<DType>> {
    if node.int(name)? == Some(0) { Ok(None) } else { node.dtype(name) }
}

/// The zero points in a wider type. Where the node has none, each scale gets a zero.
fn zero_points(cx: &Run, dtype: DType) -> Result<Tensor> {
    match cx.optional(2) {
        Some(given) => given.cast(dtype),
        None => Tensor::zeros(dtype, cx.input(1)?.shape()),
    }
}
