//! The ops that only the optimiser makes. No saved model ever holds one.

mod attention;
mod pointwise;
mod rotary;
mod shape_arithmetic;
mod variance;

pub use attention::{Attention, Part, View};
pub use pointwise::Pointwise;
pub use rotary::Rotary;
pub use shape_arithmetic::{Bindings, Evaluate, Guard};
pub use variance::Variance;
