//! The intermediate representation in which a model is analysed, optimised and run.
//!
//! An [`Op`] is a primitive with a shape rule (`infer`) and a kernel, and no opset version. A [`Program`] is a graph
//! of ops. [`Program::add`] does shape inference, constant folding and common-subexpression elimination (CSE) on each
//! op that it is given. The operators themselves are in `sardonyx-ops`.

#[macro_use]
mod op;

pub mod pattern;
pub mod prelude;
pub mod program;
pub mod schema;

pub use op::*;
pub use program::Program;
