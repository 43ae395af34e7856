//! ONNX Runtime's config entries. One that would change results is honoured or refused.
//!
//! The others tune or log what only ONNX Runtime has, or are meant for custom operators.

use sardonyx_tensor::{Result, err};

/// The folder of the external data of a model that is given as bytes.
pub const DATA_FOLDER: &str = "session.model_external_initializers_file_folder_path";

/// The entries that cannot be honoured, each with the value that asks for nothing.
const REFUSED: &[(&str, &str)] = &[
    ("ep.context_enable", "0"),
    #[cfg(target_arch = "aarch64")]
    ("mlas.enable_gemm_fastmath_arm64_bfloat16", "0"),
    ("mlas.qnbit.force_fp32", "0"),
    ("mlas.use_lut_gemm", "0"),
    ("optimization.enable_cast_chain_elimination", "0"),
    ("optimization.enable_gelu_approximation", "0"),
    ("session.compile_only", "0"),
    ("session.disable_cpu_ep_fallback", "0"),
    ("session.enable_quant_qdq_cleanup", "0"),
    ("session.gqa_value_layout", "BNSH"),
    ("session.load_model_format", "ONNX"),
    ("session.optimized_model_external_initializers_file_name", ""),
    // Level 1 is float32, in which a product with dequantised weights is computed.
    ("session.qdq_matmulnbits_accuracy_level", "1"),
    ("session.save_model_format", "ONNX"),
    ("session.set_denormal_as_zero", "0"),
];

/// Fails for an entry that sardonyx cannot honour.
pub fn check(key: &str, value: &str) -> Result<()> {
    match REFUSED.iter().find(|&&(refused, plain)| refused == key && !["", plain].contains(&value)) {
        Some((_, plain)) => Err(err!(Unsupported, "sardonyx cannot honour the config entry {key}={value}")
            .with_hint(format!("leave it out, or set it to {plain:?}"))),
        None => Ok(()),
    }
}

/// Whether an entry turns off rewrites of ONNX Runtime's. Strict rounding turns off all of ours that change a result.
pub fn asks_for_strict_rounding(key: &str, value: &str) -> bool {
    matches!((key, value), ("session.disable_quant_qdq", "1"))
        || (key == "optimization.disable_specified_optimizers" && !value.is_empty())
}
