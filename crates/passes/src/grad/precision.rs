//! Differentiating float16 and bfloat16 nodes in float32.
//!
//! A gradient rule takes several steps, and its counts, squares and comparisons are too inexact in 16 bits. So only
//! the values and gradients between nodes stay in half precision, as in PyTorch.

use sardonyx_ops::operator::Gradient;

use crate::prelude::*;

/// Rewrites a half-precision node as a float32 node between Casts. Its outputs must already be inferred.
///
/// An operator without a rule widens its inputs when it is decomposed.
pub fn widened(to: &mut GraphRewriter, node: &Node) -> Option<Vec<Node>> {
    let half = |to: &GraphRewriter, name: &str| to.dtype(name).ok().filter(|dtype| dtype.is_half());
    let has_rule = !matches!(Gradient::of(node), Gradient::OfLowering);
    let rounds_nothing = Properties::REARRANGES.hold_for(node)
        || Properties::FIXES_TYPES.hold_for(node)
        || node.subgraphs().next().is_some();
    if !has_rule || rounds_nothing || node.inputs.iter().all(|name| half(to, name).is_none()) {
        return None;
    }
    let cast = |from: &str, name: &str, dtype: DType| {
        Node::new("Cast", vec![from.into()], vec![name.into()]).with_attribute("to", dtype)
    };
    let (mut wide, mut before, mut after) = (node.clone(), Vec::new(), Vec::new());
    for name in &mut wide.inputs {
        if half(to, name).is_some() {
            let narrow = std::mem::replace(name, to.names.fresh(&format!("{name}_float32")));
            before.push(cast(&narrow, name, DType::F32));
        }
    }
    for name in &mut wide.outputs {
        if let Some(dtype) = half(to, name) {
            let narrow = std::mem::replace(name, to.names.fresh(&format!("{name}_float32")));
            after.push(cast(name, &narrow, dtype));
        }
    }
    Some([before, vec![wide], after].concat())
}
