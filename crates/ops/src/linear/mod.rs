//! Linear algebra: MatMul, Gemm, Einsum and their relatives.

pub(crate) mod determinant;
pub(crate) mod distance;
pub(crate) mod einsum;
pub(crate) mod gemm;
pub(crate) mod grouped;
pub(crate) mod integer;
pub(crate) mod inverse;
mod layer;
pub(crate) mod mat_mul;
mod stack;

pub(crate) use gemm::Gemm;
pub(crate) use integer::{MatMulInteger, sums_in};
pub use layer::Layer;
pub(crate) use layer::Weights;
pub use mat_mul::MatMul;
pub(crate) use mat_mul::{multiplications, multiply_plainly};
pub(crate) use stack::product_shape;
