//! A parallel map that keeps the order of its items, and holds only a few of them at a time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread;

use sardonyx_kernels::Crew;
use sardonyx_tensor::{Result, err};

use crate::CancelToken;

/// One thread reads the items ahead, `threads` others each do the `work` of a whole item, and the caller's thread hands
/// the results to `take`. A core that has a batch to itself needs no synchronisation within the run.
///
/// An error from `take` ends the map, and cancels `stop`.
pub(super) fn map_in_order<T: Send, R: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
    take: impl FnMut(R) -> Result<()>,
    stop: &CancelToken,
) -> Result<()> {
    let ((offers, offered), (tickets, queue)) = (sync_channel(1), sync_channel(2 * threads));
    let (offered, crew) = (Mutex::new(offered), Crew::default());
    let read = move || {
        for item in items {
            let (result, ticket) = sync_channel(1);
            if tickets.send(ticket).is_err() || offers.send((item, result)).is_err() {
                return;
            }
        }
    };
    let next = || offered.lock().ok()?.recv().ok();
    let serve = || {
        while let Some((item, result)) = next() {
            // A panic goes to the caller's thread, so that this one keeps emptying the queue.
            _ = (!stop.is_cancelled())
                .then(|| result.send(catch_unwind(AssertUnwindSafe(|| crew.work(|| work(item))))));
        }
    };
    thread::scope(|scope| {
        let named = || thread::Builder::new().name("sardonyx-batch".into());
        let spawned = (0..threads).try_for_each(|_| named().spawn_scoped(scope, serve).map(drop));
        let spawned = spawned
            .and_then(|()| named().spawn_scoped(scope, read))
            .map_err(|error| err!(Io, "cannot start a thread: {error}"));
        let results = queue
            .into_iter()
            .map_while(|ticket| ticket.recv().ok())
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)));
        let outcome = spawned.and_then(|_| { results }.try_for_each(take));
        stop.cancel();
        outcome
    })
}
