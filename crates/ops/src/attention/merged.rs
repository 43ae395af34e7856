//! ONNX Runtime's Attention and QAttention.

use super::multi_head::Settings;
use super::{heads, narrowed, refuse};
use crate::linear::{MatMul, MatMulInteger};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<MergedAttention>("Attention").in_domain(MICROSOFT).mixes(mixes_all_but_batch),
    operator::<MergedAttention>("QAttention").in_domain(MICROSOFT).mixes(mixes_all_but_batch),
];

/// Self-attention that projects its input with one merged QKV weight matrix, float or 8-bit.
/// The `past` input and the `present` output each stack the keys and the values.
pub struct MergedAttention {
    settings: Settings,
    /// `qkv_hidden_sizes`: the weight columns of Q, K and V, if they are not equal thirds.
    widths: Option<[i64; 3]>,
    is_quantized: bool,
}

impl Read for MergedAttention {
    fn read(node: &mut NodeReader) -> Result<Self> {
        refuse(node.flag("do_rotary", false)?, "do_rotary")?;
        refuse(node.flag("past_present_share_buffer", false)?, "a cache that is updated in place")?;
        // `rotary_embedding_dim` has no meaning without `do_rotary`.
        node.int("rotary_embedding_dim")?;
        let widths = match node.ints("qkv_hidden_sizes")? {
            None | Some([]) => None,
            Some(&[q, k, v]) if [q, k, v].iter().all(|width| (1..1 << 40).contains(width)) => Some([q, k, v]),
            Some(other) => bail!(Invalid, "its qkv_hidden_sizes cannot be {other:?}"),
        };
        Ok(Self { settings: Settings::read(node)?, widths, is_quantized: node.op_type() == "QAttention" })
    }
}

impl MergedAttention {
    /// Projects one of Q, K and V. Each gets its own MatMul, whose output attention can read without a copy.
    fn project(&self, to: &mut Program, inputs: &Inputs, columns: [i64; 2]) -> Result<ValueId> {
        let own = |to: &mut Program, input: usize| match inputs.optional(input) {
            Some(each) if to.rank(each)? > 0 && to.known_size(each, -1)? > 1 => {
                to.slice(each, -1, columns[0], columns[1]).map(Some)
            }
            same => Ok(same),
        };
        let (x, weights) = (inputs.get(0)?, to.slice(inputs.get(1)?, 1, columns[0], columns[1])?);
        let product = if self.is_quantized {
            let (zero_points, scales) = (own(to, 7)?, own(to, 4)?.ok_or_else(undetermined)?);
            let sums = to.add(MatMulInteger, [Some(x), Some(weights), inputs.optional(6), zero_points])?;
            let (sums, scales) = (to.cast(sums, DType::F32)?, to.times(inputs.get(3)?, scales)?);
            to.times(sums, scales)?
        } else {
            to.add(MatMul, [x, weights])?
        };
        let biased = own(to, 2)?.map_or(Ok(product), |bias| to.plus(product, bias))?;
        heads::split(to, biased, self.settings.heads)
    }
}

impl Lower for MergedAttention {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let dtype = to.dtype(inputs.get(if self.is_quantized { 2 } else { 0 })?);
        let inputs = to.widen_all(inputs)?;
        let columns = to.known_size(inputs.get(1)?, 1)? as i64;
        let [q, k, v] = self.widths.unwrap_or([columns / 3; 3]);
        ensure!(
            q + k + v == columns,
            "its weights have {columns} columns, which do not divide into Q, K and V"
        );
        let parts = [
            self.project(to, &inputs, [0, q])?,
            self.project(to, &inputs, [q, q + k])?,
            self.project(to, &inputs, [q + k, columns])?,
        ];

        let (mask, past, bias) = match self.is_quantized {
            true => (inputs.optional(5), inputs.optional(8), None),
            false => (inputs.optional(3), inputs.optional(4), inputs.optional(5)),
        };
        let past = past.map_or(Ok([None; 2]), |past| {
            Ok([Some(to.gather(past, 0, 0)?), Some(to.gather(past, 1, 0)?)]) as Result<_>
        })?;
        let [result, keys, values, _] = self.settings.attend(to, parts, past, mask, bias)?;
        if k != v {
            return narrowed(to, [result], dtype);
        }
        let layers = [to.unsqueeze(keys, [0])?, to.unsqueeze(values, [0])?];
        let present = to.concat(layers, 0)?;
        narrowed(to, [result, present], dtype)
    }
}
