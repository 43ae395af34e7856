//! From a model to another model, or to a verdict on it.
//!
//! Passes work on the graph as a file has it, so that names, metadata and unknown operators come through.
//! What they know of types, shapes and constants comes from the same rules that run a model.
//!
//! Every pass that writes ends by checking its result, and fails if that has a problem that its input lacked.
#![forbid(unsafe_code)]

mod build;
mod check;
mod compose;
mod convert;
pub mod edit;
mod extract;
mod grad;
mod infer;
mod prelude;
mod rewriter;
mod simplify;
mod standardize;
pub mod train;
mod wiring;

pub use build::Builder;
pub use check::{Problem, Severity, check};
pub use compose::{Composition, compose};
pub use convert::convert;
pub use extract::extract;
pub use grad::{grad, has_gradient_nodes, write_out_gradients};
pub use infer::{describe, infer_shapes};
use sardonyx_graph::wording;
pub use simplify::simplify;
