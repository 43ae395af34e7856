//! Threads that each make runs of their own, and divide the cores between them.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

thread_local! {
    static CREW: RefCell<Option<Crew>> = const { RefCell::new(None) };
}

/// Counts the busy threads of a batch job or a server. A loop that one of them starts gets its share of the threads that
/// it asks for: all of them while the others are idle, and only its own when all are busy.
#[derive(Clone, Debug, Default)]
pub struct Crew(Arc<AtomicUsize>);

/// Marks the calling thread as busy until it is dropped.
struct Shift(Option<Crew>);

impl Crew {
    /// Counts the calling thread as busy during `work`.
    pub fn work<R>(&self, work: impl FnOnce() -> R) -> R {
        self.0.fetch_add(1, Relaxed);
        let _shift = Shift(CREW.replace(Some(self.clone())));
        work()
    }

    /// The calling thread's share of so many threads.
    pub(super) fn share_of(threads: usize) -> usize {
        CREW.with_borrow(|crew| crew.as_ref().map_or(threads, |crew| threads / crew.0.load(Relaxed).max(1)))
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        CREW.replace(self.0.take()).inspect(|crew| _ = crew.0.fetch_sub(1, Relaxed));
    }
}
