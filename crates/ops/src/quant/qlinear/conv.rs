use smallvec::smallvec;

use super::{requantize, single};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::shape::Require;
use crate::window::ByteConv;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<ConvInteger>("ConvInteger"),
    operator::<QLinearConv>("QLinearConv"),
    operator::<QLinearConv>("QLinearConv").in_domain(MICROSOFT),
];

/// Inputs: the image, the weights, and optionally the zero points of each.
pub struct ConvInteger(ByteConv);

impl Read for ConvInteger {
    fn read(node: &mut NodeReader) -> Result<Self> {
        ByteConv::read(node).map(Self)
    }
}

impl Lower for ConvInteger {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let image = to.add(Transpose::ChannelsLast, [inputs.get(0)?])?;
        let zero = inputs.optional(2).map(|zero| single(to, zero)).transpose()?;
        let sums = to.add(self.0, [Some(image), Some(inputs.get(1)?), zero, inputs.optional(3)])?;
        Ok(smallvec![to.add(Transpose::ChannelsFirst, [sums])?])
    }
}

/// The weights are quantised per tensor or per output channel. The bias has the scale of the `i32` accumulators.
pub struct QLinearConv {
    conv: ByteConv,
    channels_last: bool,
}

impl Read for QLinearConv {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { conv: ByteConv::read(node)?, channels_last: node.flag("channels_last", false)? })
    }
}

impl Lower for QLinearConv {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let image = inputs.get(0)?;
        let image = if self.channels_last { image } else { to.add(Transpose::ChannelsLast, [image])? };
        let (scale, zero) = (single(to, inputs.get(1)?)?, single(to, inputs.get(2)?)?);
        let mut sums = to.add(self.conv, [image, inputs.get(3)?, zero, inputs.get(5)?])?;
        if let Some(bias) = inputs.optional(8) {
            sums = to.add(Require::OnePerChannel("its bias"), [sums, bias])?;
            sums = to.plus(sums, bias)?;
        }
        let scales = to.reshape(inputs.get(4)?, [-1])?;
        let unit = to.times(scale, scales)?;
        let sums = to.add(Require::Broadcasts("w_scale"), [sums, unit])?;
        let y = requantize(to, sums, unit, inputs.get(6)?, inputs.get(7)?)?;
        Ok(smallvec![if self.channels_last { y } else { to.add(Transpose::ChannelsFirst, [y])? }])
    }
}
