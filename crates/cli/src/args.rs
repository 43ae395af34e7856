//! The flags of whatever runs a model, and the parsers of numbers.

use std::time::Duration;

use clap::Args;
use sardonyx::{RunOptions, SessionOptions};

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// Use at most this many threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Stop a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// Run the nodes as they stand, without fusing them or changing layouts
    #[arg(long)]
    no_optimize: bool,
}

impl Running {
    pub fn session_options(&self) -> SessionOptions {
        SessionOptions::new().threads(self.threads.unwrap_or(0)).optimize(!self.no_optimize)
    }

    pub fn run_options(&self) -> RunOptions {
        self.timeout.into_iter().fold(RunOptions::new(), RunOptions::timeout)
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a positive number")
}

pub fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&limit| limit >= 0.0).ok_or("give a number that is not negative")
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("give a whole number of at least 1")
}
