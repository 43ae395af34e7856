//! `OrtTypeInfo` and its parts.

use std::ffi::{CStr, CString, c_char};

use ort_sys::ONNXType::{self, *};
use ort_sys::{OrtMapTypeInfo, OrtOptionalTypeInfo, OrtSequenceTypeInfo};
use sardonyx::{DType, Dim, Type, TypeKind};

use crate::abi::{Array, ArrayMut, Code, Lent, New, Out, OutCode, Raw, c_string};
use crate::status::{Result, status};

#[derive(Clone, Default)]
pub struct TensorInfo {
    /// 0 if it is not known.
    element_type: i32,
    /// Each size, or -1, and its name. `None` if the rank is not known.
    axes: Option<Vec<(i64, CString)>>,
}

#[derive(Clone)]
pub struct TypeInfo {
    kind: ONNXType,
    /// For a map, this has the type of the keys.
    tensor: TensorInfo,
    item: Option<Box<TypeInfo>>,
    denotation: CString,
}

handle!(TensorInfo, OrtTensorTypeAndShapeInfo);
handle!(TypeInfo, OrtTypeInfo);

impl TensorInfo {
    pub fn new(dtype: DType, shape: &[i64]) -> Self {
        Self {
            element_type: dtype.code(),
            axes: Some(shape.iter().map(|&size| (size, CString::default())).collect()),
        }
    }

    fn axes(&self) -> &[(i64, CString)] {
        self.axes.as_deref().unwrap_or_default()
    }

    /// The header has -1, as an unsigned number, for a count that is not known.
    fn element_count(&self) -> usize {
        let mut sizes = self.axes().iter().map(|axis| usize::try_from(axis.0).ok());
        sizes.try_fold(1usize, |count, size| count.checked_mul(size?)).unwrap_or(usize::MAX)
    }
}

impl From<TensorInfo> for TypeInfo {
    fn from(tensor: TensorInfo) -> Self {
        Self { kind: ONNX_TYPE_TENSOR, tensor, item: None, denotation: CString::default() }
    }
}

impl From<&Type> for TypeInfo {
    fn from(ty: &Type) -> Self {
        let kind = match ty.kind() {
            TypeKind::Tensor => ONNX_TYPE_TENSOR,
            TypeKind::SparseTensor => ONNX_TYPE_SPARSETENSOR,
            TypeKind::Sequence => ONNX_TYPE_SEQUENCE,
            TypeKind::Optional => ONNX_TYPE_OPTIONAL,
            TypeKind::Map => ONNX_TYPE_MAP,
            _ => ONNX_TYPE_UNKNOWN,
        };
        let axis = |dim| match dim {
            Dim::Fixed(size) => (size as i64, CString::default()),
            Dim::Named(name) => (-1, c_string(name)),
            _ => (-1, CString::default()),
        };
        let element_type = ty.dtype().or(ty.key()).map_or(0, DType::code);
        let tensor =
            TensorInfo { element_type, axes: ty.shape().map(|shape| shape.into_iter().map(axis).collect()) };
        Self {
            kind,
            tensor,
            item: ty.item().map(|item| Box::new((&item).into())),
            denotation: c_string(&ty.0.denotation),
        }
    }
}

impl TypeInfo {
    pub fn kind(&self) -> ONNXType {
        self.kind
    }

    /// The header has a type for each kind of container, which here is the same object.
    fn cast<C>(&self, kind: ONNXType, out: Out<*const C>) {
        out.set(if self.kind == kind { std::ptr::from_ref(self).cast() } else { std::ptr::null() });
    }
}

fn uncast<'a, C>(Raw(container): Raw<*const C>) -> Result<&'a TypeInfo> {
    // SAFETY: it is from `cast`.
    unsafe { container.cast::<TypeInfo>().as_ref() }
        .ok_or_else(|| status!(INVALID_ARGUMENT, "the type information is null"))
}

