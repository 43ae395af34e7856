//! A served model, and the work of its threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use sardonyx_data::batch;
use sardonyx_kernels::Crew;
use sardonyx_session::{AsModel, Outputs, RunOptions, Session};
use sardonyx_tensor::{Result, Value, bail, err};
use tokio::sync::oneshot;

use crate::ServerOptions;
use crate::batching::{Batching, Inputs};
use crate::metrics::Metrics;
use crate::protocol::metadata;
use crate::queue::{Answer, Queue, Waiting};
use crate::refusal::Refusal;

pub(crate) struct Served {
    pub name: String,
    pub session: Session,
    /// The answer to a request for metadata.
    pub metadata: String,
    /// The error is the reason why requests run one at a time.
    pub batching: Result<Batching, String>,
    pub queue: Queue,
    pub metrics: Metrics,
    max_batch: usize,
    timeout: Duration,
}

/// Takes its request out of the queue, if it is dropped before the answer has come.
struct Pending<'a> {
    answer: oneshot::Receiver<Answer>,
    queue: &'a Queue,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if !self.answer.is_terminated() {
            self.answer.close();
            self.queue.purge();
        }
    }
}

impl Served {
    pub fn new(name: &str, model: &impl AsModel, options: &ServerOptions) -> Result<Self> {
        let session = Session::with_options(model, &options.session)?;
        Ok(Self {
            name: name.into(),
            metadata: metadata::model(name, &session)?.to_string(),
            batching: Batching::of(model.model_data().ir(), &session, &options.session),
            queue: Queue::new(options.max_queue, session.threads()),
            metrics: Metrics::default(),
            max_batch: options.max_batch,
            timeout: options.timeout,
            session,
        })
    }

    /// Queues a request. Dropping the future cancels it.
    pub async fn infer(&self, inputs: Inputs, outputs: Vec<String>) -> Answer {
        let ((reply, answer), rows) =
            (oneshot::channel(), self.batching.as_ref().ok().and_then(|batching| batching.rows(&inputs)));
        self.queue.push(Waiting { inputs, outputs, rows, since: Instant::now(), reply })?;
        let mut pending = Pending { answer, queue: &self.queue };
        (&mut pending.answer).await.unwrap_or_else(|_| Err(err!(Io, "the run was lost").into()))
    }

    /// Runs requests until the queue is closed.
    pub fn work(&self, crew: &Crew) {
        while let Some(mut batch) = self.queue.take(self.batching.as_ref().ok(), self.max_batch) {
            for late in batch
                .extract_if(.., |request| request.reply.is_closed() || request.since.elapsed() > self.timeout)
            {
                _ = late.reply.send(Err(Refusal::busy("the request has waited for too long")));
            }
            // A panic drops its requests, whose clients get an error, and spares the thread.
            _ = catch_unwind(AssertUnwindSafe(|| crew.work(|| self.answer(batch))));
            self.queue.finish();
        }
    }

    /// If a joined run fails, each request runs by itself, so that a bad one fails alone and sees only its own values.
    fn answer(&self, batch: Vec<Waiting>) {
        if batch.is_empty() {
            return;
        }
        let batch = Arc::new(batch);
        let outcome = self.run(&batch);
        // The run has dropped its own reference.
        let batch = Arc::into_inner(batch).unwrap_or_default();
        match outcome {
            Ok(answers) => batch
                .into_iter()
                .zip(answers)
                .for_each(|(request, values)| _ = request.reply.send(Ok(values))),
            Err(_) if batch.len() > 1 => batch
                .into_iter()
                .filter(|request| !request.reply.is_closed())
                .for_each(|request| self.answer(vec![request])),
            Err(error) => {
                batch.into_iter().for_each(|request| _ = request.reply.send(Err(error.clone().into())))
            }
        }
    }

    /// Each request's outputs. The run stops once all of its clients have left.
    fn run(&self, batch: &Arc<Vec<Waiting>>) -> Result<Vec<Vec<Value>>> {
        let clients = Arc::downgrade(batch);
        let have_left = move || {
            clients.upgrade().is_none_or(|batch| batch.iter().all(|request| request.reply.is_closed()))
        };
        let (limits, start) = (RunOptions::new().timeout(self.timeout).stop_if(have_left), Instant::now());
        let answers = match (&batch[..], &self.batching) {
            ([only], _) | ([only, ..], Err(_)) => {
                let inputs = only.inputs.iter().map(|(name, tensor)| (name, tensor));
                self.session
                    .run_for(&only.outputs, inputs, &limits)
                    .map(|outputs| vec![outputs.into_values()])
            }
            (_, Ok(batching)) => {
                let inputs = batching.join(&batch.iter().map(|request| &request.inputs).collect_vec())?;
                let wanted = batch.iter().flat_map(|request| &request.outputs).unique().collect_vec();
                self.session.run_for(&wanted, inputs, &limits).and_then(|outputs| split(&outputs, batch))
            }
            ([], _) => Ok(Vec::new()),
        };
        self.metrics.count_run(batch.len(), start.elapsed());
        answers
    }
}

fn split(outputs: &Outputs, requests: &[Waiting]) -> Result<Vec<Vec<Value>>> {
    let (total, mut start) = (requests.iter().filter_map(|request| request.rows).sum(), 0);
    if let Some((name, _)) = outputs.iter().find(|(_, value)| batch::row_count(value) != Some(total)) {
        bail!(Invalid, "output {name:?} does not have a row for each of the batch's");
    }
    let own = |request: &Waiting| {
        let rows = start..start + request.rows.unwrap_or_default();
        start = rows.end;
        request.outputs.iter().map(|name| batch::rows_of_value(outputs.get(name)?, rows.clone())).collect()
    };
    requests.iter().map(own).collect()
}
