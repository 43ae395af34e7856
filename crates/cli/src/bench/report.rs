//! What `bench` measured, as JSON and as text.

use std::fmt;

use itertools::Itertools;
use sardonyx::reports::{Cost, ProfileReport, TensorReport};
use serde::Serialize;

use crate::text::{counted, duration, one_line, table};

/// How many single steps are shown as text.
const SLOWEST: usize = 15;

#[derive(Serialize)]
pub struct BenchReport<'a> {
    pub inputs: Vec<TensorReport<'a>>,
    pub threads: usize,
    pub instruction_set: &'static str,
    pub runs: usize,
    pub load_ms: f64,
    pub prepare_ms: f64,
    pub first_run_ms: f64,
    pub min_ms: f64,
    pub median_ms: f64,
    pub p90_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<ProfileReport>,
}

impl fmt::Display for BenchReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TensorReport { name, dtype, shape } in &self.inputs {
            writeln!(f, "{}  {dtype}{shape:?}", one_line(name))?;
        }
        let (runs, threads) = (counted(self.runs, "run"), counted(self.threads, "thread"));
        writeln!(f, "{runs} on {threads}, {}", self.instruction_set)?;
        let figures = [
            ("load", self.load_ms),
            ("prepare", self.prepare_ms),
            ("first run", self.first_run_ms),
            ("min", self.min_ms),
            ("median", self.median_ms),
            ("p90", self.p90_ms),
        ];
        f.write_str(&table("<>", figures.map(|(name, ms)| vec![name.to_owned(), duration(ms)])))?;
        self.profile.iter().try_for_each(|profile| write_profile(f, profile))
    }
}

fn write_profile(f: &mut fmt::Formatter<'_>, profile: &ProfileReport) -> fmt::Result {
    let header = |cells: &[&str]| cells.iter().map(ToString::to_string).collect::<Vec<_>>();
    let figures = |cost: Cost| {
        let rate = |rate: Option<f64>| rate.map_or("-".into(), |rate| format!("{rate:.1}"));
        let share = format!("{:.1}%", 100.0 * cost.ms / profile.total.ms.max(1e-6));
        vec![format!("{:.3}", cost.ms), share, rate(cost.gflops_per_second), rate(cost.gb_per_second)]
    };

    let mut rows = vec![header(&["kernel", "steps", "ms", "share", "GFLOP/s", "GB/s"])];
    let kernels = profile.kernels.iter().map(|each| (each.kernel.as_str(), each.steps, each.cost));
    for (kernel, steps, cost) in kernels.chain([("total", profile.steps.len(), profile.total)]) {
        rows.push([vec![kernel.to_owned(), steps.to_string()], figures(cost)].concat());
    }
    write!(f, "\n\nBy kernel\n{}\n", table("<>>>>>", rows))?;

    let steps = profile.steps.iter().sorted_by(|a, b| b.cost.ms.total_cmp(&a.cost.ms));
    let mut rows = vec![header(&["kernel", "ms", "share", "GFLOP/s", "GB/s", "shapes", "node"])];
    for step in steps.take(SLOWEST) {
        let place = vec![step.shapes.clone(), step.node.clone()];
        rows.push([vec![step.kernel.clone()], figures(step.cost), place].concat());
    }
    write!(f, "\nSlowest steps\n{}", table("<>>>><<", rows))
}
