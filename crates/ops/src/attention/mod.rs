//! Attention, and what decoders use with it.
//!
//! Each operator here is written out as products and a softmax, in the form that the runtime fuses.

mod attend;
mod cache;
mod causal_conv;
mod flex;
mod grouped;
mod heads;
mod linear;
mod merged;
mod multi_head;
mod rotary;
mod standard;
mod visible;

use crate::prelude::*;
use crate::registry::{Entry, entry};

/// A number of heads.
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

/// The inputs, with 16-bit floats as `f32`.
fn widened(to: &mut Program, inputs: &Inputs) -> Result<Inputs> {
    inputs.0.iter().map(|input| input.map(|input| to.widen(input)).transpose()).collect()
}

fn narrowed(to: &mut Program, outputs: impl IntoIterator<Item = ValueId>, dtype: DType) -> Result<Values> {
    outputs.into_iter().map(|output| to.cast(output, dtype)).collect()
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<standard::Attention>("Attention"),
    entry::<causal_conv::CausalConvWithState>("CausalConvWithState"),
    entry::<linear::LinearAttention>("LinearAttention"),
    entry::<rotary::RotaryEmbedding>("RotaryEmbedding"),
    entry::<flex::FlexAttention>("FlexAttention").in_domain("ai.onnx.preview"),
    entry::<merged::MergedAttention>("Attention").in_domain("com.microsoft"),
    entry::<grouped::GroupQueryAttention>("GroupQueryAttention").in_domain("com.microsoft"),
    entry::<multi_head::MultiHeadAttention>("MultiHeadAttention").in_domain("com.microsoft"),
    entry::<merged::MergedAttention>("QAttention").in_domain("com.microsoft"),
    entry::<rotary::RotaryEmbedding>("RotaryEmbedding").in_domain("com.microsoft"),
];
