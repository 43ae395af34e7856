//! The ops that only the optimiser makes. No saved model ever holds one.

mod attention;
mod pointwise;
mod sizes;

pub use attention::Attention;
pub use pointwise::Pointwise;
pub use sizes::{Bindings, Evaluate, Guard};
