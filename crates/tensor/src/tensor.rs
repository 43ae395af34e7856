use std::fmt;
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::buffer::AppendOnlyBuffer;
use crate::memory::{ensure_memory, mean_size};
use crate::storage::{Owned, Storage};
use crate::{
    Buffer, BufferCache, DType, Element, Error, ForeignMemory, Number, Result, bail, check_rank, err,
};

/// The sizes of a tensor's axes.
pub type Shape = SmallVec<[usize; 6]>;

/// The number of elements in a tensor of this shape. The overflow check treats an axis of size zero as 1, so after it
/// succeeds, any product of the sizes and an element's width fits a `usize`.
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    const LIMIT: usize = isize::MAX as usize / 32;
    check_rank(shape.len())?;
    match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(count) if count <= LIMIT => Ok(if shape.contains(&0) { 0 } else { count }),
        _ => bail!(OutOfMemory, "a tensor of shape {shape:?} is too large to exist"),
    }
}

/// An array of any rank and element type, contiguous and in row-major order.
///
/// Cloning shares the elements; writing to a shared tensor copies them first.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    storage: Arc<Storage>,
    /// The offset into the storage. `start` and `len` count elements.
    start: usize,
    len: usize,
}

impl Tensor {
    /// Takes ownership of `values` without a copy.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        check_count(shape, values.len())?;
        Ok(Self::whole(T::DTYPE, shape, values.len(), Storage::Foreign(Box::new(values))))
    }

    /// A tensor of rank zero.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::whole(T::DTYPE, &[], 1, Storage::Foreign(Box::new(vec![value])))
    }

    /// A tensor of rank one.
    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        Self::whole(T::DTYPE, &[values.len()], values.len(), Storage::Foreign(Box::new(values)))
    }

    pub fn from_strings(shape: &[usize], values: Vec<String>) -> Result<Self> {
        check_count(shape, values.len())?;
        Ok(Self::whole(DType::String, shape, values.len(), Storage::Strings(values)))
    }

    /// A tensor whose bits are all zero, or whose strings are all empty.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape)?;
        if dtype != DType::String {
            return Self::from_buffer(dtype, shape, Buffer::zeroed(len * dtype.size())?, Weak::new());
        }
        ensure_memory(len, mean_size(&[]))?;
        Self::from_strings(shape, vec![String::new(); len])
    }

    /// Copies elements in the machine's byte order, [`DType::size`] bytes for each.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        check_bytes(dtype, shape, bytes.len())?;
        let mut tensor = Self::zeros(dtype, shape)?;
        let target = tensor.bytes_mut()?;
        match value_mask(dtype) {
            None => target.copy_from_slice(bytes),
            Some(_) if dtype == DType::Bool => {
                std::iter::zip(target, bytes).for_each(|(to, b)| *to = (*b).min(1))
            }
            Some(mask) => std::iter::zip(target, bytes).for_each(|(to, byte)| *to = byte & mask),
        }
        Ok(tensor)
    }

    /// Like [`from_bytes`](Self::from_bytes), but copies only memory that is misaligned or has stray bits.
    pub fn from_foreign(dtype: DType, shape: &[usize], memory: impl ForeignMemory) -> Result<Self> {
        let memory = Box::new(memory);
        let bytes = memory.bytes();
        let len = check_bytes(dtype, shape, bytes.len())?;
        let stray_bits = value_mask(dtype).is_some_and(|mask| bytes.iter().fold(0, |all, b| all | b) > mask);
        if stray_bits || !bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            return Self::from_bytes(dtype, shape, bytes);
        }
        Ok(Self::whole(dtype, shape, len, Storage::Foreign(memory)))
    }

    /// A tensor over the start of `buffer`, which goes back to `home` when the tensor is dropped.
    #[doc(hidden)]
    #[inline]
    pub fn from_buffer(
        dtype: DType,
        shape: &[usize],
        buffer: Buffer,
        home: Weak<BufferCache>,
    ) -> Result<Self> {
        let len = element_count(shape)?;
        if dtype == DType::String || len * dtype.size() > buffer.len() {
            bail!(Input, "a buffer of {} bytes cannot hold {dtype}{shape:?}", buffer.len());
        }
        Ok(Self::whole(dtype, shape, len, Storage::Owned(Owned { buffer: Some(buffer), home })))
    }

    /// Takes the buffer out for reuse, if no other tensor shares it.
    #[doc(hidden)]
    #[inline]
    pub fn into_buffer(self) -> Option<Buffer> {
        match &mut Arc::into_inner(self.storage)? {
            Storage::Owned(owned) => owned.buffer.take(),
            _ => None,
        }
    }

    #[inline]
    fn whole(dtype: DType, shape: &[usize], len: usize, storage: Storage) -> Self {
        Self { dtype, shape: Shape::from_slice(shape), storage: Arc::new(storage), start: 0, len }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The raw bytes of the elements. Empty for strings.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let size = self.dtype.size();
        &self.storage.bytes()[self.start * size..][..self.len * size]
    }

    /// The raw bytes of the elements, for writing. Shared storage is copied first (copy-on-write).
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        if !matches!(Arc::get_mut(&mut self.storage), Some(Storage::Owned(_))) {
            *self = self.copied()?;
        }
        let size = self.dtype.size();
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Owned(Owned { buffer: Some(buffer), .. })) => {
                Ok(&mut buffer.bytes_mut()[self.start * size..][..self.len * size])
            }
            _ => bail!(Input, "strings cannot be written as bytes"),
        }
    }

    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        if self.is_empty() {
            return Ok(&[]);
        }
        T::from_bytes(self.bytes())
            .ok_or_else(|| err!(Input, "the tensor holds bytes that are no {}", T::DTYPE))
    }

    /// The elements, which are first copied if they are shared.
    #[inline]
    pub fn as_mut_slice<T: Number>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        self.bits_mut()
    }

    /// The elements' bits as any plain type of the same width. Booleans are the bytes 0 and 1.
    #[doc(hidden)]
    #[inline]
    pub fn bits<T: Pod>(&self) -> Result<&[T]> {
        self.expect_width(size_of::<T>())?;
        if self.is_empty() {
            return Ok(&[]);
        }
        bytemuck::try_cast_slice(self.bytes()).map_err(misaligned)
    }

    #[doc(hidden)]
    #[inline]
    pub fn bits_mut<T: Pod>(&mut self) -> Result<&mut [T]> {
        self.expect_width(size_of::<T>())?;
        bytemuck::try_cast_slice_mut(self.bytes_mut()?).map_err(misaligned)
    }

    pub fn as_strings(&self) -> Result<&[String]> {
        match &*self.storage {
            Storage::Strings(strings) => Ok(&strings[self.start..][..self.len]),
            _ => Err(self.wrong_type(DType::String)),
        }
    }

    /// The strings, which are first copied if they are shared.
    pub fn as_mut_strings(&mut self) -> Result<&mut [String]> {
        self.expect(DType::String)?;
        if Arc::get_mut(&mut self.storage).is_none() {
            *self = self.copied()?;
        }
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Strings(strings)) => Ok(&mut strings[self.start..][..self.len]),
            _ => bail!(Input, "the tensor holds no strings"),
        }
    }

    /// The same elements under another shape, without a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_count(shape, self.len)?;
        self.window(0, shape)
    }

    /// A view of the contiguous elements that begin at `start` and fill `shape`.
    #[doc(hidden)]
    #[inline]
    pub fn window(&self, start: usize, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape)?;
        if start.checked_add(len).is_none_or(|end| end > self.len) {
            bail!(Input, "{len} elements from {start} on lie outside a tensor of {}", self.len);
        }
        let (dtype, storage) = (self.dtype, self.storage.clone());
        Ok(Self { dtype, shape: Shape::from_slice(shape), storage, start: self.start + start, len })
    }

    /// Whether the storage is shared with another tensor, or is foreign memory.
    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.storage) > 1 || matches!(*self.storage, Storage::Foreign(_))
    }

    /// Whether this view keeps alive a buffer more than about twice its own size.
    #[doc(hidden)]
    #[inline]
    pub fn is_small_view(&self) -> bool {
        const SLACK: usize = 256;
        match &*self.storage {
            Storage::Strings(strings) => strings.len() > self.len,
            Storage::AppendOnlyBuffer(_) => false,
            storage => storage.bytes().len() > 2 * self.len * self.dtype.size() + SLACK,
        }
    }

    /// Concatenates these elements and `more` under `shape`, in an append-only buffer, as a KV cache needs. Clones of
    /// the result share that buffer: the first to append writes in place, and the others copy.
    #[doc(hidden)]
    pub fn appended(&self, more: &[u8], shape: &[usize]) -> Result<Self> {
        let (own, dtype) = (self.bytes(), self.dtype);
        let len = check_bytes(dtype, shape, own.len() + more.len())?;
        if let Storage::AppendOnlyBuffer(growing) = &*self.storage
            && growing.append(self.start * dtype.size() + own.len(), more)
        {
            return Ok(Self { shape: Shape::from_slice(shape), len, ..self.clone() });
        }
        let growing = AppendOnlyBuffer::with_capacity(2 * (own.len() + more.len()))?;
        growing.append(0, own);
        growing.append(own.len(), more);
        Ok(Self::whole(dtype, shape, len, Storage::AppendOnlyBuffer(growing)))
    }

    /// Whether the storage is an append-only buffer from [`appended`](Self::appended).
    #[doc(hidden)]
    #[inline]
    pub fn is_append_only(&self) -> bool {
        matches!(*self.storage, Storage::AppendOnlyBuffer(_))
    }

    /// Makes a deep copy.
    pub fn copied(&self) -> Result<Self> {
        match self.dtype {
            DType::String => {
                ensure_memory(self.len, mean_size(self.as_strings()?))?;
                Self::from_strings(&self.shape, self.as_strings()?.to_vec())
            }
            dtype => Self::from_bytes(dtype, &self.shape, self.bytes()),
        }
    }

    #[inline]
    fn expect(&self, dtype: DType) -> Result<()> {
        if self.dtype == dtype { Ok(()) } else { Err(self.wrong_type(dtype)) }
    }

    #[inline]
    fn expect_width(&self, bytes: usize) -> Result<()> {
        if self.dtype.size() != bytes {
            bail!(Input, "elements of type {} are not {bytes} bytes wide", self.dtype);
        }
        Ok(())
    }

    fn wrong_type(&self, wanted: DType) -> Error {
        err!(Input, "the tensor holds {}, not {wanted}", self.dtype)
    }
}

