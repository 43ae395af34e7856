//! The steps of scaled dot-product attention. All values are `[batch, head, position, feature]`.

use super::heads;
use crate::linear::MatMul;
use crate::movement::Transpose;
use crate::normalize::softmax_along;
use crate::prelude::*;

/// `Q K^T` times `scale`, which defaults to `1 / sqrt(head size)`.
pub fn scores(to: &mut Program, queries: ValueId, keys: ValueId, scale: Option<f32>) -> Result<ValueId> {
    let keys = heads::repeat(to, keys, queries)?;
    let transposed = to.add(Transpose::LastTwo, [keys])?;
    let products = to.add(MatMul, [queries, transposed])?;
    if let Some(scale) = scale {
        return to.times(products, scale);
    }
    let features = to.size_of(queries, 3)?;
    let features = to.cast(features, to.dtype(products))?;
    let root = to.map(UnaryFn::Sqrt, features)?;
    to.over(products, root)
}

/// Softcap: `cap * tanh(scores / cap)`, if `cap` is positive.
pub fn capped(to: &mut Program, scores: ValueId, cap: f32) -> Result<ValueId> {
    if cap <= 0.0 {
        return Ok(scores);
    }
    let relative = to.over(scores, cap)?;
    let squeezed = to.map(UnaryFn::Tanh, relative)?;
    to.times(squeezed, cap)
}

pub fn biased(to: &mut Program, scores: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    to.add_bias(scores, bias, Require::Broadcasts("its mask"))
}

pub fn probabilities(to: &mut Program, scores: ValueId) -> Result<ValueId> {
    softmax_along(to, scores, -1)
}

pub fn weigh(to: &mut Program, probabilities: ValueId, values: ValueId) -> Result<ValueId> {
    let values = heads::repeat(to, values, probabilities)?;
    let probabilities = to.cast(probabilities, to.dtype(values))?;
    to.add(MatMul, [probabilities, values])
}

/// The sum of the biases that are present.
pub fn sum(to: &mut Program, biases: impl IntoIterator<Item = Option<ValueId>>) -> Result<Option<ValueId>> {
    biases
        .into_iter()
        .flatten()
        .try_fold(None, |sum, bias| sum.map_or(Ok(bias), |sum| to.plus(sum, bias)).map(Some))
}
