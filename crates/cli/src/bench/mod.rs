mod profile;

use std::time::{Duration, Instant};

use clap::Args;
use profile::Profile;
use sardonyx::{Model, Result, Session, Value};
use serde_json::json;

use crate::args::{Running, count, seconds};
use crate::feed::Feed;
use crate::text::{counted, duration, milliseconds, one_line, print, table, warn};

/// The fewest runs whose median means anything.
const LEAST_RUNS: usize = 5;

/// The most profiled runs that are kept.
const MOST_PROFILES: usize = 200;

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
        let (model, load) = timed(|| Model::load(&self.feed.model))?;
        let values = self.feed.read(&model, true)?;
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
        let figures = [
            ("load", load),
            ("prepare", prepare),
            ("first run", first),
            ("min", quantile(0.0)),
            ("median", quantile(0.5)),
            ("p90", quantile(0.9)),
        ];
        let profiles =
            self.profile.then(|| self.repeat(MOST_PROFILES, || Ok(session.profile(inputs(), &options)?.1)));
        let profile = profiles.transpose()?.map(Profile::of_runs);

        let (threads, instructions) = (session.threads(), sardonyx::instruction_set()?);
        let tensors = values.iter().filter_map(|(name, value)| match value {
            Value::Tensor(tensor) => Some((name, tensor.dtype().name(), tensor.shape())),
            _ => None,
        });
        if self.json {
            let tensors =
                tensors.map(|(name, dtype, shape)| json!({ "name": name, "dtype": dtype, "shape": shape }));
            let mut report = json!({
                "inputs": tensors.collect::<Vec<_>>(), "threads": threads, "instruction_set": instructions,
                "runs": times.len(),
            });
            for (name, time) in figures {
                report[format!("{}_ms", name.replace(' ', "_"))] = json!(milliseconds(time));
            }
            if let Some(profile) = profile {
                report["profile"] = profile.json();
            }
            return print(report);
        }
        for (name, dtype, shape) in tensors {
            print(format_args!("{}  {dtype}{shape:?}", one_line(name)))?;
        }
        print(format_args!(
            "{} on {}, {instructions}",
            counted(times.len(), "run"),
            counted(threads, "thread")
        ))?;
        print(table("<>", figures.map(|(name, time)| vec![name.to_owned(), duration(time)])))?;
        profile.map_or(Ok(()), print)
    }

    fn repeat<T>(&self, most: usize, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let (start, mut results) = (Instant::now(), Vec::new());
        let goes_on = |done: usize| match self.runs {
            Some(runs) => done < runs,
            None => done < LEAST_RUNS || start.elapsed() < self.time,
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
