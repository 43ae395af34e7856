//! Quantisation.

pub(crate) mod ggml;
pub(crate) mod nbits;
pub mod qdq;
pub mod qlinear;
