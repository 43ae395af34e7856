//! Matrix products.

mod gemm;
mod integer;
mod layer;
mod mat_mul;
mod stack;

pub use layer::Layer;
pub(crate) use layer::Weights;
pub use mat_mul::MatMul;
pub(crate) use mat_mul::multiply_plainly;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<gemm::Gemm>("Gemm"),
    entry::<MatMul>("MatMul"),
    entry::<integer::MatMulInteger>("MatMulInteger"),
];
