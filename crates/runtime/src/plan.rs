//! A program as a list of steps, with the point at which each value's memory is free again.

use std::sync::Arc;

use sardonyx_kernels::Cpu;
use sardonyx_tensor::{BufferCache, Value};
use smallvec::SmallVec;

use crate::execute::State;
use crate::fused::Guard;
use crate::optimize::Packer;
use crate::prelude::*;

/// Where a run finds a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Absent,
    Input(usize),
    Constant(usize),
    /// What a step computed.
    Slot(usize),
}

pub struct Step {
    pub op: Arc<dyn Op>,
    pub label: Arc<str>,
    pub inputs: SmallVec<[Place; 4]>,
    /// Its outputs are in the slots from this one on.
    pub first_slot: usize,
    /// For each output that goes to the caller, where its memory comes back to.
    pub shelves: SmallVec<[Option<Arc<BufferCache>>; 1]>,
    /// The slots that no later step reads.
    pub releases: SmallVec<[usize; 4]>,
}

pub struct Plan {
    pub cpu: Cpu,
    pub steps: Vec<Step>,
    pub constants: Vec<Value>,
    pub outputs: Vec<Place>,
    pub slot_count: usize,
    /// The working memory of finished runs. There are as many as have run at once, or as fit.
    pub idle: BufferCache<Box<State>, 64>,
}

impl Plan {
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

        let leaves = leaving_values(&program);
        let (mut steps, mut last_readers) = (Vec::<Step>::new(), Vec::new());
        for node in guards_first(&program) {
            let place = |input: &Option<ValueId>| input.map_or(Place::Absent, |input| places[input.index()]);
            let step = Step {
                op: node.op.clone(),
                label: node.origin.label.clone(),
                inputs: node.inputs.0.iter().map(place).collect(),
                first_slot: last_readers.len(),
                shelves: node
                    .outputs
                    .iter()
                    .map(|output| leaves[output.index()].then(Arc::default))
                    .collect(),
                releases: SmallVec::new(),
            };
            for place in &step.inputs {
                if let Place::Slot(slot) = *place {
                    last_readers[slot] = Some(steps.len());
                }
            }
            for output in &node.outputs {
                places[output.index()] = Place::Slot(last_readers.len());
                last_readers.push(Some(steps.len()));
            }
            steps.push(step);
        }
        let outputs: Vec<Place> = program.outputs().iter().map(|output| places[output.index()]).collect();
        for place in &outputs {
            if let Place::Slot(slot) = *place {
                last_readers[slot] = None;
            }
        }
        for (slot, reader) in last_readers.iter().enumerate() {
            reader.iter().for_each(|&step| steps[step].releases.push(slot));
        }
        Ok(Self {
            cpu: program.cpu,
            steps,
            constants,
            outputs,
            slot_count: last_readers.len(),
            idle: BufferCache::default(),
        })
    }
}

/// The nodes in the order in which they run: each guard with what it needs, and then the rest.
///
/// Guards were added in the order in which the assumptions were made, so what one needs relies only on earlier ones.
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
        entry
            .1
            .inputs
            .present()
            .for_each(|input| needed_by[input.index()] = guard.min(needed_by[input.index()]));
    }
    nodes.sort_by_key(|entry| first_guard(&needed_by, entry));
    nodes.into_iter().map(|(_, node)| node).collect()
}

/// For each value, whether its memory is that of an output.
fn leaving_values(program: &Program) -> Vec<bool> {
    let viewed = |&value: &ValueId| {
        program
            .producer(value)
            .filter(|node| program.ask(node, |op, cx| op.only_reshapes(cx)))?
            .inputs
            .optional(0)
    };
    let mut leaves = vec![false; program.value_count()];
    for &output in program.outputs() {
        for value in std::iter::successors(Some(output), viewed) {
            if std::mem::replace(&mut leaves[value.index()], true) {
                break;
            }
        }
    }
    leaves
}
