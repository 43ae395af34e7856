//! Operators that read or change a shape, and leave the elements where they are.

pub(crate) mod flatten;
pub(crate) mod identity;
pub(crate) mod measure;
mod require;
pub(crate) mod reshape;
mod reshaping;
pub(crate) mod squeeze;

pub use flatten::Flatten;

pub use measure::{Shape, Size};
pub use require::Require;
pub use reshape::Reshape;
pub(crate) use reshaping::merge_reshapes;
pub use squeeze::{Squeeze, Unsqueeze};