/// Tensors are equal when their types, shapes and bits are: a NaN equals itself, and 0 is not -0.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && self.shape == other.shape
            && self.bytes() == other.bytes()
            && (self.dtype != DType::String || self.as_strings() == other.as_strings())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "{}{:?} ", self.dtype, self.shape())?;
        let head = self.window(0, &[self.len.min(SHOWN)]).map_err(|_| fmt::Error)?;
        crate::with_number!(self.dtype, T => head.as_slice::<T>().unwrap_or_default().fmt(f), _ => {
            match head.as_strings() {
                Ok(strings) => strings.fmt(f),
                Err(_) => head.bytes().fmt(f),
            }
        })?;
        f.write_str(if self.len > SHOWN { " ..." } else { "" })
    }
}

/// The bits of a byte that hold the value, for the types that do not use them all.
fn value_mask(dtype: DType) -> Option<u8> {
    match dtype.bits() {
        _ if dtype == DType::Bool => Some(1),
        bits @ 1..8 => Some((1 << bits) - 1),
        _ => None,
    }
}

fn check_count(shape: &[usize], count: usize) -> Result<()> {
    let needed = element_count(shape)?;
    if needed != count {
        bail!(Input, "shape {shape:?} has {needed} elements, but there are {count}");
    }
    Ok(())
}

