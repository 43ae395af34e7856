use super::attend;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[composite("FlexAttention", flex_attention).in_domain("ai.onnx.preview").mixes(mixes_all_but_batch)];

/// Attention whose scores and probabilities each go through an optional subgraph.
fn flex_attention(node: &mut NodeReader) -> Result<Lowering> {
    // The subgraphs work in `softmax_precision`.
    let usual = if node.fact(0)?.dtype == DType::F64 { DType::F64 } else { DType::F32 };

    let precision = node.dtype("softmax_precision")?.unwrap_or(usual);
    ensure!(precision.is_float(), "its softmax_precision is {precision}, which is no float");
    let scores = [Fact::tensor(precision, Some(Dims::from_elem(Dim::Unknown, 4)))];
    let mut modifier = |name: &str| {
        let body = node.attribute(name).map(|_| node.body(name, &scores)).transpose()?;
        let fits = body.iter().all(|body| body.output_count() == 1 && body.output(0).dtype == precision);
        ensure!(fits, "its {name} must give one tensor of {precision}");
        Ok(body)
    };
    let modifiers = [modifier("score_mod")?, modifier("prob_mod")?];
    let scale = node.float("scale")?;
    lowering(move |to, inputs| {
        let modified = |to: &mut Program, stage: usize, x: ValueId| {
            let Some(body) = &modifiers[stage] else { return Ok(x) };
            let arguments: Vec<_> =
                [to.cast(x, precision)?].into_iter().chain(inputs.present().skip(3)).collect();
            to.inline(&body.program, &arguments, true).and_then(|outputs| to.widen(outputs[0]))
        };
        let (queries, keys, values) =
            (to.widen(inputs.get(0)?)?, to.widen(inputs.get(1)?)?, to.widen(inputs.get(2)?)?);
        let scores = attend::scores(to, queries, keys, scale)?;
        let scores = modified(to, 0, scores)?;
        let probabilities = attend::probabilities(to, scores)?;
        let probabilities = modified(to, 1, probabilities)?;
        let result = attend::weigh(to, probabilities, values)?;
        to.cast(result, to.dtype(inputs.get(0)?))
    })
}
