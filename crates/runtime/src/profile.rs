use std::time::Duration;

use itertools::Itertools;
use sardonyx_tensor::{Tensor, Value};

use crate::plan::Step;

/// What one kernel did in a profiled run. It may stand for several fused nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    /// The kernel's name. These names are for reading, and may change between releases.
    pub kernel: String,
    /// The node of the model that the step was made from.
    pub node: String,
    /// The shapes that it worked on, for reading.
    pub shapes: String,
    /// How long it took.
    pub time: Duration,
    /// The arithmetic of the plain algorithm, in which a multiplication and an addition are two.
    pub flops: u64,
    /// The size of its inputs, weights and outputs, each counted once. A view moves none.
    pub bytes: u64,
}

impl StepProfile {
    pub(crate) fn new(
        step: &Step,
        inputs: &[Option<&Value>],
        outputs: &[Option<Value>],
        time: Duration,
        flops: u64,
    ) -> Self {
        let inputs: Vec<_> = inputs.iter().filter_map(|value| (*value)?.as_tensor().ok()).collect();
        let outputs: Vec<_> = outputs.iter().filter_map(|value| value.as_ref()?.as_tensor().ok()).collect();
        let shapes = |side: &[&Tensor]| side.iter().map(|tensor| format!("{:?}", tensor.shape())).join(" ");
        let moved = inputs.iter().chain(&outputs).map(|tensor| tensor.bytes().len()).sum::<usize>()
            + step.op.held_bytes();
        let is_view = outputs.iter().all(|output| output.is_shared());
        Self {
            kernel: step.op.name().into(),
            node: step.label.to_string(),
            shapes: format!("{} -> {}", shapes(&inputs), shapes(&outputs)),
            time,
            flops,
            bytes: if is_view { 0 } else { moved as u64 },
        }
    }
}
