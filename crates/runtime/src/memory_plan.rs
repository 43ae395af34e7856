//! The memory plan: a liveness analysis that says after which step each value's buffer returns to the pool, and which
//! input each step may overwrite with its result.

use crate::fused::{Evaluate, Guard};
use crate::optimize::view_source;
use crate::plan::{Place, Step};
use crate::prelude::*;

/// Releases each slot after the last step that uses it. The slots of outputs are never released.
pub fn assign_releases(steps: &mut [Step], outputs: &[Place], slot_count: usize) {
    let mut is_live = vec![false; slot_count];
    outputs.iter().filter_map(Place::slot).for_each(|slot| is_live[slot] = true);
    for step in steps.iter_mut().rev() {
        let used = step.inputs.iter().filter_map(Place::slot).chain(step.output_slots());
        step.releases = used.filter(|&slot| !std::mem::replace(&mut is_live[slot], true)).collect();
        step.releases.sort_unstable();
    }
}

pub struct InPlace {
    /// For each node, the input that it may overwrite, as nothing reads that later. A run does so unless the input
    /// shares its memory, as a view or a caller's array does.
    pub overwritten: Vec<Option<usize>>,
    /// For each value, whether its buffer escapes the run: it is an output, or an output is a view of it or overwrites it.
    pub escapes: Vec<bool>,
}

impl InPlace {
    pub fn of(program: &Program, nodes: &[&Node]) -> Self {
        let (mut is_live, mut overwritten) = (vec![false; program.value_count()], vec![None; nodes.len()]);
        program.outputs().iter().for_each(|output| is_live[output.index()] = true);
        let (mut escapes, mut may_restart) = (is_live.clone(), false);
        for (node, overwritten) in nodes.iter().zip(&mut overwritten).rev() {
            // The fallback plan needs the program's inputs intact if an assumption fails.
            let is_free = |value: ValueId| {
                let is_own = program.producer(value).is_some()
                    || (!may_restart && program.fact(value).weight().is_none());
                is_own
                    && !is_live[value.index()]
                    && node.inputs.present().filter(|&input| input == value).count() == 1
            };
            if let [output] = node.outputs[..] {
                let candidates =
                    (0..node.inputs.0.len()).filter_map(|index| Some((index, node.inputs.optional(index)?)));
                let candidates = program.ask(node, |op, cx| {
                    candidates
                        .filter(|&(index, value)| op.overwrites(cx, index) && is_free(value))
                        .collect_vec()
                });
                let chosen =
                    candidates.into_iter().min_by_key(|&(_, value)| program.producer(value).is_none());
                *overwritten = chosen.map(|(index, _)| index);
                if let Some(source) = chosen.map(|(_, value)| value).or_else(|| view_source(program, output))
                {
                    escapes[source.index()] |= escapes[output.index()];
                }
            }
            node.inputs.present().for_each(|input| is_live[input.index()] = true);
            may_restart |= node.op.is::<Guard>() || node.op.is::<Evaluate>();
        }
        Self { overwritten, escapes }
    }
}
