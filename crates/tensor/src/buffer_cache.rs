//! A non-blocking cache for reusing buffers and other objects between runs.

use std::sync::Mutex;

use crate::Buffer;

/// Holds up to `N` items. The default item is the buffer of an output that the caller has dropped, because the page
/// faults of a large fresh output can cost more than computing it.
///
/// A locked slot is skipped. A child process therefore only loses a slot that was locked during `fork`, and never
/// hangs.
#[derive(Debug)]
pub struct BufferCache<T = Buffer, const N: usize = 1>([Mutex<Option<T>>; N]);

impl<T, const N: usize> Default for BufferCache<T, N> {
    fn default() -> Self {
        Self([const { Mutex::new(None) }; N])
    }
}

impl<T, const N: usize> BufferCache<T, N> {
    pub fn take(&self) -> Option<T> {
        self.0.iter().find_map(|slot| slot.try_lock().ok()?.take())
    }

    /// Drops the items that fail a test.
    pub fn retain(&self, keeps: impl Fn(&T) -> bool) {
        for mut slot in self.0.iter().filter_map(|slot| slot.try_lock().ok()) {
            slot.take_if(|item| !keeps(item));
        }
    }

    /// Stores the item, or drops it if no slot is free.
    pub fn put(&self, item: T) {
        if let Some(mut slot) =
            self.0.iter().find_map(|slot| slot.try_lock().ok().filter(|slot| slot.is_none()))
        {
            *slot = Some(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_over_a_slot_that_stays_locked() {
        let cache = BufferCache::<i32, 2>::default();
        std::mem::forget(cache.0[0].lock());
        cache.put(1);
        cache.put(2);
        assert_eq!([cache.take(), cache.take()], [Some(1), None]);
    }
}
