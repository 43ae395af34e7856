//! The optimiser: named passes that make a program faster and keep its results, up to rounding.
//!
//! Constant folding and CSE are not separate passes: `Program::add` does both for every node that a pass creates.

mod activation_fusion;
mod attention_fusion;
mod attention_operands;
mod bfloat16_products;
mod cast_elimination;
mod convolution_fusion;
mod elementwise_fusion;
mod epilogue_fusion;
mod layout_propagation;
mod norm_fusion;
mod patterns;
mod qdq_propagation;
mod requantization_fusion;
mod reshape_fusion;
mod reshape_sinking;
mod rotary_fusion;
mod rounding_sensitivity;
mod shape_arithmetic;
mod slice_hoisting;
mod transpose_absorption;
mod weight_packing;
mod weight_tying;

use std::collections::BTreeMap;

use log::Level;
pub use patterns::view_source;
pub use rounding_sensitivity::Sensitive;
use smallvec::smallvec;
pub use weight_packing::Packer;

use crate::prelude::*;

/// The optimiser's log target: `info` logs each pass, and `debug` each rewrite and each declined fusion.
const LOG_TARGET: &str = "sardonyx::optimize";

/// The passes that run once as a model is loaded, while the weights are still unpacked.
pub fn prepack(program: &mut Program, packer: &mut Packer) -> Result<()> {
    pass("weight_tying", program, weight_tying::run)?;
    pass("qdq_propagation", program, qdq_propagation::run)?;
    pass("qdq_fusion", program, |program| {
        rewrite_inexactly(program, sardonyx_ops::quant::qlinear::fuse_qdq)
    })?;
    if program.cpu.isa.has_bf16_dot() {
        pass("bfloat16_products", program, |program| rewrite_inexactly(program, bfloat16_products::mark))?;
    }
    pass("weight_packing", program, |program| packer.pack(program))
}

/// The passes that run for each plan.
pub fn optimize(program: &mut Program) -> Result<()> {
    // This pass comes first, while every value that defines a symbol is still there. It assumes that no size
    // overflows, so the fallback plan skips it.
    let is_specialized = program.may_assume();
    if is_specialized {
        pass("shape_arithmetic", program, shape_arithmetic::run)?;
    }
    // A plan has constants that the loaded program lacks, such as defaults and a subgraph's captured weights.
    pass("weight_packing", program, |program| Packer::default().pack(program))?;
    if !program.cpu.strict {
        rounding_sensitivity::mark_layers(program);
        pass("cast_elimination", program, cast_elimination::run)?;
    }
    pass("slice_hoisting", program, |program| rewrite_inexactly(program, slice_hoisting::hoist))?;
    pass("reshape_fusion", program, |program| rewrite(program, reshape_fusion::fuse))?;
    if is_specialized {
        pass("group_norm", program, |program| rewrite_inexactly(program, norm_fusion::ungroup))?;
    }
    pass("layout_propagation", program, |program| {
        rewrite_all(program, |program, node| {
            if let (true, &[value]) = (is_specialized, &node.outputs[..])
                && let Some(new) = reshape_sinking::sink(program, value)?
            {
                return Ok(Some(smallvec![new]));
            }
            layout_propagation::sink_transposes(program, node)
        })
    })?;
    pass("variance_fusion", program, |program| rewrite_inexactly(program, norm_fusion::fuse_variance))?;
    pass("activation_fusion", program, |program| rewrite_inexactly(program, activation_fusion::fuse))?;
    pass("rotary_fusion", program, |program| rewrite(program, rotary_fusion::fuse))?;
    pass("attention_fusion", program, |program| rewrite_inexactly(program, attention_fusion::fuse))?;
    pass("epilogue_fusion", program, |program| rewrite(program, epilogue_fusion::fuse))?;
    pass("requantization_fusion", program, |program| rewrite(program, requantization_fusion::fuse))?;
    pass("qdq_decomposition", program, |program| rewrite(program, qdq_propagation::decompose))?;
    pass("transpose_absorption", program, |program| rewrite(program, transpose_absorption::absorb))?;
    pass("convolution_fusion", program, |program| {
        rewrite(program, convolution_fusion::fuse_bottleneck)?;
        rewrite(program, convolution_fusion::fuse_concat)
    })?;
    pass("elementwise_fusion", program, elementwise_fusion::run)
}

