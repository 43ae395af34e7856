use super::mask::{AttentionWindow, padding_bias, positions};
use super::{attend, count, heads, narrowed, nonzero_scale, refuse};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<MultiHeadAttention>("MultiHeadAttention").in_domain(MICROSOFT).mixes(mixes_all_but_batch)];

/// The attributes and logic that ONNX Runtime's `Attention` and `MultiHeadAttention` share, once heads are split.
pub struct Settings {
    pub heads: i64,
    scale: Option<f32>,
    /// `mask_filter_value`: the bias of a key that a padding mask hides.
    hidden: f32,
    reach: AttentionWindow,
}

impl Read for Settings {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            heads: node.required("num_heads", count)?,
            scale: nonzero_scale(node)?,
            hidden: node.float("mask_filter_value")?.unwrap_or(-10_000.0),
            reach: AttentionWindow::causal_if(node.flag("unidirectional", false)?),
        })
    }
}

impl Settings {
    /// Returns the attention output, the present keys and values, and the scores.
    pub fn attend(
        &self,
        to: &mut Program,
        [queries, keys, values]: [ValueId; 3],
        past: [Option<ValueId>; 2],
        mask: Option<ValueId>,
        bias: Option<ValueId>,
    ) -> Result<[ValueId; 4]> {
        let (keys, values) = (heads::after(to, past[0], keys)?, heads::after(to, past[1], values)?);
        let scores = attend::scores(to, queries, keys, self.scale)?;
        let first = match past[0] {
            Some(past) => to.size_of(past, 2)?,
            None => to.scalar(0.0, DType::I64)?,
        };
        let padding = mask.map(|mask| padding_bias(to, mask, scores, self.hidden)).transpose()?;
        let reach = self.reach.bias(to, scores, first)?;
        let reach = reach.map(|bias| lifted_for_last_query(to, bias, scores)).transpose()?;
        let bias = attend::sum(to, [padding, reach, bias])?;
        let scores = attend::biased(to, scores, bias)?;
        let probabilities = attend::probabilities(to, scores)?;
        let result = attend::weigh(to, probabilities, values)?;
        Ok([heads::merge(to, result)?, keys, values, scores])
    }
}

/// In ONNX Runtime the last query sees every key, even where there are more new keys than queries.
fn lifted_for_last_query(to: &mut Program, bias: ValueId, scores: ValueId) -> Result<ValueId> {
    let (queries, count) = (positions(to, scores, 2)?, to.size_of(scores, 2)?);
    let (queries, last) = (to.unsqueeze(queries, [1])?, to.minus(count, 1)?);
    let is_last = to.equal(queries, last)?;
    to.select(is_last, 0, bias)
}

/// Inputs: Q, and optionally K, V, their bias, a key padding mask, an attention bias, and the past K and V.
/// K and V may be packed into the input before them, or come already split into heads and biased.
pub struct MultiHeadAttention(Settings);

impl Read for MultiHeadAttention {
    fn read(node: &mut NodeReader) -> Result<Self> {
        refuse(node.has_input(8) || node.has_input(9), "a cache that is updated in place")?;
        ensure!(
            node.has_input(6) == node.has_input(7),
            "it needs both past keys and past values, or neither"
        );
        Settings::read(node).map(Self)
    }
}

impl MultiHeadAttention {
    /// Q, K or V as `[batch, head, position, feature]`, and whether its bias is still to be added.
    fn part(&self, to: &mut Program, inputs: &Inputs, index: usize) -> Result<(ValueId, bool)> {
        let source = (0..=index).rfind(|&input| inputs.optional(input).is_some()).unwrap_or(0);
        let x = inputs.get(source)?;
        match to.rank(x)? {
            5 => {
                let part = to.gather(x, (index - source) as i64, 3)?;
                Ok((heads::swap_heads_and_positions(to, part)?, true))
            }
            _ if source < index => bail!(Invalid, "it lacks input {index}, and input {source} is not packed"),
            4 if index > 0 => Ok((x, false)),
            _ => Ok((heads::split(to, x, self.0.heads)?, true)),
        }
    }
}

impl Lower for MultiHeadAttention {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), to.widen_all(inputs)?);
        let (mut parts, mut start) = ([inputs.get(0)?; 3], to.scalar(0.0, DType::I64)?);
        for (index, part) in parts.iter_mut().enumerate() {
            let (x, lacks_bias) = self.part(to, &inputs, index)?;
            let features = to.size_of(x, 3)?;
            let width = to.times(features, self.0.heads)?;
            let end = to.plus(start, width)?;
            *part = x;
            if let Some(bias) = inputs.optional(3).filter(|_| lacks_bias) {
                let own = to.slice(bias, 0, start, end)?;
                let own = to.reshape(own, sizes![self.0.heads, 1, features])?;
                *part = to.plus(x, own)?;
            }
            start = end;
        }
        let outputs = self.0.attend(
            to,
            parts,
            [inputs.optional(6), inputs.optional(7)],
            inputs.optional(4),
            inputs.optional(5),
        )?;
        narrowed(to, outputs, dtype)
    }
}
