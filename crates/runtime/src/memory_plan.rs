//! The memory plan: a liveness analysis that says after which step each value's buffer returns to the pool.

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

/// For each value, whether its buffer escapes the run: it is an output, or an output is a view of it.
pub fn escaping_values(program: &Program) -> Vec<bool> {
    let mut escapes = vec![false; program.value_count()];
    for &output in program.outputs() {
        for value in std::iter::successors(Some(output), |&value| view_source(program, value)) {
            if std::mem::replace(&mut escapes[value.index()], true) {
                break;
            }
        }
    }
    escapes
}
