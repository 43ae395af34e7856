//! Operators that make elements, where the others take theirs from an input.

mod constant;
mod constant_of_shape;
mod diagonal;
mod one_hot;
mod range;

pub use constant::Constant;
pub use constant::densify;
pub use constant_of_shape::ConstantOfShape;
pub(crate) use diagonal::Trilu;
pub use range::Range;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<Constant>("Constant"),
    entry::<ConstantOfShape>("ConstantOfShape"),
    entry::<diagonal::EyeLike>("EyeLike"),
    entry::<one_hot::OneHot>("OneHot"),
    entry::<Range>("Range"),
    entry::<diagonal::Trilu>("Trilu"),
];
