//! ONNX Runtime's fused contrib operators. Each is decomposed, so that our optimiser can do its own fusion.

mod activation;
pub(crate) mod gelu;
pub(crate) mod layer_norm;
pub(crate) mod pool;
pub(crate) mod products;
