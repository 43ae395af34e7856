//! ONNX Runtime's contrib forerunners of standard operators, which tf2onnx and older PyTorch emit.

use smallvec::smallvec;

use crate::generate::Range;
use crate::movement::Pad;
use crate::order::Unique;
use crate::prelude::*;
use crate::shape::{Require, Unsqueeze};
use crate::sizes;
use crate::window::Conv;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<DynamicConvTranspose>("ConvTransposeWithDynamicPads").in_domain(MICROSOFT),
    operator::<ExpandDims>("ExpandDims").in_domain(MICROSOFT),
    operator::<FlatPad>("Pad").in_domain(MICROSOFT),
    operator::<UnitRange>("Range").in_domain(MICROSOFT),
    operator::<UnsortedUnique>("Unique").in_domain(MICROSOFT),
];

/// A transposed convolution that takes its pads as its third input, and its bias as its fourth.
pub struct DynamicConvTranspose(Conv);

impl Read for DynamicConvTranspose {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let pads_itself = node.string("auto_pad")?.is_some_and(|padding| padding != "NOTSET");
        ensure!(!pads_itself || !node.has_input(2), "it has both pads and an auto_pad");
        Conv::read(node).map(Self)
    }
}

impl Lower for DynamicConvTranspose {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut y = to.add(self.0, [inputs.get(0)?, inputs.get(1)?])?;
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
        Ok(smallvec![y])
    }
}

/// An Unsqueeze of one axis.
pub struct ExpandDims;

impl Read for ExpandDims {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for ExpandDims {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let axis = to.to_scalar(inputs.get(1)?, "its axis")?;
        let axes = to.vector(sizes![axis])?;
        Ok(smallvec![to.add(Unsqueeze, [inputs.get(0)?, axes])?])
    }
}

/// A Pad whose pads may be a matrix of one row.
pub struct FlatPad(Pad);

impl Read for FlatPad {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Pad::read(node).map(Self)
    }
}

impl Lower for FlatPad {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let pads = to.vector([inputs.get(1)?])?;
        Ok(smallvec![to.add(self.0, [Some(inputs.get(0)?), Some(pads), inputs.optional(2)])?])
    }
}

/// A Range whose step is 1 by default.
pub struct UnitRange;

impl Read for UnitRange {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for UnitRange {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (start, limit) = (inputs.get(0)?, inputs.get(1)?);
        let step = inputs.optional(2).map_or_else(|| to.scalar(1.0, to.dtype(start)), Ok)?;
        Ok(smallvec![to.add(Range::default(), [start, limit, step])?])
    }
}

/// Outputs: a vector's unique elements in order of first occurrence, the inverse indices, and the counts.
pub struct UnsortedUnique;

impl Read for UnsortedUnique {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for UnsortedUnique {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.add(Require::Shape("its input", vec![None]), [inputs.get(0)?])?;
        let mut outputs = Box::new(Unique::UNSORTED).lower(to, &Inputs::from_iter([x]))?;
        outputs.remove(1);
        Ok(outputs)
    }
}
