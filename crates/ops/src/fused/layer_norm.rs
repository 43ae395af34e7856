//! ONNX Runtime's SkipLayerNormalization and EmbedLayerNormalization, which fuse a sum with the LayerNorm after it.

use crate::normalize::layer_norm::LayerNormalization;
use crate::prelude::*;
use crate::quant::qdq::{DequantizeLinear, Granularity};

pub(crate) const OPERATORS: &[Operator] = &[
    fused_norm("EmbedLayerNormalization", embed_layer_normalization),
    fused_norm("QEmbedLayerNormalization", embed_layer_normalization),
    fused_norm("SkipLayerNormalization", skip_layer_normalization),
    fused_norm("SkipSimplifiedLayerNormalization", skip_layer_normalization),
];

const fn fused_norm(name: &'static str, reader: Reader) -> Operator {
    composite(name, reader).in_domain(MICROSOFT).mixes(mixes_all_but_batch)
}

fn epsilon(node: &mut NodeReader) -> Result<f32> {
    Ok(node.float("epsilon")?.unwrap_or(1e-12))
}

/// Normalises the sum of its first two inputs and an optional bias. Its fourth output is that sum.
fn skip_layer_normalization(node: &mut NodeReader) -> Result<Lowering> {
    let epsilon = epsilon(node)?;
    // Whether the mean is subtracted. The simplified (RMS) variant does not subtract it, and has no `beta`.
    let centres = node.op_type() == "SkipLayerNormalization";
    lowering(move |to, inputs| {
        let (offset, bias) =
            if centres { (inputs.optional(3), inputs.optional(4)) } else { (None, inputs.optional(3)) };
        let mut sum = to.widen(inputs.get(0)?)?;
        for term in [bias, inputs.optional(1)].into_iter().flatten() {
            let term = to.widen(term)?;
            sum = to.plus(sum, term)?;
        }
        let norm = LayerNormalization::of_last_axis(epsilon, centres);
        let outputs = to.add_all(norm, [Some(sum), inputs.optional(2), offset])?;
        let (zero, inverse) = (to.scalar(0.0, DType::F32)?, outputs[outputs.len() - 1]);
        let shape = to.shape_of(inverse)?;
        let mean = if centres { outputs[1] } else { to.expand(zero, [shape])? };
        Ok(smallvec![outputs[0], mean, inverse, to.cast(sum, to.dtype(inputs.get(0)?))?])
    })
}

/// BERT's first layer: the norm of the sum of a word's, a position's and a segment's embeddings.
/// The further outputs are the number of unmasked tokens in each sequence, and the sum of the embeddings.
fn embed_layer_normalization(node: &mut NodeReader) -> Result<Lowering> {
    // `mask_index_type` only tells shape inference whether there is a second output.
    node.int("mask_index_type")?;
    let epsilon = epsilon(node)?;
    // Whether the three tables, gamma and beta are 8-bit. Their scales and then zero points follow the mask input.
    let is_quantized = node.op_type() == "QEmbedLayerNormalization";
    lowering(move |to, inputs| {
        // Dequantises `stored`, which is the input `input` or rows gathered from it.
        let real = |to: &mut Program, input: usize, stored: ValueId| {
            if !is_quantized {
                return Ok(stored);
            }
            let scale = to.to_scalar(inputs.get(input + 6)?, "a scale")?;
            let zero_point = to.to_scalar(inputs.get(input + 11)?, "a zero point")?;
            let granularity = Granularity { axis: 0, block_size: None };
            to.add(DequantizeLinear { granularity, output: None }, [stored, scale, zero_point])
        };
        let words = inputs.get(0)?;
        let (batch, length) = (to.size_of(words, 0)?, to.size_of(words, 1)?);
        let positions = inputs.optional(8).filter(|_| !is_quantized).map_or_else(|| to.arange(length), Ok)?;
        let embed = |to: &mut Program, table: usize, ids: ValueId| {
            let rows = to.gather(inputs.get(table)?, ids, 0)?;
            real(to, table, rows).and_then(|rows| to.widen(rows))
        };
        let mut sum = embed(to, 2, words)?;
        for (table, ids) in [(3, Some(positions)), (4, inputs.optional(1))] {
            if let Some(ids) = ids {
                let rows = embed(to, table, ids)?;
                sum = to.plus(sum, rows)?;
            }
        }
        let (scale, bias) = (real(to, 5, inputs.get(5)?)?, real(to, 6, inputs.get(6)?)?);
        let result = to.add(LayerNormalization::of_last_axis(epsilon, true), [sum, scale, bias])?;
        let lengths = match inputs.optional(7) {
            Some(mask) => {
                let is_real = to.equal(mask, 1)?;
                let ones = to.cast(is_real, DType::I32)?;
                let counts = to.reduce(Reduction::Sum, ones, [1])?;
                to.squeeze(counts, [1])?
            }
            None => {
                let zero = to.scalar(0.0, DType::I32)?;
                to.expand(zero, [batch])?
            }
        };
        Ok(smallvec![result, lengths, to.cast(sum, to.dtype(scale))?])
    })
}
