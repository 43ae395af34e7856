use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, Value, bail, err};

const TYPES: [(Dtype, DType); 17] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::U16, DType::U16),
    (Dtype::I16, DType::I16),
    (Dtype::U32, DType::U32),
    (Dtype::I32, DType::I32),
    (Dtype::U64, DType::U64),
    (Dtype::I64, DType::I64),
    (Dtype::F8_E4M3, DType::F8E4M3Fn),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F8_E8M0, DType::F8E8M0),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::Complex64),
];

pub(super) fn read(bytes: &[u8]) -> Result<Vec<(String, Value)>> {
    let file = SafeTensors::deserialize(bytes)
        .map_err(|error| err!(Format, "it is not a valid safetensors file: {error}"))?;
    let mut views = file.tensors();
    views.sort_by(|a, b| a.0.cmp(&b.0));
    let tensors = views.into_iter().map(|(name, view)| {
        let Some(&(_, dtype)) = TYPES.iter().find(|pair| pair.0 == view.dtype()) else {
            bail!(Unsupported, "tensor {name:?} has the type {:?}", view.dtype());
        };
        Ok((name, Tensor::from_bytes(dtype, view.shape(), view.data())?.into()))
    });
    tensors.collect()
}

pub(super) fn encode(tensors: &[(String, Tensor)]) -> Result<Vec<u8>> {
    let failed = |error| err!(Input, "{error}");
    let views = tensors.iter().map(|(name, tensor)| {
        if name == "__metadata__" {
            return Err(
                err!(Input, "safetensors reserves the name {name:?}").with_hint("write it to .npz or .json")
            );
        }
        let Some(&(dtype, _)) = TYPES.iter().find(|pair| pair.1 == tensor.dtype()) else {
            let error = err!(Unsupported, "{name:?} is {}, which safetensors cannot hold", tensor.dtype());
            return Err(error.with_hint("write it to .npz or .json"));
        };
        Ok((name, TensorView::new(dtype, tensor.shape().to_vec(), tensor.bytes()).map_err(failed)?))
    });
    ensure_memory(tensors.iter().map(|(_, tensor)| tensor.bytes().len()).sum(), 1)?;
    safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None).map_err(failed)
}
