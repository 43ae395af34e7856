//! Operators that rescale by statistics along some axes.

pub(crate) mod batch_norm;
pub(crate) mod group_norm;
pub(crate) mod layer_norm;
pub(crate) mod local_response;
pub(crate) mod lp_norm;
pub(crate) mod mean_variance;
pub(crate) mod softmax;
pub(crate) mod transformer;

pub(crate) use layer_norm::root_mean_square_norm;
use sardonyx_kernels::pointwise::UnaryFn;
pub use softmax::SoftmaxRows;
pub(crate) use softmax::log_softmax;
pub(crate) use softmax::softmax_along;

use crate::elementwise::{Binary, Unary};
use crate::prelude::*;
use crate::reduce::{Reduce, Reduction};

/// Reduces `axes`, and keeps them with size 1.
fn reduce(to: &mut Program, kind: Reduction, x: ValueId, axes: ValueId) -> Result<ValueId> {
    to.add(Reduce { kind, keep_dims: true, noop_with_empty_axes: true }, [x, axes])
}

/// The mean and the variance.
fn moments(to: &mut Program, x: ValueId, axes: ValueId) -> Result<[ValueId; 2]> {
    let mean = reduce(to, Reduction::Mean, x, axes)?;
    let centred = to.add(Binary::SUB, [x, mean])?;
    let squares = to.add(Unary(UnaryFn::Square), [centred])?;
    Ok([mean, reduce(to, Reduction::Mean, squares, axes)?])
}

fn inverse_deviation(to: &mut Program, variance: ValueId, epsilon: f32) -> Result<ValueId> {
    let epsilon = to.scalar(epsilon.into(), to.dtype(variance))?;
    let positive = to.add(Binary::ADD, [variance, epsilon])?;
    let deviation = to.add(Unary(UnaryFn::Sqrt), [positive])?;
    to.add(Unary(UnaryFn::Reciprocal), [deviation])
}
