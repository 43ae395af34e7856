//! Model-to-model passes (convert, simplify, compose, extract, edit, grad, quantize), shape inference and the checker.
//!
//! Passes work on the ONNX graph and not on the IR, so names, metadata and unknown operators are preserved.
//! Their shape inference and constant folding use the same rules and kernels as the runtime.
//!
//! Every pass that changes a model ends by checking its result, and fails if that has an error that its input lacked.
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
pub mod quantize;
mod rewriter;
mod row_independence;
mod simplify;
mod standardize;
pub mod train;
mod wiring;

pub use build::Builder;
pub use check::{Problem, Severity, check};
pub use compose::{ComposeOptions, compose};
pub use convert::convert;
pub use extract::extract;
pub use grad::{expand_gradient_nodes, grad, has_gradient_nodes};
pub use infer::{describe, infer_shapes};
pub use row_independence::{Dependent, Independent, prove_rows_independent};
use sardonyx_graph::wording;
pub use simplify::simplify;
