//! A tensor whose elements C can reach. They lie as in a file, so those narrower than a byte are packed.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use sardonyx::{DType, ForeignMemory, element_count, packing};
use smallvec::SmallVec;

use super::Value;
use crate::abi::{Array, Lent, New, Out, OutCode, Raw};
use crate::allocator::Allocator;
use crate::memory_info::{self, MemoryInfo};
use crate::status::{Result, status};
use crate::types::TensorInfo;

type Shape = SmallVec<[usize; 4]>;

pub struct Tensor {
    dtype: DType,
    shape: Shape,
    /// The same sizes as C reads them, once it has asked for them.
    sizes: OnceLock<Box<[i64]>>,
    start: NonNull<u8>,
    /// In bytes. It is 0 for strings.
    len: usize,
    owner: Owner,
}

enum Owner {
    Caller(MemoryInfo),
    Allocator(Allocator),
    Session {
        _tensor: sardonyx::Tensor,
    },
    /// They need not be UTF-8 until a run reads them.
    Strings(Mutex<Vec<Vec<u8>>>),
}

// SAFETY: as in ONNX Runtime, the caller keeps writes to the elements apart from other uses.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let Owner::Allocator(allocator) = self.owner {
            // SAFETY: the tensor owns this memory.
            unsafe { allocator.free(self.start.as_ptr().cast()) }
        }
    }
}

#[inline(always)]
pub fn shape_of(sizes: &[i64]) -> Result<Shape> {
    let mut shape = Shape::new();
    for &size in sizes {
        let refused = |_| status!(INVALID_ARGUMENT, "a tensor cannot have the shape {sizes:?}");
        shape.push(size.try_into().map_err(refused)?);
    }
    Ok(shape)
}

#[inline]
fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let count = element_count(shape).map_err(|error| status!(INVALID_ARGUMENT, "{error}"))?;
    Ok(packing::packed_len(dtype, count) as usize)
}

impl Tensor {
    #[inline(always)]
    fn over(dtype: DType, shape: Shape, start: NonNull<u8>, len: usize, owner: Owner) -> Self {
        Self { dtype, sizes: OnceLock::new(), shape, start, len, owner }
    }

    #[inline(always)]
    pub fn new(mut tensor: sardonyx::Tensor) -> Result<Self> {
        let (dtype, shape) = (tensor.dtype(), Shape::from_slice(tensor.shape()));
        if dtype == DType::String {
            let strings = tensor.as_strings()?.iter().map(|string| string.as_bytes().to_vec()).collect();
            return Ok(Self::over(dtype, shape, NonNull::dangling(), 0, Owner::Strings(Mutex::new(strings))));
        } else if dtype.bits() < 8 {
            tensor = sardonyx::Tensor::vector(packing::pack(&tensor).into_owned());
        }
        // This copies elements that anything else shares.
        let bytes = NonNull::from(tensor.bytes_mut()?);
        Ok(Self::over(dtype, shape, bytes.cast(), bytes.len(), Owner::Session { _tensor: tensor }))
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        byte_count(dtype, shape)?;
        Self::new(sardonyx::Tensor::zeros(dtype, shape)?)
    }

    fn sizes(&self) -> &[i64] {
        self.sizes.get_or_init(|| self.shape.iter().map(|&size| size as i64).collect())
    }

    pub fn info(&self) -> TensorInfo {
        TensorInfo::new(self.dtype, self.sizes())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps the memory alive, and C does not write to it during a call that reads it.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    pub fn strings(&self) -> Result<MutexGuard<'_, Vec<Vec<u8>>>> {
        match &self.owner {
            Owner::Strings(strings) => Ok(strings.lock().unwrap_or_else(PoisonError::into_inner)),
            _ => Err(status!(INVALID_ARGUMENT, "the tensor holds {}, not strings", self.dtype)),
        }
    }

    /// The tensor as the session has it. `memory` is its own bytes, and keeps them alive.
    #[inline(always)]
    pub fn read(&self, memory: impl ForeignMemory) -> Result<sardonyx::Tensor> {
        if self.dtype == DType::String {
            let text = |(at, bytes): (usize, &Vec<u8>)| {
                String::from_utf8(bytes.clone())
                    .map_err(|_| status!(INVALID_ARGUMENT, "string {at} of a tensor is not UTF-8"))
            };
            let strings = self.strings()?.iter().enumerate().map(text).collect::<Result<_>>()?;
            Ok(sardonyx::Tensor::from_strings(&self.shape, strings)?)
        } else if self.dtype.bits() < 8 {
            Ok(packing::unpack(self.dtype, &self.shape, self.bytes())?)
        } else {
            Ok(sardonyx::Tensor::from_foreign(self.dtype, &self.shape, memory)?)
        }
    }

    pub fn check_room_for(&self, result: &Self) -> Result<()> {
        match (self.dtype, &self.shape) == (result.dtype, &result.shape) {
            true => Ok(()),
            false => Err(status!(
                INVALID_ARGUMENT,
                "{}{:?} does not fit the given tensor of {}{:?}",
                result.dtype,
                result.shape,
                self.dtype,
                self.shape
            )),
        }
    }

    pub fn overwrite(&self, result: &Self) -> Result<()> {
        self.check_room_for(result)?;
        if self.dtype == DType::String {
            *self.strings()? = std::mem::take(&mut *result.strings()?);
        }
        // SAFETY: both have `len` bytes, and C gave this tensor to be written to.
        unsafe { self.start.copy_from(result.start, self.len) };
        Ok(())
    }

