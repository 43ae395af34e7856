//! Where a run's time goes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use sardonyx::Step;
use serde_json::{Value as Json, json};

use crate::text::{milliseconds, table};

/// How many single steps are shown as text.
const SLOWEST: usize = 15;

/// The steps of a run, each with its median time.
pub struct Profile(Vec<Step>);

/// What some steps come to.
#[derive(Clone, Copy, Default)]
struct Cost {
    steps: usize,
    time: Duration,
    flops: f64,
    bytes: f64,
}

impl Profile {
    pub fn of_runs(runs: Vec<Vec<Step>>) -> Self {
        let mut steps = runs.first().cloned().unwrap_or_default();
        // A model with random numbers can take other steps each time.
        let alike: Vec<_> = runs.iter().filter(|run| run.len() == steps.len()).collect();
        for (position, step) in steps.iter_mut().enumerate() {
            let mut times: Vec<_> = alike.iter().map(|run| run[position].time).collect();
            times.sort();
            step.time = times[times.len() / 2];
        }
        Self(steps)
    }

    /// The slowest first.
    fn by_kernel(&self) -> Vec<(&str, Cost)> {
        let mut kernels = BTreeMap::<&str, Vec<&Step>>::new();
        self.0.iter().for_each(|step| kernels.entry(&step.kernel).or_default().push(step));
        let mut costs: Vec<_> =
            kernels.into_iter().map(|(kernel, steps)| (kernel, Cost::of(steps))).collect();
        costs.sort_by_key(|(_, cost)| Reverse(cost.time));
        costs
    }

    pub fn json(&self) -> Json {
        let kernels = self.by_kernel().into_iter();
        let kernels =
            kernels.map(|(kernel, cost)| cost.added_to(json!({ "kernel": kernel, "steps": cost.steps })));
        let steps = self.0.iter().map(|step| {
            Cost::of([step])
                .added_to(json!({ "kernel": step.kernel, "node": step.node, "shapes": step.shapes }))
        });
        json!({ "kernels": kernels.collect::<Json>(), "steps": steps.collect::<Json>() })
    }
}

impl Cost {
    fn of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Self {
        steps.into_iter().fold(Self::default(), |sum, step| Self {
            steps: sum.steps + 1,
            time: sum.time + step.time,
            flops: sum.flops + step.flops as f64,
            bytes: sum.bytes + step.bytes as f64,
        })
    }

    /// In GFLOP/s and GB/s, which are so many for each nanosecond.
    fn rates(self) -> [Option<f64>; 2] {
        let rates = [self.flops, self.bytes].map(|amount| amount / self.time.as_nanos() as f64);
        rates.map(|rate| rate.is_normal().then_some(rate))
    }

    fn added_to(self, mut report: Json) -> Json {
        let [flops, bytes] = self.rates();
        report["ms"] = json!(milliseconds(self.time));
        report["gflops_per_second"] = json!(flops);
        report["gb_per_second"] = json!(bytes);
        report
    }

    fn cells(self, whole: Cost) -> [String; 4] {
        let [flops, bytes] = self.rates().map(|rate| rate.map_or("-".into(), |rate| format!("{rate:.1}")));
        let share = 100.0 * self.time.div_duration_f64(whole.time.max(Duration::from_nanos(1)));
        [format!("{:.3}", milliseconds(self.time)), format!("{share:.1}%"), flops, bytes]
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = Cost::of(&self.0);
        let header = |cells: &[&str]| cells.iter().map(ToString::to_string).collect::<Vec<_>>();

        let mut rows = vec![header(&["kernel", "steps", "ms", "share", "GFLOP/s", "GB/s"])];
        for (kernel, cost) in self.by_kernel().into_iter().chain([("total", whole)]) {
            rows.push(
                [kernel.to_owned(), cost.steps.to_string()].into_iter().chain(cost.cells(whole)).collect(),
            );
        }
        write!(f, "\nBy kernel\n{}\n", table("<>>>>>", rows))?;

        let mut steps: Vec<_> = self.0.iter().collect();
        steps.sort_by_key(|step| Reverse(step.time));
        let mut rows = vec![header(&["kernel", "ms", "share", "GFLOP/s", "GB/s", "shapes", "node"])];
        for step in steps.into_iter().take(SLOWEST) {
            let figures = [step.kernel.clone()].into_iter().chain(Cost::of([step]).cells(whole));
            rows.push(figures.chain([step.shapes.clone(), step.node.clone()]).collect());
        }
        write!(f, "\nSlowest steps\n{}", table("<>>>><<", rows))
    }
}
