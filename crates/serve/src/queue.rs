//! The requests that wait for one model.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use sardonyx_tensor::Value;
use tokio::sync::oneshot;

use crate::batching::{Batching, Inputs};
use crate::refusal::Refusal;

/// The outputs that were asked for, in that order.
pub(crate) type Answer = Result<Vec<Value>, Refusal>;

pub(crate) struct Waiting {
    pub inputs: Inputs,
    pub outputs: Vec<String>,
    /// `None` if the request must run by itself.
    pub rows: Option<usize>,
    pub since: Instant,
    /// It is closed once the client has left.
    pub reply: oneshot::Sender<Answer>,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
    threads: usize,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiting>,
    /// The threads that have taken a batch, and not yet finished it.
    busy: usize,
    is_closed: bool,
}

impl Queue {
    pub fn new(capacity: usize, threads: usize) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), capacity, threads }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many requests wait, and how many runs are under way.
    pub fn load(&self) -> [usize; 2] {
        let state = self.lock();
        [state.waiting.len(), state.busy]
    }

    pub fn push(&self, request: Waiting) -> Result<(), Refusal> {
        let mut state = self.lock();
        // A request that an idle thread is about to take does not wait.
        if state.waiting.len() >= self.capacity.saturating_add(self.threads - state.busy) {
            return Err(Refusal::busy(&format!("its queue of {} for this model is full", self.capacity)));
        }
        state.waiting.push_back(request);
        let has_idle = state.busy < self.threads;
        drop(state);
        if has_idle {
            self.changed.notify_one();
        }
        Ok(())
    }

    /// Drops the requests whose clients have left.
    pub fn purge(&self) {
        self.lock().waiting.retain(|request| !request.reply.is_closed());
    }

    /// The oldest request, and those that can share its run. It never waits for more to come, so a lone request is not
    /// delayed, and batches grow with the load. `None` once the queue is closed and empty.
    pub fn take(&self, batching: Option<&Batching>, max_rows: usize) -> Option<Vec<Waiting>> {
        let mut state = self
            .changed
            .wait_while(self.lock(), |state| state.waiting.is_empty() && !state.is_closed)
            .unwrap_or_else(PoisonError::into_inner);
        let mut batch = vec![state.waiting.pop_front()?];
        state.busy += 1;
        let (Some(batching), Some(mut rows), mut index) = (batching, batch[0].rows, 0) else {
            return Some(batch);
        };
        while let Some(other) = state.waiting.get(index).filter(|_| rows < max_rows) {
            match other
                .rows
                .filter(|&more| more <= max_rows - rows && batching.can_join(&batch[0].inputs, &other.inputs))
            {
                Some(more) => {
                    rows += more;
                    batch.extend(state.waiting.remove(index));
                }
                None => index += 1,
            }
        }
        Some(batch)
    }

    /// Says that a batch that was taken is done.
    pub fn finish(&self) {
        self.lock().busy -= 1;
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }
}
