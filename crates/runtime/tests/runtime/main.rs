//! The runtime against its own plain execution. Each operator is held to outside references elsewhere.

mod fusion;
mod plans;
mod sketch;
