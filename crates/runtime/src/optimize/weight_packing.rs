//! Weight packing: each op lays out its constant weights for its kernel, once, through `Op::prepack`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use sardonyx_graph::{Weight, WeightIdentity};
use sardonyx_kernels::Cpu;

use super::layout_propagation::add_replacement;
use crate::prelude::*;

/// Everything about one input that packing can depend on.
type PackingKey = Option<(Option<WeightIdentity>, DType, Option<usize>)>;

/// An op, and its packed replacement if it has one.
type Packing = (Arc<dyn Op>, Arc<OnceLock<Replacement>>);

/// Packs and reads each weight once, however many nodes and programs use it: the steps of an unrolled loop,
/// or the two branches of a decoder that runs with and without a cache.
#[derive(Default)]
pub struct Packer {
    packed: HashMap<Vec<PackingKey>, Vec<Packing>>,
    read: HashMap<WeightIdentity, Tensor>,
}

impl Packer {
    /// Packs several weights at a time. One thread reads, packs and frees each.
    pub fn pack(&mut self, program: &mut Program) -> Result<()> {
        program.eliminate_dead_code();
        let size = |input: ValueId| program.fact(input).weight().map(Weight::len);
        let key_of = |input: ValueId| {
            let fact = program.fact(input);
            (fact.weight().map(Weight::identity), fact.dtype, fact.count())
        };
        let (mut users, mut jobs) = (Vec::new(), Vec::new());
        for id in program.schedule() {
            let Some(node) = program.node(id).filter(|node| is_worth_packing(program, &node.inputs)) else {
                continue;
            };
            let key: Vec<PackingKey> = node.inputs.0.iter().map(|input| input.map(key_of)).collect();
            let alike = self.packed.entry(key).or_default();
            // Compare only the latest few, so that thousands of different ops on one constant cost no more than a few.
            let known = alike.iter().rev().take(8).find(|(op, _)| op.same_as(&*node.op));
            let replacement = known.map(|(_, replacement)| replacement.clone()).unwrap_or_else(|| {
                let replacement = Arc::new(OnceLock::new());
                jobs.push((node, replacement.clone()));
                alike.push((node.op.clone(), replacement.clone()));
                replacement
            });
            users.push((id, replacement));
        }
        // The largest weights are packed first, while there is most memory for their unpacked copies.
        jobs.sort_by_key(|(node, _)| Reverse(node.inputs.present().filter_map(size).max()));
        let total = jobs.iter().flat_map(|(node, _)| node.inputs.present().filter_map(size)).sum();
        run_in_order(program.cpu, total, jobs.len(), |index| {
            let (node, slot) = &jobs[index];
            let replacement = program.ask(node, |op, cx| op.prepack(cx, program.cpu.serial()));
            if let Some(replacement) = replacement.map_err(|error| node.origin.locate(error))? {
                _ = slot.set(replacement);
            }
            Ok(())
        })?;

        for (id, replacement) in users {
            let (Some(replacement), Some(node)) = (replacement.get(), program.node(id).cloned()) else {
                continue;
            };
            program.origin = node.origin.clone();
            let outputs = add_replacement(program, replacement, &node.inputs, &[])
                .map_err(|error| node.origin.locate(error))?;
            node.outputs.iter().zip(outputs).for_each(|(&old, new)| super::replace(program, old, new));
        }
        program.eliminate_dead_code();
        Ok(())
    }

    /// Reads every constant that is still in a file, or still to be computed.
    pub fn read(&mut self, program: &mut Program) -> Result<()> {
        for value in program.values() {
            if let Some(weight @ Weight::Deferred(_)) =
                program.fact(value).weight().filter(|_| program.uses(value) > 0)
            {
                let tensor =
                    self.read.get(&weight.identity()).cloned().map_or_else(|| weight.tensor(), Ok)?;
                self.read.insert(weight.identity(), tensor.clone());
                program.set_loaded(value, tensor);
            }
        }
        Ok(())
    }
}

/// Skips empty matrices, whose other dimension may be arbitrarily large.
fn is_worth_packing(program: &Program, inputs: &Inputs) -> bool {
    let weights = || inputs.present().filter_map(|input| program.fact(input).weight());
    weights().next().is_some() && weights().all(|weight| !weight.is_empty() || weight.shape().len() < 2)
}

/// Runs jobs on the pool in index order. A plain parallel loop would give each thread a contiguous range instead.
fn run_in_order(cpu: Cpu, work: usize, count: usize, job: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let (threads, next) = (cpu.threads.for_work(work / 8), AtomicUsize::new(0));
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < count);
    threads.try_for_each(threads.count(), |_| std::iter::from_fn(take).try_for_each(&job))
}
