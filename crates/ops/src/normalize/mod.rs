//! Operators that rescale by statistics along some axes.

mod batch_norm;
mod group_norm;
mod layer_norm;
mod local_response;
mod lp_norm;
mod mean_variance;
mod softmax;
mod transformer;

pub(crate) use layer_norm::root_mean_square_norm;
use sardonyx_kernels::pointwise::UnaryFn;
pub use softmax::SoftmaxRows;
pub(crate) use softmax::log_softmax;
pub(crate) use softmax::softmax_along;

use crate::elementwise::{Binary, Unary};
use crate::prelude::*;
use crate::reduce::{Reduce, Reduction};
use crate::registry::{Entry, entry};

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

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<batch_norm::BatchNormalization>("BatchNormalization"),
    entry::<group_norm::GroupNormalization>("GroupNormalization"),
    entry::<softmax::Softmax>("Hardmax"),
    entry::<group_norm::GroupNormalization>("InstanceNormalization"),
    entry::<local_response::LocalResponseNorm>("LRN"),
    entry::<layer_norm::LayerNormalization>("LayerNormalization"),
    entry::<softmax::Softmax>("LogSoftmax"),
    entry::<lp_norm::LpNormalization>("LpNormalization"),
    entry::<mean_variance::MeanVarianceNormalization>("MeanVarianceNormalization"),
    entry::<layer_norm::LayerNormalization>("RMSNormalization"),
    entry::<layer_norm::LayerNormalization>("SimplifiedLayerNormalization"),
    entry::<softmax::Softmax>("Softmax"),
    entry::<transformer::EmbedLayerNormalization>("EmbedLayerNormalization").in_domain("com.microsoft"),
    entry::<transformer::EmbedLayerNormalization>("QEmbedLayerNormalization").in_domain("com.microsoft"),
    entry::<transformer::SkipLayerNormalization>("SkipLayerNormalization").in_domain("com.microsoft"),
    entry::<transformer::SkipLayerNormalization>("SkipSimplifiedLayerNormalization")
        .in_domain("com.microsoft"),
];
