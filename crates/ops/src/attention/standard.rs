use super::mask::{self, AttentionWindow};
use super::{attend, count, heads};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Attention>("Attention")
    .mixes(mixes_all_but_batch)
    .adapters(&[down(24, mask_of_full_length)])];

/// The default domain's Attention. Inputs: Q, K, V, and optionally a mask, past K and V, and `nonpad_kv_seqlen`.
/// Outputs: the result, the present K and V, and the scores at the stage that `qk_matmul_output_mode` selects.
pub struct Attention {
    /// The numbers of query heads and of key/value heads, which inputs of rank 3 need.
    heads: [Option<i64>; 2],
    scale: Option<f32>,
    cap: f32,
    reach: AttentionWindow,
    stage_shown: usize,
    softmax_in_f64: bool,
}

impl Read for Attention {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let mut window = |name: &str| {
            let size = node.int(name)?.unwrap_or(-1);
            ensure!(size >= -1, "its {name} is {size}, but must be -1 or more");
            Ok((size >= 0).then_some(size))
        };
        let (back, ahead) = (window("left_window_size")?, window("right_window_size")?);
        let stage_shown = node.int("qk_matmul_output_mode")?.unwrap_or(0);
        ensure!(
            (0..4).contains(&stage_shown),
            "its qk_matmul_output_mode is {stage_shown}, but must be from 0 to 3"
        );
        ensure!(
            node.has_input(4) == node.has_input(5),
            "it needs both past keys and past values, or neither"
        );
        ensure!(!(node.has_input(4) && node.has_input(6)), "it cannot take both a past and nonpad_kv_seqlen");
        Ok(Self {
            heads: [count(node, "q_num_heads")?, count(node, "kv_num_heads")?],
            scale: node.float("scale")?,
            cap: node.float("softcap")?.unwrap_or(0.0),
            reach: AttentionWindow {
                back,
                ahead: if node.flag("is_causal", false)? { Some(0) } else { ahead },
            },
            stage_shown: stage_shown as usize,
            softmax_in_f64: node.dtype("softmax_precision")? == Some(DType::F64),
        })
    }
}

impl Attention {
    fn by_heads(&self, to: &mut Program, x: ValueId, side: usize) -> Result<ValueId> {
        match (to.rank(x)?, self.heads[side]) {
            (4, _) => Ok(x),
            (3, Some(count)) => heads::split(to, x, count),
            (3, None) => bail!(Invalid, "for inputs of rank 3, it needs q_num_heads and kv_num_heads"),
            (rank, _) => bail!(Invalid, "its inputs must be of rank 3 or 4, not {rank}"),
        }
    }

    fn bias(&self, to: &mut Program, scores: ValueId, inputs: &Inputs) -> Result<Option<ValueId>> {
        let given = inputs.optional(3).map(|mask| given_bias(to, mask, scores)).transpose()?;
        let (first, padding) = match (inputs.optional(4), inputs.optional(6)) {
            (Some(past), _) => (to.size_of(past, 2)?, None),
            (None, None) => (to.scalar(0.0, DType::I64)?, None),
            (None, Some(lengths)) => {
                let (keys, ends, queries) =
                    (mask::positions(to, scores, 3)?, mask::by_batch(to, lengths)?, to.size_of(scores, 2)?);
                let real = to.less(keys, ends)?;
                (to.minus(lengths, queries)?, Some(mask::hide(to, real, scores, f32::NEG_INFINITY)?))
            }
        };
        let reach = self.reach.bias(to, scores, first)?;
        attend::sum(to, [given, reach, padding])
    }
}

fn given_bias(to: &mut Program, mask: ValueId, scores: ValueId) -> Result<ValueId> {
    let bias = match to.dtype(mask) {
        DType::Bool => mask::hide(to, mask, scores, f32::NEG_INFINITY)?,
        _ => to.cast(mask, to.dtype(scores))?,
    };
    mask::lengthened(to, bias, scores)
}

impl Lower for Attention {
    fn lower(self: Box<Self>, to: &mut Program, narrow: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(narrow.get(0)?), to.widen_all(narrow)?);
        let queries = self.by_heads(to, inputs.get(0)?, 0)?;
        let (keys, values) = (self.by_heads(to, narrow.get(1)?, 1)?, self.by_heads(to, narrow.get(2)?, 1)?);
        let present =
            [heads::after(to, narrow.optional(4), keys)?, heads::after(to, narrow.optional(5), values)?];
        let (keys, values) = (to.widen(present[0])?, to.widen(present[1])?);

        let raw = attend::scores(to, queries, keys, self.scale)?;
        let capped = attend::capped(to, raw, self.cap)?;
        let bias = self.bias(to, raw, &inputs)?;
        let biased = attend::biased(to, capped, bias)?;
        let may_hide_all =
            inputs.optional(3).is_some() || inputs.optional(6).is_some() || self.reach.back.is_some();
        let (mut logits, mut sees_nothing) = (biased, None);
        if let Some(bias) = bias.filter(|_| may_hide_all) {
            // A fully masked query gives zeros. Its softmax runs unmasked, as a NaN there would reach the gradients.
            let highest = if to.rank(bias)? == 0 { bias } else { to.reduce(Reduction::Max, bias, [-1])? };
            let is_hidden = to.equal(highest, f32::NEG_INFINITY)?;
            let bias = to.select(is_hidden, 0.0, bias)?;
            (logits, sees_nothing) = (attend::biased(to, capped, Some(bias))?, Some(is_hidden));
        }
        let logits = if self.softmax_in_f64 { to.cast(logits, DType::F64)? } else { logits };
        let mut probabilities = attend::probabilities(to, logits)?;
        let mut result = attend::weigh(to, probabilities, values)?;
        if let Some(sees_nothing) = sees_nothing {
            (probabilities, result) =
                (to.select(sees_nothing, 0.0, probabilities)?, to.select(sees_nothing, 0.0, result)?);
        }
        if to.rank(inputs.get(0)?)? == 3 {
            result = heads::merge(to, result)?;
        }
        let shown = [raw, capped, biased, probabilities][self.stage_shown];
        Ok(smallvec![to.cast(result, dtype)?, present[0], present[1], to.cast(shown, dtype)?])
    }
}

/// Since opset 24, a mask that is shorter than the keys hides the rest.
fn mask_of_full_length(cx: &mut Rewrite) -> Result<()> {
    let from_end =
        |input: usize, place: usize| cx.dims(&cx.input(input)).ok()?.iter().nth_back(place).cloned();
    let (Some(own), Some(keys)) = (from_end(3, 0), from_end(1, 1)) else { return Ok(()) };
    let all = keys + from_end(4, 1).unwrap_or(Dim::ZERO);
    let is_short = own.equals(&all) == Some(false) || (own == Dim::ONE && all != Dim::ONE);
    if is_short { cx.lacks("mask that is shorter than the keys") } else { Ok(()) }
}
