//! Conversion between tensors and NumPy arrays, without a copy wherever possible.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::{ptr, slice};

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{
    PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString};
use sardonyx::{DType, ForeignMemory, Tensor};
use smallvec::SmallVec;

use crate::errors::{Failure, Result};

/// NumPy numbers the types that other packages define from here on.
const FIRST_USER_TYPE: c_int = 256;

/// The elements of a C-contiguous array.
struct Borrowed {
    _array: Py<PyUntypedArray>,
    start: *const u8,
    len: usize,
}

// SAFETY: the pointer is only read, and `Py` may be sent and shared.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl ForeignMemory for Borrowed {
    fn bytes(&self) -> &[u8] {
        // SAFETY: NumPy neither frees nor resizes an array that is referred to. As with NumPy's own
        // functions that release the GIL, the caller must not write to it from another thread meanwhile.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

/// Keeps alive the tensor whose memory an array has.
#[pyclass(frozen, module = "sardonyx._native")]
struct Owner {
    _tensor: Tensor,
}

pub fn to_tensor(array: &Bound<PyUntypedArray>) -> Result<Tensor> {
    let descr = array.dtype();
    let dtype = element_type(&descr)?;
    if dtype == DType::String {
        let items = array.call_method0("ravel")?.call_method0("tolist")?;
        let strings = items.try_iter()?.map(|item| to_string(&item?)).collect::<Result<_>>()?;
        return Ok(Tensor::from_strings(array.shape(), strings)?);
    }
    if array.is_empty() {
        return Ok(Tensor::zeros(dtype, array.shape())?);
    }
    if !array.is_c_contiguous() || descr.is_native_byteorder() == Some(false) {
        // Called on the base class, so that no subclass decides what comes back.
        let astype = array.py().get_type::<PyUntypedArray>().getattr("astype")?;
        let copy = astype.call1((array, descr.call_method1("newbyteorder", ("=",))?, "C"))?;
        return to_tensor(copy.cast().map_err(PyErr::from)?);
    }
    // SAFETY: this is a live NumPy array, whose first field is the pointer to its data.
    let start = unsafe { (*array.as_array_ptr()).fields.data }.cast_const().cast();
    let memory = Borrowed { _array: array.clone().unbind(), start, len: array.len() * descr.itemsize() };
    Ok(Tensor::from_foreign(dtype, array.shape(), memory)?)
}

/// Takes each object that is no text as its `str`, as ONNX Runtime does. So a gap in a column is an unknown category.
pub fn objects_to_tensor(array: &Bound<PyUntypedArray>) -> Result<Tensor> {
    let items = array.call_method0("ravel")?.call_method0("tolist")?;
    let text = |item: Bound<PyAny>| {
        if item.is_instance_of::<PyBytes>() { to_string(&item) } else { to_string(item.str()?.as_any()) }
    };
    Ok(Tensor::from_strings(
        array.shape(),
        items.try_iter()?.map(|item| text(item?)).collect::<Result<_>>()?,
    )?)
}

/// Copies an array, so that a model is not affected by later changes to it.
pub fn to_own_tensor(array: &Bound<PyUntypedArray>) -> Result<Tensor> {
    Ok(to_tensor(array)?.copied()?)
}

/// Labels repeat, so a text that is among the first few distinct ones shares their object.
fn to_strings<'a>(py: Python<'a>, strings: &'a [String]) -> impl Iterator<Item = Py<PyAny>> {
    let mut known = SmallVec::<[(&str, Bound<PyString>); 8]>::new();
    strings.iter().map(move |string| {
        if let Some((_, object)) = known.iter().find(|(text, _)| text == string) {
            return object.clone().into_any().unbind();
        }
        let object = PyString::new(py, string);
        if known.len() < known.inline_size() {
            known.push((string, object.clone()));
        }
        object.into_any().unbind()
    })
}

