//! Matrix products.

mod gemm;
mod integer;
mod layer;
mod mat_mul;
mod stack;

pub(crate) use gemm::Gemm;
pub(crate) use integer::MatMulInteger;
pub use layer::Layer;
pub(crate) use layer::Weights;
pub use mat_mul::MatMul;
pub(crate) use mat_mul::{multiplications, multiply_plainly};
pub(crate) use stack::product_shape;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<gemm::Gemm>("Gemm"),
    entry::<MatMul>("MatMul"),
    entry::<integer::MatMulInteger>("MatMulInteger"),
];
