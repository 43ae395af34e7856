//! The messages of the Open Inference Protocol, and of Triton's binary tensor extension.

mod data;
pub(crate) mod metadata;
pub(crate) mod request;
pub(crate) mod response;

use sardonyx_tensor::DType;

/// The header that gives the length of the JSON in front of binary tensors.
pub(crate) const JSON_LENGTH: &str = "inference-header-content-length";

/// The one version that each model has.
pub(crate) const VERSION: &str = "1";

const DATATYPES: [(&str, DType); 14] = [
    ("BOOL", DType::Bool),
    ("UINT8", DType::U8),
    ("UINT16", DType::U16),
    ("UINT32", DType::U32),
    ("UINT64", DType::U64),
    ("INT8", DType::I8),
    ("INT16", DType::I16),
    ("INT32", DType::I32),
    ("INT64", DType::I64),
    ("FP16", DType::F16),
    ("BF16", DType::BF16),
    ("FP32", DType::F32),
    ("FP64", DType::F64),
    ("BYTES", DType::String),
];

fn datatype(dtype: DType) -> Option<&'static str> {
    DATATYPES.iter().find(|entry| entry.1 == dtype).map(|entry| entry.0)
}
