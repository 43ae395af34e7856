//! Cooperative cancellation and timeouts, which can stop a run in the middle of a kernel.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use sardonyx_tensor::{Result, bail};

/// The work between two cancellation checks, in element-wise steps: about a millisecond.
const STEPS_BETWEEN_CHECKS: usize = 1 << 20;

/// A callback that returns true to stop the run.
pub type StopCallback = Arc<dyn Fn() -> bool + Send + Sync>;

/// The conditions that stop a run. They are polled between steps, in each loop iteration, and by [`check_cancelled`].
#[derive(Default)]
pub struct Cancellation {
    deadline: Option<Instant>,
    cancelled: Option<Arc<AtomicBool>>,
    /// This callback is called only on the thread that started the run.
    watch: Option<StopCallback>,
    watch_fired: AtomicBool,
}

/// The run that a thread works for.
#[derive(Clone, Copy)]
pub(super) struct ActiveRun {
    control: *const Cancellation,
    is_helper: bool,
}

thread_local! {
    static ACTIVE_RUN: Cell<ActiveRun> = const { Cell::new(ActiveRun { control: ptr::null(), is_helper: false }) };
    static STEPS_UNCHECKED: Cell<usize> = const { Cell::new(0) };
}

impl Cancellation {
    pub fn new(
        deadline: Option<Instant>,
        cancelled: Option<Arc<AtomicBool>>,
        watch: Option<StopCallback>,
    ) -> Self {
        Self { deadline, cancelled, watch, watch_fired: false.into() }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.watch.as_ref().is_some_and(|stops| !ACTIVE_RUN.get().is_helper && stops()) {
            self.watch_fired.store(true, Ordering::Relaxed);
        }
        let is_set = |flag: &AtomicBool| flag.load(Ordering::Relaxed);
        if is_set(&self.watch_fired) || self.cancelled.as_deref().is_some_and(is_set) {
            bail!(Interrupted, "the run was cancelled");
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            bail!(Interrupted, "the run reached its time limit");
        }
        Ok(())
    }

    /// Calls `run` with this cancellation applied to every kernel that it starts, on any thread.
    #[inline]
    pub fn over<R>(&self, run: impl FnOnce() -> R) -> R {
        // SAFETY: `self` outlives the call.
        unsafe { ActiveRun { control: self, is_helper: false }.during(run) }
    }
}

impl ActiveRun {
    /// The active run to install on a worker thread that helps the current thread.
    pub fn of_helper() -> Self {
        Self { is_helper: true, ..ACTIVE_RUN.get() }
    }

    /// # Safety
    /// The [`Cancellation`] must live until this call returns.
    #[inline]
    pub unsafe fn during<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(ActiveRun);
        impl Drop for Restore {
            fn drop(&mut self) {
                ACTIVE_RUN.set(self.0);
            }
        }
        let _restore = Restore(ACTIVE_RUN.replace(self));
        work()
    }
}

/// Counts `steps` of element-wise work, and fails if the run was stopped. It is cheap enough to call for each row.
#[inline]
pub fn check_cancelled(steps: usize) -> Result<()> {
    STEPS_UNCHECKED.set(STEPS_UNCHECKED.get().saturating_add(steps));
    if STEPS_UNCHECKED.get() >= STEPS_BETWEEN_CHECKS {
        // SAFETY: a run is active on a thread only while its `Cancellation` lives.
        unsafe { ACTIVE_RUN.get().control.as_ref() }.map_or(Ok(()), Cancellation::check)?;
        // A failed check skips this reset, so that the remaining tasks fail at once too.
        STEPS_UNCHECKED.set(0);
    }
    Ok(())
}
