//! Matrix products.

mod determinant;
mod distance;
mod einsum;
mod gemm;
mod grouped;
mod integer;
mod inverse;
mod layer;
mod mat_mul;
mod stack;

pub(crate) use gemm::Gemm;
pub(crate) use integer::{MatMulInteger, sums_in};
pub use layer::Layer;
pub(crate) use layer::Weights;
pub use mat_mul::MatMul;
pub(crate) use mat_mul::{multiplications, multiply_plainly};
pub(crate) use stack::product_shape;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<determinant::Det>("Det"),
    entry::<einsum::Einsum>("Einsum"),
    entry::<gemm::Gemm>("Gemm"),
    entry::<grouped::GroupedMatMul>("GroupedMatMul"),
    entry::<MatMul>("MatMul"),
    entry::<integer::MatMulInteger>("MatMulInteger"),
    entry::<distance::CDist>("CDist").in_domain("com.microsoft"),
    entry::<inverse::Inverse>("Inverse").in_domain("com.microsoft"),
];
