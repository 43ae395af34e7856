use super::cache::Append;
use super::mask::{AttentionWindow, lengthened, padding_bias};
use super::rotary::{look_up, positions_from, rotate};
use super::{attend, count, heads, narrowed, nonzero_scale, refuse};
use crate::normalize::root_mean_square_norm;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<GroupQueryAttention>("GroupQueryAttention").in_domain(MICROSOFT).mixes(mixes_all_but_batch)];

const PAST: usize = 3;
/// The input `seqlens_k`: for each sequence, the position of its last key after this step.
const LAST_POSITIONS: usize = 5;
const LONGEST: usize = 6;
const ANGLES: usize = 7;
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;
const NORM_WEIGHTS: usize = 14;

/// Grouped-query attention (GQA): applies the rotary embedding to Q and K, updates the KV cache, and attends.
pub struct GroupQueryAttention {
    /// The number of query heads, and of key/value heads.
    heads: [i64; 2],
    scale: Option<f32>,
    cap: f32,
    reach: AttentionWindow,
    /// `Some(interleaved)` if the rotary embedding is applied.
    rotary: Option<bool>,
    /// `smooth_softmax`: whether each softmax gets an extra score of zero, like an attention sink.
    smooths: bool,
    epsilons: [f32; 2],
    shows_probabilities: bool,
}

impl Read for GroupQueryAttention {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let mut is_quantized =
            |name: &str| node.string(name).map(|kind| kind.is_some_and(|kind| kind != "NONE"));
        refuse(is_quantized("k_quant_type")? | is_quantized("v_quant_type")?, "a quantised cache")?;
        node.int("kv_cache_bit_width")?;
        refuse(node.flag("sliding_window_cache", false)?, "sliding_window_cache")?;
        refuse(node.has_input(16), "query_seqlens")?;
        let back = node.int("local_window_size")?.filter(|size| *size > 0).map(|size| size - 1);
        let interleaved = node.flag("rotary_interleaved", false)?;
        let epsilon = node.float("qk_norm_epsilon")?.unwrap_or(1e-6);
        Ok(Self {
            heads: [node.required("num_heads", count)?, node.required("kv_num_heads", count)?],
            scale: nonzero_scale(node)?,
            cap: node.float("softcap")?.unwrap_or(0.0),
            reach: AttentionWindow { back, ..AttentionWindow::causal_if(node.flag("causal", true)?) },
            rotary: node.flag("do_rotary", false)?.then_some(interleaved),
            smooths: node.int("smooth_softmax")? == Some(1),
            epsilons: [
                node.float("q_norm_epsilon")?.unwrap_or(epsilon),
                node.float("k_norm_epsilon")?.unwrap_or(epsilon),
            ],
            shows_probabilities: node.int("qk_output")? == Some(2),
        })
    }
}

impl GroupQueryAttention {
    fn parts(&self, to: &mut Program, inputs: &Inputs) -> Result<[ValueId; 3]> {
        let [own, shared] = self.heads;
        if inputs.optional(1).is_some() {
            return Ok([
                heads::split(to, inputs.get(0)?, own)?,
                heads::split(to, inputs.get(1)?, shared)?,
                heads::split(to, inputs.get(2)?, shared)?,
            ]);
        }
        let all = heads::split(to, inputs.get(0)?, own + 2 * shared)?;
        Ok([
            to.slice(all, 1, 0, own)?,
            to.slice(all, 1, own, own + shared)?,
            to.slice(all, 1, own + shared, own + 2 * shared)?,
        ])
    }

