//! The memory that a run's values take turns in.
//!
//! The plan fixes when each value is released, and sizes are matched to buffers as they come. A new shape,
//! or one that depends on data, therefore needs no new plan, and a repeated one allocates nothing.

use std::sync::{Arc, Weak};

use sardonyx_tensor::{Buffer, BufferCache, Value};

use crate::prelude::*;

const SMALLEST: usize = 256;

/// A value takes no buffer more than this many times its size, which a larger value may soon need.
const MOST_SLACK: usize = 4;

/// A buffer that so many runs have had no use for goes back to the system.
const PATIENCE: u64 = 4;

/// Below this, the system's allocator reuses an output's memory as well as a shelf does.
const SMALLEST_SHELVED: usize = 16 << 10;

#[derive(Default)]
pub struct Pool {
    /// With the run that last used each. The latest come last.
    free: Vec<(Buffer, u64)>,
    run: u64,
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Result<Buffer> {
        let bytes = bytes.max(SMALLEST);
        let lens = || self.free.iter().map(|(buffer, _)| buffer.len()).enumerate().rev();
        let fitting = lens().filter(|(_, len)| (bytes..=bytes.saturating_mul(MOST_SLACK)).contains(len));
        // Of equal ones, the latest is the likeliest to be in a cache.
        if let Some((index, _)) = fitting.min_by_key(|(_, len)| *len) {
            return Ok(self.free.remove(index).0);
        }
        // The new buffer can do the work of a smaller one.
        let replaced =
            lens().filter(|(_, len)| (bytes / MOST_SLACK..bytes).contains(len)).max_by_key(|(_, len)| *len);
        if let Some((index, _)) = replaced {
            self.free.remove(index);
        }
        self.grow(bytes)
    }

    /// Where memory is short, it does without spare room and gives up the free buffers.
    fn grow(&mut self, bytes: usize) -> Result<Buffer> {
        fresh(bytes).or_else(|_| {
            self.free.clear();
            Buffer::zeroed(bytes)
        })
    }

    /// Keeps a value's memory, unless something else still has it.
    #[inline]
    pub fn release(&mut self, value: Option<Value>) {
        if let Some(Value::Tensor(tensor)) = value {
            self.free.extend(tensor.into_buffer().map(|buffer| (buffer, self.run)));
        }
    }

    /// Copies an output that is a small part of its buffer, which whoever keeps it would otherwise keep alive.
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
        self.free.retain(|(_, used)| self.run - used <= PATIENCE);
    }
}

/// With room to grow by up to an eighth, as a decoder's values do at every step. Pages count once touched.
fn fresh(bytes: usize) -> Result<Buffer> {
    Buffer::zeroed(bytes.checked_next_multiple_of(1 << (bytes / 8).max(1).ilog2()).unwrap_or(bytes))
}

/// Where one step's outputs get their memory.
pub struct StepMemory<'a> {
    pub pool: &'a mut Pool,
    pub shelves: &'a [Option<Arc<BufferCache>>],
}

impl Allocator for StepMemory<'_> {
    fn allocate(&mut self, output: usize, bytes: usize) -> Result<(Buffer, Weak<BufferCache>)> {
        match &self.shelves[output] {
            None => Ok((self.pool.take(bytes)?, Weak::new())),
            Some(_) if bytes < SMALLEST_SHELVED => Ok((Buffer::zeroed(bytes)?, Weak::new())),
            Some(shelf) => {
                let returned =
                    shelf.take().filter(|buffer| (bytes..=bytes.saturating_mul(2)).contains(&buffer.len()));
                Ok((returned.map_or_else(|| self.pool.grow(bytes), Ok)?, Arc::downgrade(shelf)))
            }
        }
    }
}
