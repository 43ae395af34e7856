//! Thread-local scratch buffers for kernels.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use sardonyx_tensor::{Buffer, Result};

/// Larger buffers are freed, so that one huge run does not pin memory in a thread for good.
const MAX_KEPT: usize = 64 << 20;

/// A buffer of this size is freed once it has been mostly unused for this long, so that memory goes back after a burst.
const LARGE: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static SPARE: RefCell<Vec<Kept>> = const { RefCell::new(Vec::new()) };
}

struct Kept {
    buffer: Buffer,
    /// Since when every use has needed only a small part of the buffer.
    underused_since: Option<Instant>,
}

impl Kept {
    fn serves(&mut self, bytes: usize) -> bool {
        if self.buffer.len() < LARGE || bytes >= self.buffer.len() / 4 {
            self.underused_since = None;
            return bytes <= self.buffer.len();
        }
        self.underused_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
    }
}

/// Scratch memory with arbitrary contents. When it is dropped, its thread keeps it for the next kernel.
pub struct Scratch<T> {
    buffer: Option<Kept>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Self> {
        let mut spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let buffer = match spare.take_if(|kept| kept.serves(len.saturating_mul(size_of::<T>()))) {
            Some(kept) => kept,
            None => {
                drop(spare);
                Kept { buffer: Buffer::zeroed_for::<T>(len)?, underused_since: None }
            }
        };
        Ok(Self { buffer: Some(buffer), len, element: PhantomData })
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.buffer.as_ref().map_or(&[], |kept| &kept.buffer.as_slice()[..self.len])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.buffer.as_mut().map_or(&mut [], |kept| &mut kept.buffer.as_mut_slice()[..self.len])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take().filter(|kept| kept.buffer.len() <= MAX_KEPT) {
            // This fails only while the thread is ending, and then the buffer is simply freed.
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(buffer));
        }
    }
}
