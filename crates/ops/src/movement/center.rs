use super::Pad;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("CenterCropPad", center_crop_pad)];

/// Crops or pads both ends of each axis, to the sizes that the second input gives.
fn center_crop_pad(node: &mut NodeReader) -> Result<Lowering> {
    node.ints_as_input("axes", 2)?;
    lowering(|to, inputs| {
        let (x, wanted, axes) = (inputs.get(0)?, to.cast(inputs.get(1)?, DType::I64)?, inputs.optional(2));
        let shape = to.shape_of(x)?;
        let sizes = axes.map_or(Ok(shape), |axes| to.gather(shape, axes, 0))?;
        let sizes = to.add(Require::SameShape("its list of sizes"), [sizes, wanted])?;
        let growth = to.minus(wanted, sizes)?;
        let before = to.over(growth, 2)?;
        let after = to.minus(growth, before)?;
        let pads = to.concat([before, after], 0)?;
        to.add(Pad::default(), [Some(x), Some(pads), None, axes])
    })
}
