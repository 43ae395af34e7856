//! ONNX Runtime's contrib forerunners of standard operators, which tf2onnx and older PyTorch emit.

use crate::generate::Range;
use crate::movement::Pad;
use crate::order::Unique;
use crate::prelude::*;
use crate::shape::Unsqueeze;
use crate::window::Conv;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("ConvTransposeWithDynamicPads", dynamic_conv_transpose).in_domain(MICROSOFT),
    composite("ExpandDims", |_| lowering(expand_dims)).in_domain(MICROSOFT),
    composite("Pad", flat_pad).in_domain(MICROSOFT),
    composite("Range", |_| lowering(unit_range)).in_domain(MICROSOFT),
    composite("Unique", |_| lowering(unsorted_unique)).in_domain(MICROSOFT),
];

/// A transposed convolution that takes its pads as its third input, and its bias as its fourth.
fn dynamic_conv_transpose(node: &mut NodeReader) -> Result<Lowering> {
    let pads_itself = node.string("auto_pad")?.is_some_and(|padding| padding != "NOTSET");
    ensure!(!pads_itself || !node.has_input(2), "it has both pads and an auto_pad");
    let conv = Conv::read(node)?;
    lowering(move |to, inputs| {
        let mut y = to.add(conv, [inputs.get(0)?, inputs.get(1)?])?;
        let rank = to.rank(y)? as i64;
        if let Some(pads) = inputs.optional(2) {
            let (cuts, axes) = (to.minus(0, pads)?, to.ints(2..rank));
            y = to.add(Pad::default(), [Some(y), Some(cuts), None, Some(axes)])?;
        }
        if let Some(bias) = inputs.optional(3) {
            y = to.add(Require::OnePer("its bias", 1), [y, bias])?;
            let bias = to.unsqueeze(bias, 1..rank - 1)?;
            y = to.plus(y, bias)?;
        }
        Ok(y)
    })
}

/// An Unsqueeze of one axis.
fn expand_dims(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let axis = to.to_scalar(inputs.get(1)?, "its axis")?;
    let axes = to.vector(sizes![axis])?;
    to.add(Unsqueeze, [inputs.get(0)?, axes])
}

/// A Pad whose pads may be a matrix of one row.
fn flat_pad(node: &mut NodeReader) -> Result<Lowering> {
    let pad = Pad::read(node)?;
    lowering(move |to, inputs| {
        let pads = to.vector([inputs.get(1)?])?;
        to.add(pad, [Some(inputs.get(0)?), Some(pads), inputs.optional(2)])
    })
}

/// A Range whose step is 1 by default.
fn unit_range(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let (start, limit) = (inputs.get(0)?, inputs.get(1)?);
    let step = inputs.optional(2).map_or_else(|| to.scalar(1.0, to.dtype(start)), Ok)?;
    to.add(Range::default(), [start, limit, step])
}

/// Outputs: a vector's unique elements in order of first occurrence, the inverse indices, and the counts.
fn unsorted_unique(to: &mut Program, inputs: &Inputs) -> Result<Values> {
    let x = to.add(Require::Shape("its input", vec![None]), [inputs.get(0)?])?;
    let mut outputs = to.add_all(Unique::UNSORTED, [x])?;
    outputs.remove(1);
    Ok(outputs)
}
