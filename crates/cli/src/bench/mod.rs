mod report;

use std::time::{Duration, Instant};

use clap::Args;
use report::BenchReport;
use sardonyx::reports::{ProfileReport, TensorReport};
use sardonyx::{Model, Result, Session};

use crate::args::{Running, count, seconds};
use crate::feed::Feed;
use crate::progress::locate;
use crate::text::{print, print_json, warn};

/// The fewest runs whose median means anything.
const MIN_RUNS: usize = 5;

/// The most profiled runs that are kept.
const MAX_PROFILES: usize = 200;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    feed: Feed,

    /// Show time, GFLOP/s and GB/s by kernel
    #[arg(long)]
    profile: bool,

    /// Keep running for this long, and at least five times
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "2")]
    time: Duration,

    /// Run exactly this many times instead
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "time")]
    runs: Option<usize>,

    /// Print the report as JSON, in which a profile has every step
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    running: Running,
}

impl Bench {
    pub fn execute(&self) -> Result<()> {
        let file = locate(&self.feed.model)?;
        let (model, load) = timed(|| Model::load(&file))?;
        let values = self.feed.sources.read(&model, &file, true)?;
        let (session, prepare) = timed(|| Session::with_options(&model, &self.running.session_options()))?;
        drop(model);
        warn(session.warnings());

        let (inputs, options) =
            (|| values.iter().map(|(name, value)| (name, value)), self.running.run_options());
        let run = || timed(|| session.run_with(inputs(), &options)).map(|(_, time)| time);
        let first = run()?;
        let mut times = self.repeat(usize::MAX, run)?;
        times.sort();
        let quantile = |share: f64| times[((times.len() - 1) as f64 * share).round() as usize];
        let profiles =
            self.profile.then(|| self.repeat(MAX_PROFILES, || Ok(session.profile(inputs(), &options)?.1)));
        let profile = profiles.transpose()?.map(ProfileReport::of_runs);

        let tensors = values.iter().filter_map(|(name, value)| {
            let tensor = value.as_tensor().ok()?;
            Some(TensorReport { name, dtype: tensor.dtype().name(), shape: tensor.shape() })
        });
        let ms = |time: Duration| time.as_nanos() as f64 / 1e6;
        let report = BenchReport {
            inputs: tensors.collect(),
            threads: session.threads(),
            instruction_set: sardonyx::instruction_set()?,
            runs: times.len(),
            load_ms: ms(load),
            prepare_ms: ms(prepare),
            first_run_ms: ms(first),
            min_ms: ms(quantile(0.0)),
            median_ms: ms(quantile(0.5)),
            p90_ms: ms(quantile(0.9)),
            profile,
        };
        if self.json { print_json(&report) } else { print(report) }
    }

    fn repeat<T>(&self, most: usize, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let (start, mut results) = (Instant::now(), Vec::new());
        let goes_on = |done: usize| match self.runs {
            Some(runs) => done < runs,
            None => done < MIN_RUNS || start.elapsed() < self.time,
        };
        while results.len() < most && goes_on(results.len()) {
            results.push(run()?);
        }
        Ok(results)
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed()))
}