fn give_item<C>(container: Raw<*const C>, out: New<TypeInfo>) -> Result<()> {
    let item = uncast(container)?
        .item
        .as_deref()
        .ok_or_else(|| status!(INVALID_ARGUMENT, "the type has no items"))?;
    out.give(item.clone());
    Ok(())
}

fn set_sizes(info: &mut TensorInfo, sizes: Array<i64>, rank: usize) -> Result<()> {
    let name = |axis: usize| info.axes().get(axis).map(|axis| axis.1.clone()).unwrap_or_default();
    info.axes = Some(sizes.get(rank)?.iter().enumerate().map(|(axis, &size)| (size, name(axis))).collect());
    Ok(())
}

fn set_names(info: &mut TensorInfo, names: ArrayMut<*const c_char>, count: usize) -> Result<()> {
    let (axes, names) = (info.axes.get_or_insert_default(), names.as_const());
    axes.resize(axes.len().max(names.get(count)?.len()), (-1, CString::default()));
    axes.iter_mut()
        .zip(names.each::<&CStr>(count, "name")?)
        .try_for_each(|(axis, name)| name.map(|name| axis.1 = name.into()))
}

fn denotation(info: &TypeInfo, text: Out<*const c_char>, len: Out<usize>) {
    text.set(info.denotation.as_ptr());
    len.set(info.denotation.count_bytes());
}

exports![
    GetOnnxTypeFromTypeInfo = |info: &TypeInfo, out: OutCode| out.set(info.kind as i32),
    GetDenotationFromTypeInfo = denotation,
    ReleaseTypeInfo = drop::<Option<Box<TypeInfo>>>,
    CastTypeInfoToTensorInfo = |info: &TypeInfo, out: Lent<TensorInfo>| out
        .set(matches!(info.kind, ONNX_TYPE_TENSOR | ONNX_TYPE_SPARSETENSOR).then_some(&info.tensor)),
    CastTypeInfoToMapTypeInfo =
        |info: &TypeInfo, out: Out<*const OrtMapTypeInfo>| info.cast(ONNX_TYPE_MAP, out),
    CastTypeInfoToSequenceTypeInfo =
        |info: &TypeInfo, out: Out<*const OrtSequenceTypeInfo>| info.cast(ONNX_TYPE_SEQUENCE, out),
    CastTypeInfoToOptionalTypeInfo =
        |info: &TypeInfo, out: Out<*const OrtOptionalTypeInfo>| info.cast(ONNX_TYPE_OPTIONAL, out),
    GetMapKeyType = |map: Raw<*const OrtMapTypeInfo>, out: OutCode| uncast(map)
        .map(|map| out.set(map.tensor.element_type)),
    GetMapValueType = give_item::<OrtMapTypeInfo>,
    GetSequenceElementType = give_item::<OrtSequenceTypeInfo>,
    GetOptionalContainedTypeInfo = give_item::<OrtOptionalTypeInfo>,
    CreateTensorTypeAndShapeInfo = |out: New<TensorInfo>| out.give(TensorInfo::default()),
    ReleaseTensorTypeAndShapeInfo = drop::<Option<Box<TensorInfo>>>,
    SetTensorElementType = |info: &mut TensorInfo, Code(code): Code| info.element_type = code,
    SetDimensions = set_sizes,
    SetSymbolicDimensions = set_names,
    GetTensorElementType = |info: &TensorInfo, out: OutCode| out.set(info.element_type),
    TensorTypeAndShape_HasShape = |info: &TensorInfo| info.axes.is_some(),
    GetDimensionsCount = |info: &TensorInfo, out: Out<usize>| out.set(info.axes().len()),
    GetDimensions = |info: &TensorInfo, out: ArrayMut<i64>, room: usize| out
        .fill(room, info.axes().iter().map(|axis| axis.0)),
    GetSymbolicDimensions = |info: &TensorInfo, out: ArrayMut<*const c_char>, room: usize| out
        .fill(room, info.axes().iter().map(|axis| axis.1.as_ptr())),
    GetTensorShapeElementCount = |info: &TensorInfo, out: Out<usize>| out.set(info.element_count()),
];
