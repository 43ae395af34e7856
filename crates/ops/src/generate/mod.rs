//! Operators that generate tensors: constants, ranges, one-hot encodings and diagonal masks.

pub(crate) mod constant;
pub(crate) mod constant_of_shape;
pub(crate) mod diagonal;
pub(crate) mod one_hot;
pub(crate) mod range;

pub use constant::densify;
pub use constant_of_shape::ConstantOfShape;
pub use range::Range;
