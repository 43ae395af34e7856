//! Fork-join parallel loops on the process-wide thread pool.

mod cancellation;
mod crew;
// Loom unwinds on stacks of its own, which MinGW cannot. What it proves holds on every system.
#[cfg(all(test, not(all(windows, target_env = "gnu"))))]
mod loom_tests;
mod mailbox;
mod pool;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Mutex, PoisonError, atomic as atomics};

use bytemuck::Pod;
pub use cancellation::{Cancellation, StopCallback, check_cancelled};
pub use crew::Crew;
use sardonyx_tensor::Result;

/// The grain size: the least work worth handing to another thread, in element-wise steps such as copies.
const GRAIN_SIZE: usize = 8 << 10;

/// The most work in one task of a loop over rows. Cancellation is checked between tasks.
const MAX_WORK: usize = 8 << 20;

/// Several tasks for each thread let the other threads steal work from one that is delayed.
const TASKS_PER_THREAD: usize = 4;

/// How many threads a loop may use, the caller's included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    pub const ONE: Threads = Threads(1);

    /// Caps `count` at what CPU affinity and the CPU quota allow. Zero means that maximum.
    pub fn up_to(count: usize) -> Self {
        Self(if count == 0 { pool::capacity() } else { count.min(pool::capacity()) })
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// Limits the threads to as many as `steps` of element-wise work can keep busy.
    #[must_use]
    #[inline]
    pub fn for_work(self, steps: usize) -> Self {
        Self((steps / GRAIN_SIZE).clamp(1, self.0))
    }

    /// The number of tasks to split a loop into.
    #[inline]
    pub fn task_count(self) -> usize {
        if self.0 == 1 { 1 } else { self.0 * TASKS_PER_THREAD }
    }

    /// Calls `task` once with each index under `count`. Each thread starts on the same contiguous range every time, so
    /// that the data it wrote in the previous loop is still in its own cache.
    #[inline]
    pub fn for_each(self, count: usize, task: impl Fn(usize) + Sync) {
        let threads = if self.0.min(count) > 1 { Crew::share_of(self.0) } else { 1 };
        match threads.min(count) {
            0 | 1 => (0..count).for_each(task),
            threads => pool::run(threads, count, &task),
        }
    }

    /// Like [`for_each`](Self::for_each). Of several errors, it returns that of the lowest index.
    pub fn try_for_each(self, count: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        if self.0.min(count) <= 1 {
            return (0..count).try_for_each(task);
        }
        let failure = Mutex::new(None);
        self.for_each(count, |index| {
            if let Err(error) = task(index) {
                let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
                if failure.as_ref().is_none_or(|(first, _)| index < *first) {
                    *failure = Some((index, error));
                }
            }
        });
        failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Splits `output` into chunks of whole rows of `row_len`, and calls `task` with each chunk's rows and elements.
    /// `work_per_row` is in element-wise steps. Small loops stay on the calling thread.
    pub fn for_rows<T: Send>(
        self,
        output: &mut [T],
        row_len: usize,
        work_per_row: usize,
        task: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(rows @ 1..) = output.len().checked_div(row_len) else { return Ok(()) };
        let work = rows.saturating_mul(work_per_row);
        let threads = self.for_work(work);
        let parts = threads.task_count().max(work / MAX_WORK).min(rows);
        let output = Disjoint::new(output);
        threads.try_for_each(parts, |part| {
            let rows = share(rows, parts, part);
            check_cancelled(rows.len().saturating_mul(work_per_row))?;
            // SAFETY: the shares do not overlap, and each is handed out once.
            task(rows.clone(), unsafe { output.slice(rows.start * row_len..rows.end * row_len) })
        })
    }
}

/// The `index`th of `parts` nearly equal ranges that make up `0..total`.
#[inline]
pub(crate) fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    // The longer ranges are spread evenly, so that each thread's run of them is as long as another's.
    let start = |index: usize| index * (total / parts) + index * (total % parts) / parts;
    start(index)..start(index + 1)
}

/// A mutable slice shared by threads that write disjoint elements.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the users of a `Disjoint` promise that no element is accessed from two threads.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The elements from `start` on.
    pub fn from(&self, start: usize) -> Self {
        assert!(start <= self.len);
        Self { start: self.start.wrapping_add(start), len: self.len - start, borrow: PhantomData }
    }

    /// The same memory as elements of another type, whose alignment it must have.
    pub fn cast<U: Pod>(&self) -> Disjoint<'a, U>
    where
        T: Pod,
    {
        assert!(self.start.cast::<U>().is_aligned());
        Disjoint {
            start: self.start.cast(),
            len: self.len * size_of::<T>() / size_of::<U>(),
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// # Safety
    /// Nothing else may access these elements while the returned slice lives.
    #[inline(always)]
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller promises that it is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use sardonyx_tensor::err;

    use super::*;

    #[test]
    fn every_task_runs_once_with_callers_competing_and_nesting() {
        let threads = Threads::up_to(0);
        let caller = || {
            for count in (0..40).cycle().take(2000) {
                let calls: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                threads
                    .for_each(count, |index| threads.for_each(3, |_| _ = calls[index].fetch_add(1, Relaxed)));
                assert!(calls.iter().all(|calls| calls.load(Relaxed) == 3));
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(caller)));
    }

    #[test]
    fn the_first_error_wins() {
        let failure =
            Threads::up_to(0).try_for_each(100, |i| if i < 7 { Ok(()) } else { Err(err!(Input, "{i}")) });
        assert_eq!(failure.unwrap_err().message(), "7");
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let threads = Threads::up_to(0);
        assert!(std::panic::catch_unwind(|| threads.for_each(64, |index| assert_ne!(index, 63))).is_err());
        let mut rows = vec![0; 1 << 16];
        let number = |rows: Range<usize>, part: &mut [usize]| {
            part.iter_mut().zip(rows).for_each(|(element, row)| *element = row);
            Ok(())
        };
        threads.for_rows(&mut rows, 1, 1, number).unwrap();
        assert!(rows.into_iter().eq(0..1 << 16));
    }
}
