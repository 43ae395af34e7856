//! The lock-free protocol by which a caller lends a job on its stack to a worker thread.
//!
//! `loom_tests` compiles this file again with loom's atomics, and checks its interleavings.

use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::atomics::{AtomicPtr, AtomicUsize};

/// Stands in the mailbox while the worker has a job.
const BUSY: *mut () = ptr::dangling_mut::<u64>().cast();

/// Holds null, [`BUSY`], or a job on offer.
#[derive(Default)]
pub struct Mailbox(AtomicPtr<()>);

impl Mailbox {
    /// Returns whether the worker was idle. If so, the job must live until it is withdrawn or finished.
    pub fn offer(&self, job: *mut ()) -> bool {
        self.0.compare_exchange(null_mut(), job, SeqCst, Relaxed).is_ok()
    }

    /// Returns false if the worker has taken the job, and so will [finish](Self::finish) it.
    pub fn withdraw(&self, job: *mut ()) -> bool {
        self.0.compare_exchange(job, null_mut(), AcqRel, Relaxed).is_ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(SeqCst).is_null()
    }

    /// Takes the job on offer. Only the worker may call this, and only between jobs.
    pub fn take(&self) -> Option<*mut ()> {
        let seen = Some(self.0.load(Relaxed)).filter(|job| !job.is_null())?;
        // `seen` may point to a withdrawn job at the same address, so only the exchanged pointer is valid.
        self.0.compare_exchange(seen, BUSY, Acquire, Relaxed).ok()
    }

    /// Frees the worker, and counts it among those that have left the job. The job may be dropped from then on.
    pub fn finish(&self, workers_done: &AtomicUsize) {
        self.0.store(null_mut(), Release);
        workers_done.fetch_add(1, Release);
    }
}
