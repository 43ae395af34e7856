//! Losses, and the steps of optimisers.

mod loss;
mod optimizer;

use crate::registry::{Entry, entry};

const PREVIEW: &str = "ai.onnx.preview.training";

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<loss::Loss>("NegativeLogLikelihoodLoss"),
    entry::<loss::Loss>("SoftmaxCrossEntropyLoss"),
    entry::<optimizer::Optimizer>("Adagrad").in_domain(PREVIEW),
    entry::<optimizer::Optimizer>("Adam").in_domain(PREVIEW),
    entry::<optimizer::Optimizer>("Momentum").in_domain(PREVIEW),
];
