use super::heads::sizes_of;
use crate::prelude::*;
use crate::window::Conv;

pub(crate) const OPERATORS: &[Operator] = &[composite("CausalConvWithState", causal_conv_with_state)];

/// A causal depthwise convolution. Inputs: the data, the weights, and optionally a bias and the past samples.
/// The second output is the past samples for the next call.
fn causal_conv_with_state(node: &mut NodeReader) -> Result<Lowering> {
    let dilation = node.int("dilation")?.unwrap_or(1);
    ensure!((1..=1 << 30).contains(&dilation), "its dilation cannot be {dilation}");
    let is_activated = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;

    lowering(move |to, inputs| {
        let (x, weights) = (inputs.get(0)?, inputs.get(1)?);
        let (channels, taps) = (to.known_size(weights, 0)?, to.known_size(weights, 2)?);
        ensure!(taps > 0, "its kernel is empty");
        let ([batch, _, length], history) =
            (sizes_of(to, x, "its input")?, (taps - 1).saturating_mul(dilation as usize));
        let zero = to.scalar(0.0, to.dtype(x))?;
        let past = match inputs.optional(3) {
            Some(past) => {
                to.add(Require::Shape("past_state", vec![None, Some(channels), Some(history)]), [past])?
            }
            None => to.expand(zero, sizes![batch, channels as i64, history as i64])?,
        };
        // Conv needs at least one full window, so an empty input is padded by one position, which is sliced off again.
        let shortfall = to.minus(1, length)?;
        let shortfall = to.max(shortfall, 0)?;
        let filler = to.expand(zero, sizes![batch, channels as i64, shortfall])?;
        let all = to.concat([past, x, filler], 2)?;
        let wide = to.widen(all)?;
        let conv = Conv::unpadded(channels.max(1), &[dilation as usize]);
        let mut result = to.add(conv, [Some(wide), Some(weights), inputs.optional(2)])?;
        if is_activated {
            result = to.map(UnaryFn::Silu, result)?;
        }
        let (result, end) = (to.slice(result, 2, 0, length)?, to.plus(length, history as i64)?);
        Ok(smallvec![to.cast(result, to.dtype(x))?, to.slice(all, 2, length, end)?])
    })
}
