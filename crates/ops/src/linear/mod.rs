//! Linear algebra: MatMul, Gemm, Einsum and their relatives.

mod batch;
mod bfloat16;
mod dense;
pub(crate) mod determinant;
pub(crate) mod distance;
mod doubles;
pub(crate) mod einsum;
pub(crate) mod gemm;
pub(crate) mod grouped;
pub(crate) mod integer;
pub(crate) mod inverse;
pub(crate) mod mat_mul;
mod prepacked;
mod prepacked_integer;
mod strided;

pub(crate) use batch::product_shape;
pub use bfloat16::BFloat16MatMul;
pub use dense::DenseWeights;
pub(crate) use gemm::Gemm;
pub(crate) use integer::MatMulInteger;
pub use mat_mul::MatMul;
pub use prepacked::Layer;
pub(crate) use prepacked::Weights;
pub use prepacked_integer::IntegerLayer;
pub(crate) use prepacked_integer::IntegerWeights;
pub use strided::StridedMatMul;
