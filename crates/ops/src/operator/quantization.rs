//! What an operator allows `quantize` to do.

use crate::prelude::*;

/// An operator's part in a quantised model.
#[derive(Clone, Copy)]
pub enum Quantization {
    /// It computes in floats, and has no weights.
    None,
    /// It may have weights. The function takes a node and the rank of each input that is a float constant.
    Weighted(fn(&Node, &[Option<usize>]) -> Vec<WeightUse>),
    /// It clamps each element, which the QuantizeLinear after it does for free. Only a clamp at zero commutes with a scale.
    Clamps { commutes_with_scale: bool },
    /// It adds its inputs.
    Sums,
    /// It joins its inputs along the attribute `axis`.
    Joins,
    /// It averages each channel of an image.
    Averages,
    /// It selects from each channel of an image, so its output fits its input's grid.
    Selects,
}

/// One input that is a weight.
#[derive(Clone, Debug, PartialEq)]
pub struct WeightUse {
    pub input: usize,
    /// The axis of the weight that has a scale for each index: that of the output's channels.
    pub axis: usize,
    pub kind: WeightKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WeightKind {
    /// It multiplies the last axis of the first input. If `adds_bias`, input 2 is added to the product as it is.
    Matrix { adds_bias: bool },
    /// It convolves the first input, whose channels are axis 1. Input 2 is the bias.
    Filters(Window),
    /// The node gathers its rows.
    Table,
    /// The standard has no integer form of the operator, so the weight is only stored in fewer bits.
    Stored,
}

/// The geometry of a convolution, for each spatial axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub groups: usize,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub is_padded: bool,
}

impl Quantization {
    pub fn of(node: &Node) -> Self {
        find_for(node)
            .filter(|operator| operator.domain.is_empty())
            .map_or(Self::None, |operator| operator.quantization)
    }
}

impl WeightUse {
    pub fn one(input: usize, axis: usize, kind: WeightKind) -> Vec<Self> {
        vec![Self { input, axis, kind }]
    }
}
