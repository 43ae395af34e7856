//! The ONNX operators. Everything about an operator is in one file or folder, `<family>/<operator>`.
//!
//! An operator is the same for every opset version: its [`Reader`](operator::Reader) parses a node of any version. The
//! result is either a primitive [`Op`](sardonyx_ir::Op), with shape inference and a kernel, or a
//! [lowering](sardonyx_ir::Lower) to other ops. Its [`Operator`](operator::Operator) record adds its version adapters,
//! gradient, peephole rules and properties.

mod attention;
mod builder;
mod container;
mod control;
pub mod convert;
pub mod elementwise;
mod fused;
pub mod generate;
pub mod import;
pub mod indexing;
mod legacy;
pub mod linear;
mod ml;
pub mod movement;
pub mod normalize;
pub mod operator;
pub mod order;
mod picture;
mod prelude;
pub mod quant;
pub mod random;
mod recurrent;
pub mod reduce;
pub mod resize;
mod sample;
pub mod schema;
pub mod shape;
mod signal;
pub mod subword;
#[cfg(test)]
mod testing;
mod text;
mod training;
pub mod window;

pub use builder::{Build, Term, new_program};
