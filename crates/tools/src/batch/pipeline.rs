//! A parallel map that keeps the order of its items, and holds only a few of them at a time.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread;

use sardonyx_kernels::Crew;
use sardonyx_tensor::{Result, err};

use crate::CancelToken;

/// Each thread takes the next item and does its `work`, so one reads or decodes while others run the model. Whole
/// items on each core need no synchronisation within a run. The caller's thread hands the results to `take`.
///
/// An error from `take` ends the map, and cancels `stop`.
pub(super) fn map_in_order<T, R: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
    take: impl FnMut(R) -> Result<()>,
    stop: &CancelToken,
) -> Result<()> {
    let (items, crew) = (Mutex::new(items.fuse()), Crew::default());
    let (tickets, queue) = sync_channel(2 * threads);
    thread::scope(|scope| {
        let mut spawned = Ok(());
        for tickets in std::iter::repeat_n(tickets, threads) {
            let (items, crew, work) = (&items, &crew, &work);
            let step = move || {
                let (result, ticket) = sync_channel(1);
                // The ticket is queued under the lock, so that the tickets are in the items' order.
                let mut items = items.lock().ok()?;
                let item = crew.work(|| items.next())?;
                tickets.send(ticket).ok()?;
                drop(items);
                result.send(crew.work(|| work(item))).ok()
            };
            let worker = thread::Builder::new().name("sardonyx-batch".into());
            spawned = spawned.and(worker.spawn_scoped(scope, move || while step().is_some() {}).map(drop));
        }
        let spawned = spawned.map_err(|error| err!(Io, "cannot start a thread: {error}"));
        // A ticket has no result only if its thread has panicked, which the scope passes on.
        let outcome = spawned
            .and_then(|()| queue.into_iter().map_while(|ticket| ticket.recv().ok()).try_for_each(take));
        stop.cancel();
        outcome
    })
}
