//! The pool of buffers that a run allocates its values from.
//!
//! The memory plan fixes when each value is released, and the pool gives each new value the best-fitting free buffer.
//! A new or data-dependent shape therefore needs no new plan, and a repeated shape allocates nothing.

use std::sync::{Arc, Weak};

use sardonyx_tensor::{Buffer, BufferCache, Value};

use crate::prelude::*;

const SMALLEST: usize = 256;

/// A value takes no buffer more than this many times its size, which a larger value may soon need.
const MAX_SLACK: usize = 4;

/// A buffer that is unused for this many runs is freed.
const MAX_IDLE_RUNS: u64 = 4;

/// Below this, the system's allocator reuses an output's memory as well as a `BufferCache` does.
const SMALLEST_CACHED: usize = 16 << 10;

#[derive(Default)]
pub struct Pool {
    /// Each free buffer with the run that last used it, from the oldest.
    free: Vec<(Buffer, u64)>,
    run: u64,
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Result<Buffer> {
        let bytes = bytes.max(SMALLEST);
        let lens = || self.free.iter().map(|(buffer, _)| buffer.len()).enumerate().rev();
        let fitting = lens().filter(|(_, len)| (bytes..=bytes.saturating_mul(MAX_SLACK)).contains(len));
        // Of equal ones, the latest is the likeliest to be in a cache.
        if let Some((index, _)) = fitting.min_by_key(|(_, len)| *len) {
            return Ok(self.free.remove(index).0);
        }
        // The new buffer makes a smaller free one redundant.
        let replaced =
            lens().filter(|(_, len)| (bytes / MAX_SLACK..bytes).contains(len)).max_by_key(|(_, len)| *len);
        if let Some((index, _)) = replaced {
            self.free.remove(index);
        }
        self.grow(bytes)
    }

    /// Allocates a buffer. If memory is short, it frees the pool and asks for the exact size.
    fn grow(&mut self, bytes: usize) -> Result<Buffer> {
        fresh(bytes).or_else(|_| {
            self.free.clear();
            Buffer::zeroed(bytes)
        })
    }

    /// A buffer that goes to the caller, and comes back to `cache` when the caller drops it.
    pub fn for_caller(
        &mut self,
        cache: &Arc<BufferCache>,
        bytes: usize,
    ) -> Result<(Buffer, Weak<BufferCache>)> {
        match cache.take() {
            Some(returned) if (bytes..=bytes.saturating_mul(2)).contains(&returned.len()) => {
                return Ok((returned, Arc::downgrade(cache)));
            }
            Some(larger) if larger.len() > bytes => larger.discard(),
            _ => {}
        }
        if bytes < SMALLEST_CACHED {
            Ok((Buffer::zeroed(bytes)?, Weak::new()))
        } else {
            Ok((self.grow(bytes)?, Arc::downgrade(cache)))
        }
    }

    /// Returns a value's buffer to the pool, unless another value shares it.
    #[inline]
    pub fn release(&mut self, value: Option<Value>) {
        if let Some(Value::Tensor(tensor)) = value {
            self.free.extend(tensor.into_buffer().map(|buffer| (buffer, self.run)));
        }
    }

    /// Copies an output that is a small view of a buffer, so that the caller does not keep the whole buffer alive.
    #[inline]
    pub fn compact(&mut self, output: &mut Value) -> Result<()> {
        if let Value::Tensor(tensor) = output
            && !tensor.is_shared()
            && tensor.is_small_view()
        {
            let copy = tensor.copied()?;
            self.release(Some(std::mem::replace(tensor, copy).into()));
        }
        Ok(())
    }

    pub fn end_run(&mut self) {
        self.run += 1;
        let idle = self.free.extract_if(.., |(_, used)| self.run - *used > MAX_IDLE_RUNS);
        idle.for_each(|(buffer, _)| buffer.discard());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.free.drain(..).for_each(|(buffer, _)| buffer.discard());
    }
}

/// Allocates up to an eighth more, since a decoder's values grow at every step. Untouched pages cost nothing.
fn fresh(bytes: usize) -> Result<Buffer> {
    Buffer::zeroed(bytes.checked_next_multiple_of(1 << (bytes / 8).max(1).ilog2()).unwrap_or(bytes))
}

/// Where one step's outputs get their memory.
pub struct StepMemory<'a> {
    pub pool: &'a mut Pool,
    pub output_caches: &'a [Option<Arc<BufferCache>>],
}

impl Allocator for StepMemory<'_> {
    fn allocate(&mut self, output: usize, bytes: usize) -> Result<(Buffer, Weak<BufferCache>)> {
        match &self.output_caches[output] {
            None => Ok((self.pool.take(bytes)?, Weak::new())),
            Some(cache) => self.pool.for_caller(cache, bytes),
        }
    }
}