/// Makes a writable array that shares its memory with nothing else.
pub fn to_array(py: Python, mut tensor: Tensor) -> Result<Bound<PyAny>> {
    if tensor.dtype() == DType::String {
        return Ok(PyArray1::from_iter(py, to_strings(py, tensor.as_strings()?))
            .reshape(tensor.shape())?
            .into_any());
    }
    let descr = numpy_type(py, tensor.dtype())?;
    let mut sizes: SmallVec<[npy_intp; 6]> = tensor.shape().iter().map(|&size| size as npy_intp).collect();
    // This copies elements that anything else shares.
    let start = tensor.bytes_mut()?.as_mut_ptr();
    let owner = Bound::new(py, Owner { _tensor: tensor })?;
    // SAFETY: `start` is the aligned heap memory of a row-major tensor of this type and shape. Only `owner`
    // has it, never looks at it, and lives as long as the array. Both calls take over the reference given.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            sizes.len() as c_int,
            sizes.as_mut_ptr(),
            ptr::null_mut(),
            start.cast(),
            NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py).into()),
        }
    }
}

/// The NumPy type of an element. Those that NumPy lacks come from ml_dtypes, which is imported on first need.
pub fn numpy_type(py: Python, dtype: DType) -> PyResult<Bound<PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; 256] = [const { PyOnceLock::new() }; 256];
    let look_up = || match dtype {
        DType::String => Ok(PyArrayDescr::object(py)),
        _ => PyArrayDescr::new(py, dtype.name())
            .or_else(|_| PyArrayDescr::new(py, py.import("ml_dtypes")?.getattr(dtype.name())?)),
    };
    let known = KNOWN[usize::from(dtype as u8)].get_or_try_init(py, || look_up().map(Bound::unbind))?;
    Ok(known.bind(py).clone())
}

pub fn element_type(descr: &Bound<PyArrayDescr>) -> Result<DType> {
    let is_builtin = descr.num() < FIRST_USER_TYPE;
    let found = match (descr.kind(), descr.itemsize()) {
        (b'O' | b'U' | b'S' | b'T', _) => Some(DType::String),
        _ if !is_builtin => DType::from_name(&descr.getattr("name")?.extract::<String>()?),
        (b'b', 1) => Some(DType::Bool),
        (b'f', 2) => Some(DType::F16),
        (b'f', 4) => Some(DType::F32),
        (b'f', 8) => Some(DType::F64),
        (b'i', 1) => Some(DType::I8),
        (b'i', 2) => Some(DType::I16),
        (b'i', 4) => Some(DType::I32),
        (b'i', 8) => Some(DType::I64),
        (b'u', 1) => Some(DType::U8),
        (b'u', 2) => Some(DType::U16),
        (b'u', 4) => Some(DType::U32),
        (b'u', 8) => Some(DType::U64),
        (b'c', 8) => Some(DType::Complex64),
        (b'c', 16) => Some(DType::Complex128),
        _ => None,
    };
    found.ok_or_else(|| Failure::input(format!("its element type {descr} is none of ONNX's")))
}

fn to_string(item: &Bound<PyAny>) -> Result<String> {
    let from_bytes = || String::from_utf8(item.extract::<&[u8]>().ok()?.to_vec()).ok();
    match item.extract().ok().or_else(from_bytes) {
        Some(string) => Ok(string),
        None => Err(Failure::input(format!(
            "it holds an object of type {} that is no UTF-8 text",
            item.get_type().name()?
        ))),
    }
}

/// The number and the name that ONNX has for a NumPy type.
#[pyfunction]
pub fn describe_dtype(descr: &Bound<PyArrayDescr>) -> Result<(i32, &'static str)> {
    element_type(descr).map(|dtype| (dtype.code(), dtype.onnx_name()))
}

/// The NumPy type for a name that ONNX has.
#[pyfunction]
pub fn dtype_of_name<'py>(py: Python<'py>, name: &str) -> Result<Bound<'py, PyArrayDescr>> {
    let dtype = DType::ALL.iter().find(|dtype| dtype.onnx_name() == name);
    Ok(numpy_type(py, *dtype.ok_or_else(|| Failure::input(format!("ONNX has no element type {name:?}")))?)?)
}

#[pyfunction]
pub fn dtype_of_code(py: Python<'_>, code: i64) -> Result<Bound<'_, PyArrayDescr>> {
    let dtype = DType::from_code(code).ok_or_else(|| Failure::input(format!("{code} is no element type")))?;
    Ok(numpy_type(py, dtype)?)
}
