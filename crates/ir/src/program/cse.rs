//! Common-subexpression elimination (CSE): an op that a program already has, on the same inputs, is not added again.

use super::Node;
use crate::prelude::*;

impl Program {
    pub(super) fn find_common_subexpression(&self, op: &dyn Op, inputs: &Inputs) -> Option<&Node> {
        // Only the latest few are compared, so that thousands of different ops on one value do not take quadratic time.
        let candidates = self.nodes_by_inputs.get(inputs).filter(|_| op.is_pure())?.iter().rev().take(8);
        candidates
            .filter_map(|&id| self.node(id))
            .find(|node| node.inputs == *inputs && op.same_as(&*node.op))
    }
}
