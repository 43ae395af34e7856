//! Operators that rescale by statistics along some axes.

pub(crate) mod batch_norm;
pub(crate) mod group_norm;
pub(crate) mod layer_norm;
pub(crate) mod local_response;
pub(crate) mod lp_norm;
pub(crate) mod mean_variance;
pub(crate) mod softmax;

pub(crate) use layer_norm::root_mean_square_norm;
pub use softmax::SoftmaxAlong;
pub(crate) use softmax::{log_softmax, softmax_along, softmax_over};

use crate::prelude::*;

/// The mean and the variance.
fn moments(to: &mut Program, x: ValueId, axes: ValueId) -> Result<[ValueId; 2]> {
    let mean = to.reduce_over(Reduction::Mean, x, axes)?;
    let centred = to.minus(x, mean)?;
    let squares = to.map(UnaryFn::Square, centred)?;
    Ok([mean, to.reduce_over(Reduction::Mean, squares, axes)?])
}

fn inverse_deviation(to: &mut Program, variance: ValueId, epsilon: f32) -> Result<ValueId> {
    let positive = to.plus(variance, epsilon)?;
    let deviation = to.map(UnaryFn::Sqrt, positive)?;
    to.map(UnaryFn::Reciprocal, deviation)
}

fn read_stash_type(node: &mut NodeReader) -> Result<DType> {
    let stash_type = node.dtype("stash_type")?.unwrap_or(DType::F32);
    ensure!(stash_type.is_float(), "its stash_type is {stash_type}, which is no float");
    Ok(stash_type)
}
