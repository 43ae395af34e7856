use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use crate::Step;

/// Where a run's time goes. Each step has its median time over several runs.
#[derive(Serialize)]
pub struct ProfileReport {
    /// From the slowest.
    pub kernels: Vec<KernelCost>,
    /// In the order in which they ran.
    pub steps: Vec<StepCost>,
    #[serde(skip)]
    pub total: Cost,
}

#[derive(Serialize)]
pub struct KernelCost {
    pub kernel: String,
    pub steps: usize,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct StepCost {
    pub kernel: String,
    pub node: String,
    pub shapes: String,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub ms: f64,
    pub gflops_per_second: Option<f64>,
    pub gb_per_second: Option<f64>,
}

impl ProfileReport {
    pub fn of_runs(runs: Vec<Vec<Step>>) -> Self {
        let mut steps = runs.first().cloned().unwrap_or_default();
        // A model with random numbers can take different steps in each run.
        let alike: Vec<_> = runs.iter().filter(|run| run.len() == steps.len()).collect();
        for (position, step) in steps.iter_mut().enumerate() {
            let times = alike.iter().map(|run| run[position].time).sorted().collect_vec();
            step.time = times[times.len() / 2];
        }
        let by_kernel = steps.iter().into_group_map_by(|step| step.kernel.as_str());
        let kernel = |(kernel, steps): (&str, Vec<_>)| KernelCost {
            kernel: kernel.into(),
            steps: steps.len(),
            cost: Cost::of(steps),
        };
        let mut kernels: Vec<_> = by_kernel.into_iter().map(kernel).collect();
        kernels.sort_by(|a, b| b.cost.ms.total_cmp(&a.cost.ms).then_with(|| a.kernel.cmp(&b.kernel)));
        let step = |step: Step| StepCost {
            cost: Cost::of([&step]),
            kernel: step.kernel,
            node: step.node,
            shapes: step.shapes,
        };
        Self { kernels, total: Cost::of(&steps), steps: steps.into_iter().map(step).collect() }
    }
}

impl Cost {
    fn of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Self {
        let add = |(time, flops, bytes), step: &Step| {
            (time + step.time, flops + step.flops as f64, bytes + step.bytes as f64)
        };
        let (time, flops, bytes) = steps.into_iter().fold((Duration::ZERO, 0.0, 0.0), add);
        let nanoseconds = time.as_nanos() as f64;
        // An amount for each nanosecond is billions for each second.
        let rate = |amount: f64| Some(amount / nanoseconds).filter(|rate| rate.is_normal());
        Self { ms: nanoseconds / 1e6, gflops_per_second: rate(flops), gb_per_second: rate(bytes) }
    }
}
