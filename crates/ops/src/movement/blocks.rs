//! DepthToSpace and SpaceToDepth (pixel shuffle).

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("DepthToSpace", blocks).with_properties(Properties::SELECTS),
    composite("SpaceToDepth", blocks).with_properties(Properties::SELECTS),
];

/// Moves data between channels and square blocks of pixels, in either direction.
fn blocks(node: &mut NodeReader) -> Result<Lowering> {
    let side = node.required("blocksize", NodeReader::int)?;
    ensure!((1..1 << 30).contains(&side), "its blocksize cannot be {side}");
    // Mode CRD: whether the pixels of one block are adjacent channels.
    let is_channel_major = node.choice("mode", &[("DCR", false), ("CRD", true)])?;
    let to_space = node.op_type() == "DepthToSpace";
    lowering(move |to, inputs| {
        let x = to.add(Require::Shape("its input", vec![None; 4]), [inputs.get(0)?])?;
        let batch = to.size_of(x, 0)?;
        let [channels, height, width] = [to.size_of(x, 1)?, to.size_of(x, 2)?, to.size_of(x, 3)?];
        let (split, order, shape) = if to_space {
            let channels = to.share_of(x, 1, side * side)?;
            let (split, order) = match is_channel_major {
                true => (sizes![batch, channels, side, side, height, width], [0, 1, 4, 2, 5, 3]),
                false => (sizes![batch, side, side, channels, height, width], [0, 3, 4, 1, 5, 2]),
            };
            (split, order, [batch, channels, to.times(height, side)?, to.times(width, side)?])
        } else {
            let (height, width) = (to.share_of(x, 2, side)?, to.share_of(x, 3, side)?);
            let order = if is_channel_major { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
            let shape = [batch, to.times(channels, side * side)?, height, width];
            (sizes![batch, channels, height, side, width, side], order, shape)
        };
        let split = to.reshape(x, split)?;
        let moved = to.permute(split, &order)?;
        to.reshape(moved, shape)
    })
}
