//! Attention operators, with the KV cache, rotary embedding and causal convolution that decoders use.
//!
//! Attention is lowered to MatMuls and a Softmax, in the pattern that the runtime fuses.

mod attend;
mod cache;
pub(crate) mod causal_conv;
pub(crate) mod flex;
pub(crate) mod grouped;
mod heads;
pub(crate) mod linear;
mod mask;
pub(crate) mod merged;
pub(crate) mod multi_head;
pub(crate) mod rotary;
pub(crate) mod standard;

use crate::prelude::*;

/// Reads and validates an attribute that is a number of heads.
fn count(node: &mut NodeReader, name: &str) -> Result<Option<i64>> {
    let count = node.int(name)?;
    ensure!(
        count.is_none_or(|count| (1..1 << 24).contains(&count)),
        "its {name} cannot be {}",
        count.unwrap_or(0)
    );
    Ok(count)
}

/// ONNX Runtime takes a scale of zero to mean the default.
fn nonzero_scale(node: &mut NodeReader) -> Result<Option<f32>> {
    Ok(node.float("scale")?.filter(|scale| *scale != 0.0))
}

/// Refuses a form that only ONNX Runtime's own caches and GPU kernels have.
fn refuse(is_used: bool, what: &str) -> Result<()> {
    if is_used { Err(err!(Unsupported, "{what} is not supported")) } else { Ok(()) }
}

fn narrowed(to: &mut Program, outputs: impl IntoIterator<Item = ValueId>, dtype: DType) -> Result<Values> {
    outputs.into_iter().map(|output| to.cast(output, dtype)).collect()
}
