//! A place to leave something for reuse, at which no thread ever waits.

use std::sync::Mutex;

use crate::Buffer;

/// Holds up to `N` items. By default, the buffer of an output that its caller has dropped: faulting in a large
/// output's fresh pages can cost more than computing it.
///
/// A slot that another thread is using is passed over. So a slot that was locked during a fork is merely lost to
/// the child, where waiting for it would hang.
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

    /// Drops the item if no slot is free.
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
        let shelf = BufferCache::<i32, 2>::default();
        std::mem::forget(shelf.0[0].lock());
        shelf.put(1);
        shelf.put(2);
        assert_eq!([shelf.take(), shelf.take()], [Some(1), None]);
    }
}
