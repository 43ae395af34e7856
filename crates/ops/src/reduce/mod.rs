//! Operators that combine the elements along some axes.

pub(crate) mod cumulative;
pub(crate) mod global_pool;
mod kernel;
pub(crate) mod log_cumulative;
pub(crate) mod reduction;

pub use cumulative::Cumulative;
pub use global_pool::GlobalPool;
pub(crate) use global_pool::axes_from;
pub use reduction::{Reduce, Reduction};
