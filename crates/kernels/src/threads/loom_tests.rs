//! Model-checks the mailbox: no interleaving lets a worker touch a job that its caller has taken back.

#[path = "mailbox.rs"]
#[allow(clippy::duplicate_mod, reason = "the same code, on other atomics")]
mod mailbox;

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use loom::cell::UnsafeCell;
use loom::sync::{Arc, atomic as atomics};
use loom::thread;
use mailbox::Mailbox;

#[derive(Default)]
struct Job {
    /// loom fails on an access to this that is not ordered after the last.
    runs: UnsafeCell<usize>,
    workers_done: atomics::AtomicUsize,
}

/// Offers jobs one after another at one address, as a loop of parallel loops does.
fn call(mailbox: &Mailbox, rounds: usize) {
    let job = Job::default();
    let pointer = ptr::from_ref(&job).cast_mut().cast();
    for _ in 0..rounds {
        // SAFETY: loom checks that no worker has the job.
        job.runs.with_mut(|runs| unsafe { *runs = 0 });
        job.workers_done.store(0, Relaxed);
        let taken = usize::from(mailbox.offer(pointer) && !mailbox.withdraw(pointer));
        while job.workers_done.load(Acquire) < taken {
            thread::yield_now();
        }
        // SAFETY: as above.
        assert_eq!(job.runs.with(|runs| unsafe { *runs }), taken);
    }
}

fn serve(mailbox: &Mailbox) {
    for pointer in (0..2).filter_map(|_| mailbox.take()) {
        // SAFETY: a job that was taken lives until it is finished.
        let job = unsafe { &*pointer.cast::<Job>() };
        // SAFETY: loom checks that the caller does not touch it now.
        job.runs.with_mut(|runs| unsafe { *runs += 1 });
        mailbox.finish(&job.workers_done);
    }
}

fn check(callers: usize, rounds: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let mailbox = Arc::new(Mailbox::default());
        let spawn = |mailbox: Arc<Mailbox>| thread::spawn(move || call(&mailbox, rounds));
        let threads: Vec<_> = (0..callers).map(|_| spawn(mailbox.clone())).collect();
        serve(&mailbox);
        threads.into_iter().for_each(|caller| caller.join().unwrap());
        assert!(mailbox.is_empty());
    });
}

#[test]
fn a_job_that_follows_another_at_its_address() {
    check(1, 2);
}

#[test]
fn two_callers_that_compete_for_a_worker() {
    check(2, 1);
}
