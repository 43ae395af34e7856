//! Gathers and scatters, whose indices an exporter may have computed from the old size.

use super::FreeAxis;
use crate::prelude::*;

impl FreeAxis {
    /// Whether the node outputs indices along the freed axis, which adapt to its size.
    pub(super) fn finds_positions(&self, rewriter: &GraphRewriter, node: &Node) -> bool {
        // A selection such as ArgMax whose output keeps the freed axis ran along another axis.
        let keeps_axis = node.named_outputs().any(|name| !self.varying_axes(rewriter, name).is_empty());
        Properties::FINDS_POSITIONS.hold_for(node) && !(Properties::SELECTS.hold_for(node) && keeps_axis)
    }

    /// Whether the node's indices cover the freed axis only at its old size.
    pub(super) fn has_stale_indices(&self, rewriter: &GraphRewriter, node: &Node) -> bool {
        let is_scatter = node.op_type.starts_with("Scatter");
        let (Some(data), Some(indices), true) =
            (node.input(0), node.input(1), is_scatter || node.op_type.starts_with("Gather"))
        else {
            return false;
        };
        let overwrites = node.attribute("reduction").is_none_or(|reduction| *reduction == "none".into());
        let has_varying_updates =
            node.input(2).is_some_and(|updates| !self.varying_axes(rewriter, updates).is_empty());
        if is_scatter && overwrites && has_varying_updates && !self.reaches(rewriter, data) {
            return true;
        }

        let setting = |name: &str| node.attribute(name).and_then(AttributeValue::as_int).unwrap_or(0);
        let rank = rewriter.rank(data).unwrap_or_default();
        let indexed = if node.op_type.ends_with("ND") {
            let first = usize::try_from(setting("batch_dims")).unwrap_or_default();
            let depth = rewriter.dims(indices).ok().and_then(|shape| shape.last()?.size());
            first..first.saturating_add(depth.unwrap_or(rank))
        } else {
            resolve_axis(setting("axis"), rank).map_or(0..rank, |axis| axis..axis + 1)
        };
        let has_positions = self.trace(rewriter, indices).is_some_and(|trace| trace.has_positions);
        self.varying_axes(rewriter, data).into_iter().any(|(axis, size, layout)| {
            if !indexed.contains(&axis) {
                return is_scatter && !node.is("ScatterND") && !self.reaches(rewriter, indices);
            }
            let old = self.at(&size, self.old).unwrap_or_default();
            let is_merged = old != layout.size;
            match rewriter.ints(indices).as_deref() {
                // A single index from either end means the same at any size, but the last index may have meant -1.
                Ok([index, rest @ ..]) if rest.iter().all(|other| other == index) => {
                    is_merged || *index >= old - 1
                }
                Ok(_) => true,
                // The first of several coordinates is usually a folded `arange(batch)`.
                Err(_) => !has_positions && (is_merged || axis == indexed.start && indexed.len() > 1),
            }
        })
    }
}
