//! Finds the values whose rounding no rewrite may change.
//!
//! A comparison, a floor, an ArgMax or a cast to integers turns a difference in the last bit into another result.
//! The inputs of such an op are therefore computed as they are without optimisation, from the nearest matrix product or convolution
//! on. Going further back would cost every classifier that ends in ArgMax its fusions, and protect nothing: a sum
//! of thousands of rounded terms already differs from one engine or processor to the next.

use std::collections::HashSet;
use std::sync::Arc;

use sardonyx_kernels::pointwise::BinaryFn;
use sardonyx_ops::elementwise::Where;
use sardonyx_ops::linear::Layer;

use super::patterns::{Pattern, binary, commutative, scalar};
use crate::prelude::*;

pub struct Sensitive(HashSet<ValueId>);

impl Sensitive {
    pub fn of(program: &Program) -> Self {
        let mut found =
            Self(program.outputs().iter().copied().filter(|_| program.has_sensitive_outputs).collect());
        for node in program.schedule().into_iter().rev().filter_map(|id| program.node(id)) {
            if is_discontinuous(program, node) || (found.any_of(&node.outputs) && !node.op.is_contraction()) {
                found.0.extend(node.inputs.present().filter(|&input| program.dtype(input).is_float()));
            }
        }
        found.0.retain(|&value| program.dtype(value).is_float());
        found
    }

    pub fn contains(&self, value: ValueId) -> bool {
        self.0.contains(&value)
    }

    pub fn any_of(&self, values: &[ValueId]) -> bool {
        values.iter().any(|&value| self.contains(value))
    }

    /// Whether the outputs of a node's body are sensitive. Those of a loop's body are its next inputs too.
    pub fn covers_body(&self, node: &Node, body: &Body) -> bool {
        self.any_of(&node.outputs) || has_sensitive_inputs(body)
    }
}

/// Turns off Winograd convolution and bias merging in the layers whose outputs are sensitive.
pub fn mark_layers(program: &mut Program) {
    let sensitive = Sensitive::of(program);
    for id in program.schedule() {
        let node = program.node(id).filter(|node| sensitive.any_of(&node.outputs));
        if let Some(mut layer) = node.and_then(|node| node.op.downcast::<Layer>()).cloned() {
            layer.strict = true;
            program.set_op(id, Arc::new(layer));
        }
    }
}

fn has_sensitive_inputs(body: &Body) -> bool {
    Sensitive::of(&body.program).any_of(body.program.inputs())
}

fn is_discontinuous(program: &Program, node: &Node) -> bool {
    match node.op.bodies() {
        bodies if !bodies.is_empty() => bodies.into_iter().any(has_sensitive_inputs),
        _ => {
            program.ask(node, |op, cx| op.is_discontinuous(cx))
                && !node
                    .outputs
                    .first()
                    .is_some_and(|&test| tests_for_nan(program, test) || is_kink(program, test))
        }
    }
}

fn tests_for_nan(program: &Program, test: ValueId) -> bool {
    binary(BinaryFn::Equal, "x", "x").find(program, test).is_some()
}

/// Whether `test` is the comparison in `Where(x < 0, slope * x, x)`, whose branches meet at zero.
fn is_kink(program: &Program, test: ValueId) -> bool {
    let is_zero = |value: ValueId| program.fact(value).scalar() == Some(0.0);
    let against_zero = |order: BinaryFn| commutative(order, "x", scalar(0.0));
    let found = against_zero(BinaryFn::Less).or(against_zero(BinaryFn::AtMost)).find(program, test);
    let Some(x) = found.map(|found| found["x"]) else { return false };
    let vanishes = |branch: ValueId| {
        branch == x
            || is_zero(branch)
            || commutative(BinaryFn::Mul, "x", "slope").matches(program, branch).any(|found| found["x"] == x)
    };
    let chooses = |user: &Node| user.op.is::<Where>() && user.inputs.present().skip(1).all(vanishes);
    program.uses(test) == 1 && program.sample_users(test).any(chooses)
}
