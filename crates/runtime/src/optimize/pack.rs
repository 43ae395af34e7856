//! Gives each op the chance to pack its constant weights.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use sardonyx_graph::Weight;
use sardonyx_kernels::Cpu;

use super::layout::add_variant;
use crate::prelude::*;

/// Packs the weights, several at a time. Each is read, packed and let go by one thread.
pub fn pack_weights(program: &mut Program) -> Result<()> {
    program.sweep();
    let size = |input: ValueId| program.fact(input).weight().map(Weight::len);
    let nodes = program.schedule().into_iter().filter_map(|id| program.node(id));
    let nodes = nodes.filter(|node| node.inputs.present().any(|input| size(input).is_some()));

    // Nodes that share their weights, as the steps of an unrolled loop do, share the packed ones too.
    let (mut groups, mut latest) = (Vec::<Vec<_>>::new(), HashMap::<Vec<_>, usize>::new());
    for node in nodes {
        let sketch =
            |input: ValueId| (size(input).map(|_| input), program.dtype(input), program.fact(input).count());
        let group =
            latest.entry(node.inputs.0.iter().map(|input| input.map(sketch)).collect()).or_insert(usize::MAX);
        match groups
            .get_mut(*group)
            .filter(|group| matches!(group[..], [Node { ref op, .. }, ..] if op.same_as(&*node.op)))
        {
            Some(group) => group.push(node.clone()),
            None => {
                *group = groups.len();
                groups.push(vec![node.clone()]);
            }
        }
    }
    // The largest go first, while there is most room for their unpacked copies.
    groups.sort_by_key(|group| Reverse(group[0].inputs.present().filter_map(size).max()));
    let variants: Vec<OnceLock<Variant>> = groups.iter().map(|_| OnceLock::new()).collect();
    let total = groups.iter().flat_map(|group| group[0].inputs.present().filter_map(size)).sum();
    in_turn(program.cpu, total, groups.len(), |index| {
        let node = &groups[index][0];
        let variant = program.ask(node, |op, cx| op.prepared(cx, program.cpu.serial()));
        variant
            .map(|variant| _ = variant.map(|variant| variants[index].set(variant)))
            .map_err(|error| node.origin.locate(error))
    })?;

    for (group, variant) in groups.iter().zip(variants) {
        let Some(variant) = variant.into_inner() else { continue };
        for original in group {
            // Its inputs may have been replaced since.
            let Some(node) = program.producer(original.outputs[0]).cloned() else { continue };
            program.origin = node.origin.clone();
            let outputs = add_variant(program, &variant, &node.inputs, &[])
                .map_err(|error| node.origin.locate(error))?;
            node.outputs.iter().zip(outputs).for_each(|(&old, new)| program.replace(old, new));
        }
    }
    program.sweep();
    Ok(())
}

/// Hands out jobs strictly in order, where a parallel loop would give each thread a range.
fn in_turn(cpu: Cpu, work: usize, count: usize, job: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let (threads, next) = (cpu.threads.for_work(work / 8), AtomicUsize::new(0));
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < count);
    threads.try_for_each(threads.count(), |_| std::iter::from_fn(take).try_for_each(&job))
}
