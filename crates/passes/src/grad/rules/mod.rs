//! The gradient of each operator that is not written out of others. `g` is the gradient of the output.

mod arithmetic;
mod control;
mod functions;
mod indexing;
mod movement;
mod reductions;
mod resize;
mod windows;

use super::backward::Backward;
use crate::prelude::*;

pub type Rule = fn(&mut Backward) -> Result<()>;

const FAMILIES: [fn(&str) -> Option<Rule>; 8] = [
    arithmetic::rule,
    control::rule,
    functions::rule,
    indexing::rule,
    movement::rule,
    reductions::rule,
    resize::rule,
    windows::rule,
];

pub fn find(node: &Node) -> Option<Rule> {
    FAMILIES.iter().find_map(|rule| rule(&node.op_type)).filter(|_| node.is(&node.op_type))
}

/// Whether a small change of its inputs can change its outputs at all.
pub fn is_differentiable(node: &Node) -> bool {
    const STEPS: [&str; 5] = ["Ceil", "Floor", "Hardmax", "Round", "Sign"];
    const OF_SHAPE_ALONE: [&str; 5] = ["EyeLike", "RandomNormalLike", "RandomUniformLike", "Shape", "Size"];
    !STEPS.iter().chain(&OF_SHAPE_ALONE).any(|name| node.is(name))
}

/// Whether it uses more of one of its inputs than the type.
pub fn reads_elements(node: &Node, input: &str) -> bool {
    !node.is("CastLike") || node.input(0) == Some(input)
}

/// Gives a node the further outputs that its rule needs.
pub fn keep_for_backward(to: &mut GraphRewriter, node: &mut Node) -> Result<()> {
    if node.is("Scan") {
        return control::keep_states(to, node);
    }
    if (node.is("Dropout") || node.is("MaxPool")) && node.output(1).is_none() && node.output(0).is_some() {
        let name = to.names.fresh(&format!("{}_chosen", node.outputs[0]));
        node.outputs.truncate(1);
        node.outputs.push(name);
        // Its order was of no account while nothing used the indices.
        node.remove_attribute("storage_order");
    }
    Ok(())
}
