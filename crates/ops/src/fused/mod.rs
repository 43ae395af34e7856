//! What ONNX Runtime's optimiser joins into one operator. Each is written out again, for ours to fuse.

mod activation;
pub(crate) mod gelu;
pub(crate) mod pool;
pub(crate) mod products;
