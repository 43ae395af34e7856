//! Aligned buffers with fallible allocation: running out of memory is an error, where `Vec` would abort.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, slice};

use bytemuck::Pod;

use crate::Result;
use crate::memory::{Reservation, refused};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;

/// Initialised bytes that start on a cache line.
pub struct Buffer {
    allocation: NonNull<u8>,
    /// The offset of the first aligned byte in the allocation.
    offset: usize,
    len: usize,
    _claim: Reservation,
}

// SAFETY: a buffer owns its bytes, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives only read access to its bytes, as a `Vec<u8>` does.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self> {
        let (_claim, refused) = (Reservation::new(len)?, || refused(len));
        let layout = Self::layout(len).ok_or_else(refused)?;
        // SAFETY: the layout's size is never zero.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(refused)?;
        let offset = allocation.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let mut buffer = Self { allocation, offset, len, _claim };
        // Transparent huge pages mean fewer page faults and fewer TLB misses.
        advise(buffer.bytes_mut(), Advice::HugePages);
        Ok(buffer)
    }

    /// Allocates `count` zeroed elements of type `T`.
    pub fn zeroed_for<T: Pod>(count: usize) -> Result<Self> {
        Self::zeroed(count.saturating_mul(size_of::<T>()))
    }

    /// Frees the buffer, and returns its pages to the system, which the allocator alone may never do.
    pub fn discard(mut self) {
        advise(self.bytes_mut(), Advice::Unneeded);
    }

    /// Over-allocates, so that the buffer can be aligned by hand. Given this alignment, the system allocator would
    /// `memset` the memory instead of mapping fresh zero pages.
    fn layout(len: usize) -> Option<Layout> {
        Layout::from_size_align(len.checked_add(ALIGNMENT)?, 1).ok()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation has `len` initialised bytes after any offset under `ALIGNMENT`.
        unsafe { slice::from_raw_parts(self.allocation.as_ptr().add(self.offset), self.len) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.allocation.as_ptr().add(self.offset), self.len) }
    }

    /// Views the bytes as whole elements, ignoring any remainder.
    #[inline]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes()[..self.len - self.len % size_of::<T>()])
    }

    /// Views the bytes as whole elements, ignoring any remainder.
    #[inline]
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        let whole = self.len - self.len % size_of::<T>();
        bytemuck::cast_slice_mut(&mut self.bytes_mut()[..whole])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.len) {
            // SAFETY: `zeroed` allocated this pointer with this layout.
            unsafe { dealloc(self.allocation.as_ptr(), layout) }
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

enum Advice {
    HugePages,
    /// The bytes may become zeros.
    Unneeded,
}

#[cfg(target_os = "linux")]
fn advise(bytes: &mut [u8], advice: Advice) {
    let (unit, advice) = match advice {
        Advice::HugePages => (2 << 20, libc::MADV_HUGEPAGE),
        Advice::Unneeded => (64 << 10, libc::MADV_DONTNEED),
    };
    let skipped = bytes.as_ptr().addr().wrapping_neg() % unit;
    let whole = bytes.len().saturating_sub(skipped) / unit * unit;
    if whole > 0 {
        // SAFETY: the range lies within `bytes`, which stay initialised.
        unsafe { libc::madvise(bytes.as_mut_ptr().add(skipped).cast(), whole, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &mut [u8], _: Advice) {}

/// The storage of a KV cache: one writer can append while others read, because written bytes never change.
pub(crate) struct AppendOnlyBuffer {
    buffer: Buffer,
    written: AtomicUsize,
    /// The end of the reserved bytes, which is ahead of `written` during an append.
    claimed: AtomicUsize,
}

impl AppendOnlyBuffer {
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        Ok(Self { buffer: Buffer::zeroed(capacity)?, written: 0.into(), claimed: 0.into() })
    }

    fn start(&self) -> *mut u8 {
        self.buffer.allocation.as_ptr().wrapping_add(self.buffer.offset)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these bytes are in the buffer, and are never written again.
        unsafe { slice::from_raw_parts(self.start(), self.written.load(Ordering::Acquire)) }
    }

    /// Appends `more` at `end`. Returns false if the buffer is full, or if another writer has appended there first.
    pub fn append(&self, end: usize, more: &[u8]) -> bool {
        let new_end = end + more.len();
        let is_ours = new_end <= self.buffer.len
            && end == self.bytes().len()
            && self.claimed.compare_exchange(end, new_end, Ordering::Relaxed, Ordering::Relaxed).is_ok();
        if is_ours && !more.is_empty() {
            // SAFETY: the range is in the buffer, no reader sees it yet, and no other writer has claimed it.
            unsafe { self.start().add(end).copy_from_nonoverlapping(more.as_ptr(), more.len()) };
            self.written.store(new_end, Ordering::Release);
        }
        is_ours
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn is_aligned_and_zero() {
        for len in [0, 1, 63, 5 << 20] {
            let buffer = Buffer::zeroed(len).unwrap();
            assert_eq!(buffer.bytes().as_ptr().addr() % ALIGNMENT, 0);
            assert_eq!(buffer.bytes(), vec![0; len]);
        }
    }

    #[test]
    fn refuses_what_cannot_fit() {
        for len in [usize::MAX, isize::MAX as usize / 2] {
            assert_eq!(Buffer::zeroed(len).unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
    }
}
