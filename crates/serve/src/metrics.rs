//! Counts of requests and runs, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::StatusCode;

use crate::model::Served;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The code of a request whose client left before the answer, as in nginx.
const CLIENT_LEFT: u16 = 499;

const SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];
const REQUESTS: [f64; 9] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    by_code: BTreeMap<u16, u64>,
    request_seconds: Histogram,
    run_seconds: Histogram,
    run_requests: Histogram,
}

#[derive(Clone, Default)]
struct Histogram {
    /// How many values fell in each bucket and in no earlier one, and then above the last.
    buckets: [u64; SECONDS.len() + 1],
    sum: f64,
}

impl Histogram {
    fn add(&mut self, bounds: &[f64], value: f64) {
        self.buckets[bounds.partition_point(|&bound| bound < value)] += 1;
        self.sum += value;
    }
}

/// Counts a request when it is dropped.
pub(crate) struct InFlight<'a> {
    metrics: &'a Metrics,
    start: Instant,
    code: u16,
}

impl InFlight<'_> {
    pub fn end(mut self, status: StatusCode) {
        self.code = status.as_u16();
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut counts = self.metrics.lock();
        *counts.by_code.entry(self.code).or_default() += 1;
        counts.request_seconds.add(&SECONDS, self.start.elapsed().as_secs_f64());
    }
}

impl Metrics {
    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_request(&self) -> InFlight<'_> {
        InFlight { metrics: self, start: Instant::now(), code: CLIENT_LEFT }
    }

    pub fn count_run(&self, requests: usize, time: Duration) {
        let mut counts = self.lock();
        counts.run_seconds.add(&SECONDS, time.as_secs_f64());
        counts.run_requests.add(&REQUESTS, requests as f64);
    }
}

pub(crate) fn render(models: &[Arc<Served>]) -> Result<String, std::fmt::Error> {
    let label = |name: &str| {
        format!("model=\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let all: Vec<_> = models
        .iter()
        .map(|model| (label(&model.name), model.metrics.lock().clone(), model.queue.load()))
        .collect();
    let mut text = String::new();
    let heading = |name: &str, kind: &str, help: &str| {
        format!("# HELP sardonyx_{name} {help}\n# TYPE sardonyx_{name} {kind}\n")
    };
    text += &heading("requests_total", "counter", "Inference requests, by the status of their answer.");
    for (model, counts, _) in &all {
        counts.by_code.iter().try_for_each(|(code, count)| {
            writeln!(text, "sardonyx_requests_total{{{model},code=\"{code}\"}} {count}")
        })?;
    }
    let gauges = [
        ("queued_requests", "Requests that wait for a run."),
        ("runs_in_progress", "Runs that are under way."),
    ];
    for (index, (name, help)) in gauges.into_iter().enumerate() {
        text += &heading(name, "gauge", help);
        all.iter()
            .try_for_each(|(model, _, load)| writeln!(text, "sardonyx_{name}{{{model}}} {}", load[index]))?;
    }
    type Pick = fn(&Counts) -> &Histogram;
    let histograms: [(_, _, &[f64], Pick); 3] = [
        (
            "request_duration_seconds",
            "The time from a request's headers to its answer.",
            &SECONDS,
            |counts| &counts.request_seconds,
        ),
        ("run_duration_seconds", "The time of each run.", &SECONDS, |counts| &counts.run_seconds),
        ("batch_requests", "How many requests each run has served.", &REQUESTS, |counts| {
            &counts.run_requests
        }),
    ];
    for (name, help, bounds, pick) in histograms {
        text += &heading(name, "histogram", help);
        for (model, counts, _) in &all {
            let mut count = 0;
            for (bound, added) in
                bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(pick(counts).buckets)
            {
                count += added;
                writeln!(text, "sardonyx_{name}_bucket{{{model},le=\"{bound}\"}} {count}")?;
            }
            writeln!(
                text,
                "sardonyx_{name}_sum{{{model}}} {}\nsardonyx_{name}_count{{{model}}} {count}",
                pick(counts).sum
            )?;
        }
    }
    Ok(text)
}
