//! The fork-join thread pool. Workers spin-wait briefly after each job, and then park.
//!
//! A caller offers its job to idle workers through their mailboxes, works on it too, and withdraws
//! the offers that were not taken up. So it never waits for a worker to wake, and concurrent callers
//! share the workers without a lock.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::cancellation::ActiveRun;
use super::mailbox::Mailbox;
use super::share;

/// How long a worker spin-waits: longer than the serial parts of a run, and too short to matter between runs.
const SPIN: Duration = Duration::from_micros(600);

static WORKERS: AtomicPtr<Vec<Worker>> = AtomicPtr::new(null_mut());

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    mailbox: Mailbox,
    parked: AtomicBool,
    /// The thread is spawned by the first job that needs it. `None` if spawning failed.
    thread: OnceLock<Option<Thread>>,
}

#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    active_run: ActiveRun,
    shares: &'a [Share],
    joined: AtomicUsize,
    workers_done: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

pub fn capacity() -> usize {
    static CAPACITY: OnceLock<usize> = OnceLock::new();
    *CAPACITY.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

pub fn run(threads: usize, count: usize, task: &(dyn Fn(usize) + Sync)) {
    let ranges = (0..threads).map(|index| share(count, threads, index));
    let shares: SmallVec<[Share; 4]> = ranges.map(|r| Share { next: r.start.into(), end: r.end }).collect();
    let job = Job {
        task,
        active_run: ActiveRun::of_helper(),
        shares: &shares,
        joined: 0.into(),
        workers_done: 0.into(),
        panic: Mutex::new(None),
    };
    let offer = ptr::from_ref(&job).cast_mut().cast::<()>();
    let offered: SmallVec<[&Worker; 16]> =
        workers().iter().filter(|w| w.offer(offer)).take(threads - 1).collect();

    job.work(0);

    // From here on, the job must outlive every worker that took it.

    let taken = offered.into_iter().filter(|worker| !worker.mailbox.withdraw(offer)).count();
    let mut spins = 0u32;
    while job.workers_done.load(Acquire) < taken {
        spins = spins.saturating_add(1);
        if spins < 1 << 12 { std::hint::spin_loop() } else { thread::yield_now() }
    }
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

impl Job<'_> {
    /// Runs the tasks of share `own`, and then steals the remaining tasks of the other shares.
    fn work(&self, own: usize) {
        let (before, after) = self.shares.split_at(own);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for share in after.iter().chain(before) {
                let claims = std::iter::repeat_with(|| share.next.fetch_add(1, Relaxed));
                claims.take_while(|&index| index < share.end).for_each(self.task);
            }
        }));
        if let Err(panic) = outcome {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

impl Worker {
    fn offer(&'static self, job: *mut ()) -> bool {
        let Some(thread) = self.thread.get_or_init(|| {
            let started = thread::Builder::new().name("sardonyx".into()).spawn(|| self.serve());
            started.ok().map(|handle| handle.thread().clone())
        }) else {
            return false;
        };
        let idle = self.mailbox.offer(job);
        if idle && self.parked.load(SeqCst) {
            thread.unpark();
        }
        idle
    }

    fn serve(&self) {
        loop {
            let offer = self.wait();
            // SAFETY: the offer can no longer be withdrawn, so its caller waits for `workers_done`.
            let job = unsafe { &*offer.cast::<Job>() };
            // SAFETY: the caller's `Cancellation` outlives that wait.
            unsafe { job.active_run.during(|| job.work(job.joined.fetch_add(1, Relaxed) + 1)) };
            self.mailbox.finish(&job.workers_done);
        }
    }

    /// Takes the next job.
    fn wait(&self) -> *mut () {
        let mut since = None;
        loop {
            for _ in 0..256 {
                match self.mailbox.take() {
                    Some(offer) => return offer,
                    None => std::hint::spin_loop(),
                }
            }
            if since.get_or_insert_with(Instant::now).elapsed() > SPIN {
                self.parked.store(true, SeqCst);
                if self.mailbox.is_empty() {
                    thread::park();
                }
                self.parked.store(false, Relaxed);
                since = None;
            }
        }
    }
}

fn workers() -> &'static [Worker] {
    if WORKERS.load(Acquire).is_null() {
        forget_workers_on_fork();
        // Whoever loses this race leaks a few idle structs, once.
        let fresh = Box::into_raw(Box::new((1..capacity()).map(|_| Worker::default()).collect()));
        let _ = WORKERS.compare_exchange(null_mut(), fresh, AcqRel, Acquire);
    }
    // SAFETY: the pointer is null or comes from a box that is never freed.
    unsafe { WORKERS.load(Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

/// A forked child inherits none of the threads, and must start its own.
fn forget_workers_on_fork() {
    #[cfg(unix)]
    {
        extern "C" fn forget() {
            WORKERS.store(null_mut(), SeqCst);
        }
        // SAFETY: the handler makes one atomic store, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
    }
}
