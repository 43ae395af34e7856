//! Thread-local scratch buffers for kernels.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sardonyx_tensor::{Buffer, Result};

/// Larger buffers are freed, so that one huge run does not pin memory in a thread for good.
const MAX_KEPT: usize = 64 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// Scratch memory with arbitrary contents. When it is dropped, its thread keeps it for the next kernel.
pub struct Scratch<T> {
    buffer: Option<Buffer>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Self> {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let buffer = match spare.filter(|buffer| buffer.as_slice::<T>().len() >= len) {
            Some(buffer) => buffer,
            None => Buffer::zeroed_for::<T>(len)?,
        };
        Ok(Self { buffer: Some(buffer), len, element: PhantomData })
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer.as_slice()[..self.len])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer.as_mut_slice()[..self.len])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take().filter(|buffer| buffer.len() <= MAX_KEPT) {
            // This fails only while the thread is ending, and then the buffer is simply freed.
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(buffer));
        }
    }
}
