use super::{requantize, single};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::window::ByteConv;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("ConvInteger", conv_integer),
    composite("QLinearConv", q_linear_conv),
    composite("QLinearConv", q_linear_conv).in_domain(MICROSOFT),
];

/// Inputs: the image, the weights, and optionally the zero points of each.
fn conv_integer(node: &mut NodeReader) -> Result<Lowering> {
    let conv = ByteConv::read(node)?;
    lowering(move |to, inputs| {
        let image = to.add(Transpose::ChannelsLast, [inputs.get(0)?])?;
        let zero = inputs.optional(2).map(|zero| single(to, zero)).transpose()?;
        let sums = to.add(conv, [Some(image), Some(inputs.get(1)?), zero, inputs.optional(3)])?;
        to.add(Transpose::ChannelsFirst, [sums])
    })
}

/// The weights are quantised per tensor or per output channel. The bias has the scale of the `i32` accumulators.
fn q_linear_conv(node: &mut NodeReader) -> Result<Lowering> {
    let conv = ByteConv::read(node)?;
    let channels_last = node.flag("channels_last", false)?;
    lowering(move |to, inputs| {
        let image = inputs.get(0)?;
        let image = if channels_last { image } else { to.add(Transpose::ChannelsLast, [image])? };
        let (scale, zero) = (single(to, inputs.get(1)?)?, single(to, inputs.get(2)?)?);
        let sums = to.add(conv, [image, inputs.get(3)?, zero, inputs.get(5)?])?;
        let sums = to.add_bias(sums, inputs.optional(8), Require::OnePerChannel("its bias"))?;
        let scales = to.reshape(inputs.get(4)?, [-1])?;
        let unit = to.times(scale, scales)?;
        let sums = to.add(Require::Broadcasts("w_scale"), [sums, unit])?;
        let y = requantize(to, sums, unit, inputs.get(6)?, inputs.get(7)?)?;
        if channels_last { Ok(y) } else { to.add(Transpose::ChannelsFirst, [y]) }
    })
}