/// Runs a pass, and logs how it changed the number of nodes of each op.
fn pass(name: &str, program: &mut Program, run: impl FnOnce(&mut Program) -> Result<()>) -> Result<()> {
    if !log::log_enabled!(target: LOG_TARGET, Level::Info) {
        return run(program);
    }
    let mut changes = BTreeMap::<String, isize>::new();
    let mut count = |program: &Program, sign: isize| {
        for node in program.schedule().into_iter().filter_map(|id| program.node(id)) {
            *changes.entry(node.op.name().into()).or_default() += sign;
        }
    };
    count(program, -1);
    log::debug!(target: LOG_TARGET, "{name} begins");
    run(program)?;
    count(program, 1);
    let changed = changes.iter().filter(|(_, change)| **change != 0);
    let summary = changed.map(|(op, change)| format!("{op} {change:+}")).join(", ");
    log::info!(target: LOG_TARGET, "{name}: {}", if summary.is_empty() { "the same ops" } else { &summary });
    Ok(())
}

/// Makes every user of `old` take `new`, and logs that.
fn replace(program: &mut Program, old: ValueId, new: ValueId) {
    if let Some(node) = program.producer(old).filter(|_| log::log_enabled!(target: LOG_TARGET, Level::Debug))
    {
        let by = program.producer(new).map_or("an input or a constant".into(), |node| node.op.name());
        log::debug!(target: LOG_TARGET, "{}: {} is replaced by {by}", node.origin.label, node.op.name());
    }
    program.replace(old, new);
}

/// Logs why a rule leaves the node that it is looking at unfused.
fn decline<T>(program: &Program, reason: &str) -> Option<T> {
    log::debug!(target: LOG_TARGET, "{}: not fused: {reason}", program.origin.label);
    None
}

/// Offers each node to a rule, in order, and replaces its outputs with any that the rule gives.
///
/// The rule sees the earlier nodes as already rewritten, so one sweep carries a change down a whole chain.
fn rewrite_all(
    program: &mut Program,
    rule: impl Fn(&mut Program, &Node) -> Result<Option<Values>>,
) -> Result<()> {
    sweep(program, rule)?;
    program.eliminate_dead_code();
    Ok(())
}

/// Like [`rewrite_all`], but keeps the dead code, and with it what constants were folded from.
fn sweep(program: &mut Program, rule: impl Fn(&mut Program, &Node) -> Result<Option<Values>>) -> Result<()> {
    for id in program.schedule() {
        let Some(node) = program.node(id).cloned() else { continue };
        program.origin = node.origin.clone();
        let replacements = rule(program, &node).map_err(|error| node.origin.locate(error))?;
        for (&old, new) in node.outputs.iter().zip(replacements.into_iter().flatten()) {
            replace(program, old, new);
        }
    }
    Ok(())
}

/// Like [`rewrite_all`], for a rule about the value of a node that has one output.
fn rewrite(
    program: &mut Program,
    rule: impl Fn(&mut Program, ValueId) -> Result<Option<ValueId>>,
) -> Result<()> {
    rewrite_all(program, |program, node| match node.outputs[..] {
        [value] => Ok(rule(program, value)?.map(|new| smallvec![new])),
        _ => Ok(None),
    })
}

/// Like [`rewrite`], for a rule that changes how a value is rounded.
fn rewrite_inexactly(
    program: &mut Program,
    rule: fn(&mut Program, ValueId) -> Result<Option<ValueId>>,
) -> Result<()> {
    if program.cpu.strict {
        return Ok(());
    }
    let sensitive = Sensitive::of(program);
    rewrite(program, |program, value| match sensitive.contains(value) {
        true => Ok(decline(program, "a comparison or another discontinuous op depends on its rounding")),
        false => rule(program, value),
    })
}
