//! Operator properties (traits), which passes query instead of keeping lists of operator names.

use crate::prelude::*;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Properties: u16 {
        /// The operator is an element-wise function of its only input, and so commutes with a transpose.
        const IS_POINTWISE = 1;
        /// The operator only picks, moves or compares elements, so any type that holds them all gives the same result.
        const SELECTS = 1 << 1;
        /// The output holds each input element exactly once, so the gradient sums nothing.
        const REARRANGES = 1 << 2 | Self::SELECTS.bits();
        /// The operator keeps the elements in order, and changes only the shape.
        const RESHAPES = 1 << 3 | Self::REARRANGES.bits();
        /// Computing in a wider integer type gives the same low bits.
        const WRAPS_AROUND = 1 << 4;
        /// The operator computes in floats even when its inputs are integers.
        const COMPUTES_IN_FLOATS = 1 << 5;
        /// The output's type is not the input's, or the operator reads bits, so it cannot run in a wider type.
        const FIXES_TYPES = 1 << 6;
        /// The operator consumes the whole of each axis that it removes, whatever the size of that axis.
        const REDUCES = 1 << 7;
        /// The output holds indices along an axis.
        const FINDS_POSITIONS = 1 << 8;
        /// Two nodes with the same inputs may give different results.
        const IS_RANDOM = 1 << 9;
        /// The output's shape depends on the values of float inputs, such as Resize's scales.
        const IS_SIZED_BY_FLOATS = 1 << 10;
        /// The operator is a recurrent layer, whose inputs 5 and 6 are the initial states.
        const IS_RECURRENT = 1 << 11;
    }
}

impl Properties {
    /// Whether a node's operator has these properties.
    pub fn hold_for(self, node: &Node) -> bool {
        find_for(node).is_some_and(|operator| operator.properties.contains(self))
    }
}

/// The inputs of a node that are [settings](Operator::first_setting).
pub fn settings(node: &Node) -> &[String] {
    find_for(node).and_then(|operator| node.inputs.get(operator.first_setting..)).unwrap_or_default()
}

/// Whether an output element depends on other indices along an axis of the first input. Takes the axis and the rank.
pub type AxisTest = fn(&dyn Writer, &Node, usize, usize) -> Result<bool>;

pub fn mixes_nothing(_: &dyn Writer, _: &Node, _axis: usize, _rank: usize) -> Result<bool> {
    Ok(false)
}

pub fn mixes_all_but_batch(_: &dyn Writer, _: &Node, axis: usize, _rank: usize) -> Result<bool> {
    Ok(axis > 0)
}

/// Whether the constant `axes` holds this axis. Without such an input, every axis counts.
pub fn is_listed_axis(graph: &dyn Writer, axes: Option<&str>, axis: usize, rank: usize) -> Result<bool> {
    axes.map_or(Ok(true), |axes| Ok(resolve_axes(&graph.ints(axes)?, rank)?.contains(&axis)))
}
