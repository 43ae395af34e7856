//! Rewiring and removing.

use sardonyx_graph::Weight;

use super::NodeId;
use crate::prelude::*;

impl Program {
    /// Makes every user of `old` take `new`, which must not depend on it, and removes what falls out of use.
    pub fn replace(&mut self, old: ValueId, new: ValueId) {
        if old == new {
            return;
        }
        let users = std::mem::take(&mut self.values[old.0].users);
        for &user in &users {
            let inputs = self.nodes[user.0].iter_mut().flat_map(|node| node.inputs.0.iter_mut().flatten());
            inputs.filter(|input| **input == old).for_each(|input| *input = new);
        }
        self.outputs.iter_mut().filter(|output| **output == old).for_each(|output| *output = new);
        let (uses, shape) = (std::mem::take(&mut self.values[old.0].uses), self.fact(old).shape.clone());
        self.keep_symbols(new, shape);
        let slot = &mut self.values[new.0];
        slot.users.extend(users);
        slot.uses += uses;
        self.remove_unused(self.values[old.0].producer);
    }

    /// Restates the shape of a value that was just added in the symbols that the rest of the program uses.
    pub fn keep_symbols(&mut self, value: ValueId, shape: Option<Dims>) {
        let slot = &mut self.values[value.0];
        if shape.is_some() && slot.uses == 0 && slot.producer.is_some() {
            slot.fact.shape = shape;
        }
    }

    /// Keeps only the first outputs.
    pub fn truncate_outputs(&mut self, count: usize) {
        self.outputs.drain(count..).for_each(|output| self.values[output.0].uses -= 1);
    }

    /// Removes the nodes that no output depends on, and lets go of the large constants that none uses.
    pub fn sweep(&mut self) {
        self.remove_unused((0..self.nodes.len()).map(NodeId));
        self.small_constants.retain(|_, value| self.values[value.0].uses > 0);
        for slot in self.values.iter_mut().filter(|slot| slot.uses == 0 && slot.fact.weight().is_some()) {
            slot.fact.contents = Contents::Unknown;
        }
    }

    /// Gives a constant the elements that were read for it, so that it needs its source no more.
    pub fn set_loaded(&mut self, constant: ValueId, tensor: Tensor) {
        self.values[constant.0].fact = Fact::constant(Weight::Loaded(tensor));
        self.deferred_work.remove(&constant);
    }

    /// A node without outputs is there for its effect, and stays.
    fn remove_unused(&mut self, candidates: impl IntoIterator<Item = NodeId>) {
        let mut pending: Vec<NodeId> = candidates.into_iter().collect();
        while let Some(id) = pending.pop() {
            let is_unused =
                |outputs: &[ValueId]| outputs.iter().all(|output| self.values[output.0].uses == 0);
            let removed =
                self.nodes[id.0].take_if(|node| !node.outputs.is_empty() && is_unused(&node.outputs));
            for input in removed.iter().flat_map(|node| node.inputs.present()) {
                let slot = &mut self.values[input.0];
                slot.uses -= 1;
                pending.extend(slot.producer.filter(|_| slot.uses == 0));
            }
        }
    }

    /// The same computation on other `inputs`, which are values of `copy`, inferred and simplified afresh.
    pub fn replayed_into(&self, mut copy: Program, inputs: &[ValueId]) -> Result<Program> {
        let mut twins: Vec<Option<ValueId>> = vec![None; self.values.len()];
        for (ours, theirs) in self.inputs.iter().zip(inputs) {
            twins[ours.0] = Some(*theirs);
        }
        for value in self.values().filter(|&value| self.uses(value) > 0) {
            if let Some(weight) = self.fact(value).weight() {
                twins[value.0] = Some(copy.constant(weight.clone()));
            }
        }
        for node in self.schedule().into_iter().filter_map(|id| self.node(id)) {
            copy.origin = node.origin.clone();
            let inputs = node.inputs.0.iter().map(|input| twins[(*input)?.0]).collect();
            let outputs =
                copy.add_node(node.op.clone(), inputs).map_err(|error| error.at(&node.origin.label))?;
            for (ours, theirs) in node.outputs.iter().zip(outputs) {
                twins[ours.0] = Some(theirs);
            }
        }
        self.outputs.iter().filter_map(|output| twins[output.0]).for_each(|output| copy.add_output(output));
        Ok(copy)
    }
}