    /// Q and K after the optional RMS norm and rotary embedding.
    fn positioned(
        &self,
        to: &mut Program,
        inputs: &Inputs,
        mut both: [ValueId; 2],
        first: ValueId,
        is_prompt: ValueId,
    ) -> Result<[ValueId; 2]> {
        for (side, x) in both.iter_mut().enumerate() {
            if let Some(weights) = inputs.optional(NORM_WEIGHTS + side) {
                *x = root_mean_square_norm(to, *x, weights, self.epsilons[side])?;
            }
        }
        let Some(interleaved) = self.rotary else { return Ok(both) };
        let count = to.size_of(both[0], 2)?;
        let positions = match inputs.optional(POSITIONS) {
            None => positions_from(to, first, count)?,
            Some(given) => {
                // For a first prompt only `position_ids[0]` is used, and every sequence counts up from it.
                let all = to.vector([given])?;
                let start = to.slice(all, 0, 0, 1)?;
                let counted = positions_from(to, start, count)?;
                to.select(is_prompt, counted, given)?
            }
        };
        let angles = look_up(to, [inputs.get(ANGLES)?, inputs.get(ANGLES + 1)?], positions)?;
        Ok([rotate(to, both[0], angles, interleaved)?, rotate(to, both[1], angles, interleaved)?])
    }

    fn bias(
        &self,
        to: &mut Program,
        inputs: &Inputs,
        scores: ValueId,
        first: ValueId,
        lengths: ValueId,
    ) -> Result<Option<ValueId>> {
        let reach = self.reach.bias(to, scores, first)?;
        let filled = padding_bias(to, lengths, scores, f32::NEG_INFINITY)?;
        let given = inputs.optional(BIAS).map(|bias| lengthened(to, bias, scores)).transpose()?;
        attend::sum(to, [reach, self.reach.ahead.is_none().then_some(filled), given])
    }

    /// The softmax. An attention sink is one extra score in it, with no matching row of V.
    fn probabilities(&self, to: &mut Program, scores: ValueId, sinks: Option<ValueId>) -> Result<ValueId> {
        let sinks = match sinks {
            Some(sinks) => to.unsqueeze(sinks, [1, 2])?,
            None if self.smooths => to.scalar(0.0, to.dtype(scores))?,
            None => return attend::probabilities(to, scores),
        };
        let [batch, heads, queries, _] = heads::sizes_of(to, scores, "its scores")?;
        let column = to.expand(sinks, sizes![batch, heads, queries, 1])?;
        let all = to.concat([column, scores], 3)?;
        let all = attend::probabilities(to, all)?;
        to.slice(all, 3, 1, i64::MAX)
    }
}

impl Lower for GroupQueryAttention {
    fn lower(self: Box<Self>, to: &mut Program, narrow: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(narrow.get(0)?), to.widen_all(narrow)?);
        let [queries, keys, values] = self.parts(to, &inputs)?;
        let (count, last, longest) = (
            to.size_of(queries, 2)?,
            to.vector([inputs.get(LAST_POSITIONS)?])?,
            to.vector([inputs.get(LONGEST)?])?,
        );
        let (lengths, is_prompt) = (to.plus(last, 1)?, to.equal(longest, count)?);
        // The prompts of a batch are padded on the right, so all of them start at zero.
        let earlier = to.minus(lengths, count)?;
        let first = to.select(is_prompt, 0, earlier)?;

        let [queries, keys] = self.positioned(to, &inputs, [queries, keys], first, is_prompt)?;
        let mut cache = |new: ValueId, side: usize| {
            let new = to.cast(new, dtype)?;
            to.add(
                Append { by_position: false },
                [Some(new), Some(first), Some(longest), narrow.optional(PAST + side)],
            )
        };
        let present = [cache(keys, 0)?, cache(values, 1)?];
        let (keys, values) = (to.widen(present[0])?, to.widen(present[1])?);

        let scores = attend::scores(to, queries, keys, self.scale)?;
        let scores = attend::capped(to, scores, self.cap)?;
        let bias = self.bias(to, &inputs, scores, first, lengths)?;
        let scores = attend::biased(to, scores, bias)?;
        let probabilities = self.probabilities(to, scores, inputs.optional(SINKS))?;
        let result = attend::weigh(to, probabilities, values)?;
        let outputs = [
            heads::merge(to, result)?,
            present[0],
            present[1],
            if self.shows_probabilities { probabilities } else { scores },
        ];
        narrowed(to, outputs, dtype)
    }
}
