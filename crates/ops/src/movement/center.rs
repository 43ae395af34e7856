use smallvec::smallvec;

use super::Pad;
use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[operator::<CenterCropPad>("CenterCropPad")];

/// Crops or pads both ends of each axis, to the sizes that the second input gives.
pub struct CenterCropPad;

impl Read for CenterCropPad {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints_as_input("axes", 2)?;
        Ok(Self)
    }
}

impl Lower for CenterCropPad {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (x, wanted, axes) = (inputs.get(0)?, to.cast(inputs.get(1)?, DType::I64)?, inputs.optional(2));
        let shape = to.shape_of(x)?;
        let sizes = axes.map_or(Ok(shape), |axes| to.gather(shape, axes, 0))?;
        let sizes = to.add(Require::SameShape("its list of sizes"), [sizes, wanted])?;
        let growth = to.minus(wanted, sizes)?;
        let before = to.over(growth, 2)?;
        let after = to.minus(growth, before)?;
        let pads = to.concat([before, after], 0)?;
        Ok(smallvec![to.add(Pad::default(), [Some(x), Some(pads), None, axes])?])
    }
}
