//! Editing a program: replacing uses, dead-code elimination and inlining.

use std::sync::Arc;

use sardonyx_graph::Weight;

use super::{NodeId, Origin};
use crate::prelude::*;

impl Program {
    /// Replaces all uses of `old` with `new`, which must not depend on `old`, and removes the nodes that become dead.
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

    /// Overwrites the shape of a newly added value, so that it has the symbols that the rest of the program uses.
    pub fn keep_symbols(&mut self, value: ValueId, shape: Option<Dims>) {
        let slot = &mut self.values[value.0];
        if shape.is_some() && slot.uses == 0 && slot.producer.is_some() {
            slot.fact.shape = shape;
        }
    }

    /// Keeps only the first `count` outputs.
    pub fn truncate_outputs(&mut self, count: usize) {
        self.outputs.drain(count..).for_each(|output| self.values[output.0].uses -= 1);
    }

    /// Dead-code elimination: removes the nodes that no output depends on, and frees unused constants.
    pub fn eliminate_dead_code(&mut self) {
        self.remove_unused((0..self.nodes.len()).map(NodeId));
        self.folded_sources.clear();
        self.small_constants.retain(|_, value| self.values[value.0].uses > 0);
        for slot in self.values.iter_mut().filter(|slot| slot.uses == 0 && slot.fact.weight().is_some()) {
            slot.fact.contents = Contents::Unknown;
        }
    }

    /// Replaces a lazy constant with its loaded elements, which releases its source.
    pub fn set_loaded(&mut self, constant: ValueId, tensor: Tensor) {
        self.values[constant.0].fact = Fact::constant(Weight::Loaded(tensor));
        self.deferred_work.remove(&constant);
    }

    /// Removes dead nodes transitively. A node without outputs is kept for its side effect.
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

    /// Replaces a node's op with an equivalent one.
    pub fn set_op(&mut self, node: NodeId, op: Arc<dyn Op>) {
        self.nodes[node.0].iter_mut().for_each(|node| node.op = op.clone());
    }

    /// Inlines another program on these inputs, redoing shape inference, constant folding and CSE.
    ///
    /// If `nested`, the new nodes' origins go under the current origin. Otherwise the nodes keep their own origins.
    pub fn inline(&mut self, other: &Program, inputs: &[ValueId], nested: bool) -> Result<Values> {
        let mut twins: Vec<Option<ValueId>> = vec![None; other.values.len()];
        for (theirs, ours) in other.inputs.iter().zip(inputs) {
            twins[theirs.0] = Some(*ours);
        }
        for value in other.values().filter(|&value| other.uses(value) > 0) {
            if let Some(weight) = other.fact(value).weight() {
                twins[value.0] = Some(self.constant(weight.clone()));
            }
        }
        let outer = self.origin.clone();
        for node in other.schedule().into_iter().filter_map(|id| other.node(id)) {
            self.origin = match nested {
                true => Origin {
                    position: outer.position,
                    label: format!("{}: {}", outer.label, node.origin.label).into(),
                },
                false => node.origin.clone(),
            };
            let inputs = node.inputs.0.iter().map(|input| twins[(*input)?.0]).collect();
            let outputs =
                self.add_node(node.op.clone(), inputs).map_err(|error| node.origin.locate(error))?;
            for (theirs, ours) in node.outputs.iter().zip(outputs) {
                twins[theirs.0] = Some(ours);
            }
        }
        self.origin = outer;
        Ok(other.outputs.iter().filter_map(|output| twins[output.0]).collect())
    }
}
