use super::{heads, refuse};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<RotaryEmbedding>("RotaryEmbedding"),
    operator::<RotaryEmbedding>("RotaryEmbedding").in_domain(MICROSOFT),
];

/// Rotary position embedding (RoPE): rotates pairs of each head's features by angles that depend on the position.
///
/// The standard operator takes the data, the cosines, the sines and optionally the positions at which to
/// look those up. ONNX Runtime's takes the positions second, and may be given only the first of them.
pub struct RotaryEmbedding {
    heads: i64,
    interleaved: bool,
    /// How many of the features are rotated. Zero means all.
    rotated: i64,
    is_standard: bool,
}

impl Read for RotaryEmbedding {
    fn read(node: &mut NodeReader) -> Result<Self> {
        // `is_packed_batching` only lifts ONNX Runtime's limit on the number of positions.
        node.int("is_packed_batching")?;
        refuse(node.float("scale")?.is_some_and(|scale| scale != 1.0), "a scale")?;
        let (heads, rotated) =
            (node.int("num_heads")?.unwrap_or(0), node.int("rotary_embedding_dim")?.unwrap_or(0));
        ensure!(
            heads >= 0 && rotated >= 0 && rotated % 2 == 0,
            "it cannot rotate {rotated} features of {heads} heads"
        );
        Ok(Self {
            heads,
            interleaved: node.flag("interleaved", false)?,
            rotated,
            is_standard: node.version() > 1,
        })
    }
}

/// Position ids `[batch, count]` that count up from `first`, which is a scalar or has one element per sequence.
pub fn positions_from(to: &mut Program, first: ValueId, count: ValueId) -> Result<ValueId> {
    let (first, steps) = (to.vector([first])?, to.arange(count)?);
    let first = to.unsqueeze(first, [1])?;
    to.plus(first, steps)
}

pub fn look_up(to: &mut Program, tables: [ValueId; 2], positions: ValueId) -> Result<[ValueId; 2]> {
    Ok([to.gather(tables[0], positions, 0)?, to.gather(tables[1], positions, 0)?])
}

/// Rotates the leading features of `x`, which is `[batch, head, position, feature]`. The cosines and sines
/// are `[batch, position, pair]`.
pub fn rotate(to: &mut Program, x: ValueId, [cos, sin]: [ValueId; 2], interleaved: bool) -> Result<ValueId> {
    let ([batch, heads, positions, _], [_, _, pairs]) =
        (heads::sizes_of(to, x, "its input")?, heads::sizes_of(to, cos, "its cosines")?);
    let (count, cos, sin) = (to.times(pairs, 2)?, to.unsqueeze(cos, [1])?, to.unsqueeze(sin, [1])?);
    let (leading, rest) = (to.slice(x, 3, 0, count)?, to.slice(x, 3, count, i64::MAX)?);
    // Each feature is multiplied by its cosine, and the other of its pair by the sine.
    let (mut own, mut tables) = (leading, [cos, sin]);
    if interleaved {
        own = to.reshape(leading, sizes![batch, heads, positions, pairs, 2])?;
        tables = [to.unsqueeze(cos, [4])?, to.unsqueeze(sin, [4])?];
    }
    let [first, second] = match interleaved {
        true => [to.slice(own, 4, 0, 1)?, to.slice(own, 4, 1, 2)?],
        false => [to.slice(own, 3, 0, pairs)?, to.slice(own, 3, pairs, count)?],
    };
    let (cos, sin, second) =
        (to.concat([tables[0]; 2], -1)?, to.concat([tables[1]; 2], -1)?, to.map(UnaryFn::Neg, second)?);
    let others = to.concat([second, first], -1)?;
    let (own, others) = (to.times(own, cos)?, to.times(others, sin)?);
    let rotated = to.plus(own, others)?;
    let rotated = to.reshape(rotated, [batch, heads, positions, count])?;
    to.concat([rotated, rest], 3)
}

impl RotaryEmbedding {
    fn angles(&self, to: &mut Program, inputs: &Inputs, count: ValueId) -> Result<[ValueId; 2]> {
        let [cos, sin, positions] = if self.is_standard { [1, 2, 3] } else { [2, 3, 1] };
        let tables = [inputs.get(cos)?, inputs.get(sin)?];
        let Some(mut positions) = inputs.optional(positions) else { return Ok(tables) };
        if !self.is_standard && to.rank(positions)? < 2 {
            positions = positions_from(to, positions, count)?;
        }
        look_up(to, tables, positions)
    }
}

impl Lower for RotaryEmbedding {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, inputs) = (to.dtype(inputs.get(0)?), to.widen_all(inputs)?);
        let given = inputs.get(0)?;
        let count = to.size_of(given, -2)?;
        let [mut cos, sin] = self.angles(to, &inputs, count)?;
        let x = match (to.rank(given)?, self.heads) {
            (3, 0) if self.is_standard => bail!(Invalid, "for an input of rank 3, it needs num_heads"),
            (3, 0) => {
                let (width, pairs) = (to.size_of(given, 2)?, to.size_of(cos, -1)?);
                let features = to.times(pairs, 2)?;
                let count = to.over(width, features)?;
                heads::split(to, given, count)?
            }
            (3, count) => heads::split(to, given, count)?,
            _ => given,
        };
        let rotated = if self.rotated > 0 { Some(self.rotated as usize) } else { to.known_size(x, -1).ok() };
        cos = to.add(
            Require::Shape("its table of cosines", vec![None, None, rotated.map(|count| count / 2)]),
            [cos],
        )?;
        if rotated.is_none() {
            let features = to.size_of(x, -1)?;
            let pairs = to.over(features, 2)?;
            let pairs = to.arange(pairs)?;
            cos =
                to.add(Require::OnePer("half of a head, which its cosines must span,", -1), [cos, pairs])?;
        }
        let mut result = rotate(to, x, [cos, sin], self.interleaved)?;
        if x != given {
            result = heads::merge(to, result)?;
        }
        Ok(smallvec![to.cast(result, dtype)?])
    }
}
