//! Bit packing, and dequantisation of the GGML (GGUF) block formats.

pub(crate) mod codes;
pub(crate) mod dequantize;
mod fields;
mod lattices;
mod scaled;
