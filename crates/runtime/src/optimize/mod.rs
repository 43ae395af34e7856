//! Rewrites that make a program faster and keep its results, up to rounding.

mod activations;
mod attention;
mod formulas;
mod halves;
mod layers;
mod layout;
mod pack;
mod pattern;
mod regroup;
mod sensitive;
mod sizes;

pub use pack::Packer;
pub use sensitive::Sensitive;
use smallvec::smallvec;

use crate::prelude::*;

pub fn optimize(program: &mut Program) -> Result<()> {
    // This comes first, while every value that defines a symbol is still there. It takes it that no size
    // overflows, so the general plan does without.
    if program.may_assume() {
        sizes::evaluate_directly(program)?;
    }
    Packer::default().pack(program)?;
    if !program.cpu.strict {
        sensitive::mark_layers(program);
        halves::keep_wide(program)?;
    }
    rewrite(program, regroup::simplify)?;
    rewrite_all(program, layout::sink_transposes)?;
    rewrite_inexactly(program, activations::recognize)?;
    rewrite_inexactly(program, attention::fuse)?;
    rewrite(program, layers::absorb)?;
    formulas::fuse(program)?;
    program.sweep();
    Ok(())
}

/// Offers each node to a rule, in order, and replaces its outputs with any that the rule gives.
///
/// A node sees what became of those before it, so one pass carries a change down a whole chain.
fn rewrite_all(
    program: &mut Program,
    rule: impl Fn(&mut Program, &Node) -> Result<Option<Values>>,
) -> Result<()> {
    for id in program.schedule() {
        let Some(node) = program.node(id).cloned() else { continue };
        program.origin = node.origin.clone();
        let replacements = rule(program, &node).map_err(|error| node.origin.locate(error))?;
        for (&old, new) in node.outputs.iter().zip(replacements.into_iter().flatten()) {
            program.replace(old, new);
        }
    }
    program.sweep();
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
pub fn rewrite_inexactly(
    program: &mut Program,
    rule: fn(&mut Program, ValueId) -> Result<Option<ValueId>>,
) -> Result<()> {
    if program.cpu.strict {
        return Ok(());
    }
    let sensitive = Sensitive::of(program);
    rewrite(program, |program, value| if sensitive.contains(value) { Ok(None) } else { rule(program, value) })
}
