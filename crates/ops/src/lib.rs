//! What the ONNX operators mean.
//!
//! An operator is one file. Its struct is the same for every opset version: [`Read`] turns a node of
//! any version into it. It is then either an [`Op`], with a shape rule and a kernel, or it implements
//! [`Lower`] and is written out of other operators. A [`Program`] is a graph of such ops in which
//! everything that can be known before a run has been worked out.

mod arithmetic;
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
mod narrow;
pub mod normalize;
pub mod operator;
pub mod order;
mod packed;
#[cfg(feature = "images")]
mod picture;
mod prelude;
pub mod quantize;
pub mod quantized;
pub mod random;
mod recurrent;
pub mod reduce;
mod registry;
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
mod window;
mod written;

pub use builder::{Build, Term, new_program};
