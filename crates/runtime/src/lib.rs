//! Turns a model into a plan, and runs it.
//!
//! A model is imported once, with its weights packed, into a program that assumes nothing. The plan that
//! nearly every run takes is that program optimised on what is usually true: that axes of one name are
//! equal, that defaults are not overridden, that a slice ends within its axis. The plan checks all of it.
//! A run in which something does not hold takes a second plan, which is built when first needed.

mod bodies;
mod engine;
mod execute;
mod fused;

mod load;
mod memory;
mod optimize;
mod plan;
mod plans;
mod prelude;
mod profile;

pub use engine::{Engine, Options};

pub use profile::StepProfile;
pub use sardonyx_kernels::{Cancellation, StopCallback};

/// The name of the instruction set that the kernels use.
pub fn instruction_set() -> sardonyx_tensor::Result<&'static str> {
    sardonyx_kernels::Isa::current().map(|isa| isa.name())
}
