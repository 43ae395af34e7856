//! The execution plan: an optimised program as a list of steps.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use sardonyx_kernels::Cpu;
use sardonyx_ops::shape::Shape;
use sardonyx_tensor::{BufferCache, Value};
use smallvec::SmallVec;

use crate::execute::State;
use crate::fused::{Evaluate, Guard};
use crate::memory_plan::{InPlace, assign_releases};
use crate::optimize::Packer;
use crate::prelude::*;

/// Where a run finds a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Absent,
    Input(usize),
    Constant(usize),
    /// An output of a step.
    Slot(usize),
}

pub struct Step {
    pub op: Arc<dyn Op>,
    pub label: Arc<str>,
    pub inputs: SmallVec<[Place; 4]>,
    /// The input that the step may overwrite.
    pub overwritten: Option<usize>,
    /// The step's outputs are in the slots from this one on.
    pub first_slot: usize,
    /// For each output that goes to the caller, the cache that its buffer returns to.
    pub output_caches: SmallVec<[Option<Arc<BufferCache>>; 1]>,
    /// What shape inference found for the outputs, to show to a user.
    output_facts: Box<[Fact]>,
    /// The slots that no later step reads.
    pub releases: SmallVec<[usize; 4]>,
}

pub struct Plan {
    pub cpu: Cpu,
    pub steps: Vec<Step>,
    pub constants: Vec<Value>,
    pub outputs: Vec<Place>,
    pub slot_count: usize,
    /// The working memory of finished runs. There is one for each run that was in progress at once, up to 64.
    pub idle: BufferCache<Box<State>, 64>,
    /// The number of runs so far.
    pub runs: AtomicU64,
}

/// One step of an optimised plan, as text for a person. The wording may change between releases.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// The kernel's name. One kernel may stand for several fused nodes.
    pub kernel: String,
    /// The node of the model that the step was made from.
    pub node: String,
    /// Each is an input of the model by name, a constant's type, or an earlier result such as `%3`.
    pub inputs: Vec<String>,
    /// Each result with its type, such as `%4 float32[batch, 10]`.
    pub outputs: Vec<String>,
}

impl Place {
    pub fn slot(&self) -> Option<usize> {
        if let Self::Slot(slot) = *self { Some(slot) } else { None }
    }
}

impl Step {
    pub fn output_slots(&self) -> Range<usize> {
        self.first_slot..self.first_slot + self.output_caches.len()
    }
}

impl Plan {
    pub fn describe(&self, input_names: &[&str]) -> Vec<PlanStep> {
        let input = |place: &Place| match *place {
            Place::Absent => None,
            Place::Input(index) => Some(input_names[index].to_owned()),
            Place::Constant(index) => Some(Fact::of(&self.constants[index]).to_type().to_string()),
            Place::Slot(slot) => Some(format!("%{slot}")),
        };
        let output = |(slot, fact): (usize, &Fact)| format!("%{slot} {}", fact.to_type());
        let describe = |step: &Step| PlanStep {
            kernel: step.op.name().into(),
            node: step.label.to_string(),
            inputs: step.inputs.iter().filter_map(input).collect(),
            outputs: step.output_slots().zip(&step.output_facts).map(output).collect(),
        };
        self.steps.iter().map(describe).collect()
    }

    pub fn new(mut program: Program) -> Result<Self> {
        Packer::default().read(&mut program)?;
        let (mut places, mut constants) = (vec![Place::Absent; program.value_count()], Vec::new());
        for (index, input) in program.inputs().iter().enumerate() {
            places[input.index()] = Place::Input(index);
        }
        for value in program.values().filter(|&value| program.uses(value) > 0) {
            if let Some(weight) = program.fact(value).weight() {
                places[value.index()] = Place::Constant(constants.len());
                constants.push(weight.tensor()?.into());
            }
        }

        let nodes = guards_first(&program);
        let InPlace { overwritten, escapes } = InPlace::of(&program, &nodes);
        let (mut steps, mut slot_count) = (Vec::new(), 0);
        for (node, overwritten) in nodes.into_iter().zip(overwritten) {
            let place = |input: &Option<ValueId>| input.map_or(Place::Absent, |input| places[input.index()]);
            let outputs = || node.outputs.iter().copied();
            steps.push(Step {
                op: node.op.clone(),
                label: node.origin.label.clone(),
                inputs: node.inputs.0.iter().map(place).collect(),
                overwritten,
                first_slot: slot_count,
                output_caches: outputs().map(|output| escapes[output.index()].then(Arc::default)).collect(),
                output_facts: outputs().map(|output| program.fact(output).clone()).collect(),
                releases: SmallVec::new(),
            });
            for output in outputs() {
                places[output.index()] = Place::Slot(slot_count);
                slot_count += 1;
            }
        }
        let outputs: Vec<Place> = program.outputs().iter().map(|output| places[output.index()]).collect();
        assign_releases(&mut steps, &outputs, slot_count);
        Ok(Self {
            cpu: program.cpu,
            steps,
            constants,
            outputs,
            slot_count,
            idle: BufferCache::default(),
            runs: 0.into(),
        })
    }
}

/// The nodes in the order in which they run: each guard with what it needs, and then the rest.
///
/// Guards keep the order of their assumptions, so a guard's inputs depend only on assumptions already checked.
/// No step therefore runs on a false assumption, and an error from any other step is a real one.
fn guards_first(program: &Program) -> Vec<&Node> {
    let mut nodes: Vec<_> =
        program.schedule().into_iter().filter_map(|id| Some((id, program.node(id)?))).collect();
    // The earliest guard that needs a value, or a node. `Ok` sorts before `Err`, which stands for none.
    let mut needed_by = vec![Err(()); program.value_count()];
    let first_guard = |needed_by: &[Result<NodeId, ()>], &(id, node): &(NodeId, &Node)| {
        let own = if node.op.is::<Guard>() { Ok(id) } else { Err(()) };
        node.outputs.iter().map(|output| needed_by[output.index()]).fold(own, Ord::min)
    };
    for entry in nodes.iter().rev() {
        let guard = first_guard(&needed_by, entry);
        for input in entry.1.inputs.present() {
            needed_by[input.index()] = guard.min(needed_by[input.index()]);
        }
    }
    // Arithmetic on the inputs' shapes can fail as a guard does, so it comes next. Later steps may then overwrite inputs.
    let is_input_shape = |node: &Node| {
        node.op.is::<Shape>() && node.inputs.present().all(|input| program.producer(input).is_none())
    };
    let is_early = |node: &Node| {
        is_input_shape(node)
            || (node.op.is::<Evaluate>()
                && node.inputs.present().all(|input| program.producer(input).is_some_and(is_input_shape)))
    };
    nodes.sort_by_cached_key(|entry| (first_guard(&needed_by, entry), !is_early(entry.1)));
    nodes.into_iter().map(|(_, node)| node).collect()
}
