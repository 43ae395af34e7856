//! Turns a model into a plan, and runs it.
//!
//! A model is imported once, with its weights packed, into a program that assumes nothing. The *specialised plan* is
//! that program optimised on assumptions that nearly always hold: axes of one name are equal, no default is overridden,
//! a slice ends within its axis. Each run checks them. If one fails, the run takes the *fallback plan*, which assumes
//! nothing and is built when first needed.

mod bodies;
mod buffer_pool;
mod engine;
mod execute;
mod fused;
mod load;
mod memory_plan;
mod optimize;
mod plan;
mod plans;
mod prelude;
mod profile;

pub use engine::{Engine, Options};
pub use plan::PlanStep;
pub use profile::StepProfile;
pub use sardonyx_kernels::{Cancellation, StopCallback};

/// The name of the instruction set that the kernels use.
pub fn instruction_set() -> sardonyx_tensor::Result<&'static str> {
    sardonyx_kernels::Isa::current().map(|isa| isa.name())
}
