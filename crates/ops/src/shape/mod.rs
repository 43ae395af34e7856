//! Operators that read or change a shape, and leave the elements where they are.

mod flatten;
mod identity;
mod measure;
mod require;
mod reshape;
mod squeeze;

pub use flatten::Flatten;
pub use identity::Identity;
pub use measure::{Shape, Size};
pub use require::Require;
pub use reshape::Reshape;
pub use squeeze::{Squeeze, Unsqueeze};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<Flatten>("Flatten"),
    entry::<Identity>("Identity"),
    entry::<Reshape>("Reshape"),
    entry::<Shape>("Shape"),
    entry::<Size>("Size"),
    entry::<Squeeze>("Squeeze"),
    entry::<Unsqueeze>("Unsqueeze"),
];