    #[inline]
    fn data(&self) -> Result<*mut c_void> {
        match self.dtype {
            DType::String => {
                Err(status!(INVALID_ARGUMENT, "strings have no raw data; use GetStringTensorContent"))
            }
            _ => Ok(self.start.as_ptr().cast()),
        }
    }

    fn memory_info(&self) -> &MemoryInfo {
        match &self.owner {
            Owner::Caller(info) => info,
            Owner::Allocator(allocator) => allocator.info(),
            _ => &memory_info::CPU,
        }
    }
}

fn allocate(
    allocator: Allocator,
    sizes: Array<i64>,
    rank: usize,
    dtype: DType,
    out: New<Value>,
) -> Result<()> {
    let shape = shape_of(sizes.get(rank)?)?;
    let len = byte_count(dtype, &shape)?;
    allocator.info().check_usable()?;
    out.share(Value::Tensor(match allocator.is_ours() || len == 0 {
        true => Tensor::zeros(dtype, &shape)?,
        false => {
            Tensor::over(dtype, shape, allocator.allocate(len)?.cast(), len, Owner::Allocator(allocator))
        }
    }));
    Ok(())
}

#[inline(always)]
fn wrap(data: *mut c_void, room: usize, sizes: &[i64], dtype: DType, owner: Owner) -> Result<Value> {
    let shape = shape_of(sizes)?;
    let len = byte_count(dtype, &shape)?;
    if dtype == DType::String {
        return Err(status!(
            INVALID_ARGUMENT,
            "strings cannot lie in the caller's memory; use CreateTensorAsOrtValue"
        ));
    } else if room < len {
        return Err(status!(
            INVALID_ARGUMENT,
            "{dtype}{shape:?} takes {len} bytes, but its buffer has {room}"
        ));
    }
    match (NonNull::new(data.cast()), len) {
        (Some(start), _) => Ok(Value::Tensor(Tensor::over(dtype, shape, start, len, owner))),
        (None, 0) => Tensor::zeros(dtype, &shape).map(Value::Tensor),
        (None, _) => Err(status!(INVALID_ARGUMENT, "the buffer of {dtype}{shape:?} is null")),
    }
}

fn borrow(
    info: &MemoryInfo,
    Raw(data): Raw<*mut c_void>,
    room: usize,
    sizes: Array<i64>,
    rank: usize,
    dtype: DType,
    out: New<Value>,
) -> Result<()> {
    info.check_usable()?;
    wrap(data, room, sizes.get(rank)?, dtype, Owner::Caller(info.clone())).map(|value| out.share(value))
}

fn take_over(
    deleter: Allocator,
    Raw(data): Raw<*mut c_void>,
    room: usize,
    sizes: Array<i64>,
    rank: usize,
    dtype: DType,
    out: New<Value>,
) -> Result<()> {
    deleter.info().check_usable()?;
    wrap(data, room, sizes.get(rank)?, dtype, Owner::Allocator(deleter)).map(|value| out.share(value))
}

fn element_at(value: &Value, place: Array<i64>, rank: usize, out: Out<*mut c_void>) -> Result<()> {
    let (tensor, place) = (value.tensor()?, place.get(rank)?);
    let axes = || place.iter().zip(tensor.sizes());
    if rank != tensor.shape.len() || axes().any(|(at, size)| !(0..*size).contains(at)) {
        return Err(status!(
            INVALID_ARGUMENT,
            "{place:?} is no place in a tensor of shape {:?}",
            tensor.shape
        ));
    } else if tensor.dtype.bits() < 8 {
        return Err(status!(INVALID_ARGUMENT, "an element of {} has no address", tensor.dtype));
    }
    let offset = axes().fold(0, |offset, (at, size)| offset * size + at) as usize;
    tensor.data().map(|data| out.set(data.wrapping_byte_add(offset * tensor.dtype.size())))
}

fn lend_shape(value: &Value, dtype: OutCode, sizes: Out<*const i64>, rank: Out<usize>) -> Result<()> {
    let tensor = value.tensor()?;
    dtype.set(tensor.dtype.code());
    sizes.set(if tensor.shape.is_empty() { std::ptr::null() } else { tensor.sizes().as_ptr() });
    rank.set(tensor.shape.len());
    Ok(())
}

fn size_in_bytes(value: &Value, out: Out<usize>) -> Result<()> {
    let tensor = value.tensor()?;
    tensor.data().map(|_| out.set(tensor.len))
}

exports![
    CreateTensorAsOrtValue = allocate,
    CreateTensorWithDataAsOrtValue = borrow,
    CreateTensorWithDataAndDeleterAsOrtValue = take_over,
    GetTensorMutableData =
        |value: &Value, out: Out<*mut c_void>| value.tensor()?.data().map(|data| out.set(data)),
    GetTensorData = |value: &Value, out: Out<*const c_void>| value.tensor()?.data().map(|data| out.set(data)),
    TensorAt = element_at,
    GetTensorSizeInBytes = size_in_bytes,
    GetTensorTypeAndShape =
        |value: &Value, out: New<TensorInfo>| value.tensor().map(|tensor| out.give(tensor.info())),
    GetTensorElementTypeAndShapeDataReference = lend_shape,
    GetTensorMemoryInfo =
        |value: &Value, out: Lent<MemoryInfo>| value.tensor().map(|tensor| out.set(tensor.memory_info())),
];
