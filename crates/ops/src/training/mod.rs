//! Losses, and the steps of optimisers.

pub(crate) mod loss;
pub(crate) mod optimizer;