fn check_bytes(dtype: DType, shape: &[usize], bytes: usize) -> Result<usize> {
    let len = element_count(shape)?;
    if dtype == DType::String {
        bail!(Input, "strings cannot be read from bytes");
    }
    if len * dtype.size() != bytes {
        bail!(Input, "{dtype}{shape:?} takes {} bytes, but there are {bytes}", len * dtype.size());
    }
    Ok(len)
}

fn misaligned(_: bytemuck::PodCastError) -> Error {
    err!(Input, "the tensor's memory is not aligned for its elements")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_leaves_clones_alone() {
        let mut first = Tensor::zeros(DType::I32, &[2]).unwrap();
        let second = first.clone();
        first.as_mut_slice::<i32>().unwrap()[1] = 7;
        assert_eq!(first.as_slice::<i32>().unwrap(), [0, 7]);
        assert_eq!(second.as_slice::<i32>().unwrap(), [0, 0]);
    }

    #[test]
    fn a_window_shares_a_run_of_elements() {
        let whole = Tensor::vector(vec![1i64, 2, 3, 4, 5]);
        assert_eq!(whole.window(1, &[2, 2]).unwrap(), Tensor::new(&[2, 2], vec![2i64, 3, 4, 5]).unwrap());
        assert!(whole.window(2, &[4]).is_err());
    }

    #[test]
    fn stray_bits_are_cleaned() {
        let flags = Tensor::from_foreign(DType::Bool, &[3], vec![0u8, 2, 255]).unwrap();
        assert_eq!(flags.as_slice::<bool>().unwrap(), [false, true, true]);
        assert_eq!(Tensor::from_bytes(DType::I4, &[1], &[0xff]).unwrap().bytes(), [0x0f]);
    }

    #[test]
    fn an_empty_axis_does_not_hide_overflow() {
        assert_eq!(element_count(&[3, 0, 5]).unwrap(), 0);
        assert!(element_count(&[usize::MAX / 2, 0, 4]).is_err());
    }

    #[test]
    fn a_dropped_tensor_returns_its_buffer_home() {
        let cache = Arc::new(BufferCache::default());
        let buffer = Buffer::zeroed(8).unwrap();
        let tensor = Tensor::from_buffer(DType::F32, &[2], buffer, Arc::downgrade(&cache)).unwrap();
        assert!(cache.take().is_none());
        drop(tensor);
        assert_eq!(cache.take().unwrap().len(), 8);
    }
}
