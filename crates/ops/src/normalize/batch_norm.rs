use super::{inverse_deviation, moments};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::shape::{Flatten, Squeeze};

pub(crate) const OPERATORS: &[Operator] = &[operator::<BatchNormalization>("BatchNormalization")
    .adapters(ADAPTERS)
    .settings_from(3)
    .mixes(mixes_all_but_batch)];

/// Inputs: the data, and each channel's scale, bias, mean and variance.
/// Training mode uses the batch's statistics, and also outputs the updated running statistics and the batch's.
pub struct BatchNormalization {
    epsilon: f32,
    momentum: f32,
    trains: bool,
    /// Before opset 9, each position of each channel could have statistics of its own.
    by_position: bool,
}

impl Read for BatchNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let gives_statistics = (1..node.output_count()).any(|output| node.has_output(output));
        let trains = match node.version() {
            ..14 => !node.flag("is_test", false)? && gives_statistics,
            _ => node.flag("training_mode", false)?,
        };
        Ok(Self {
            epsilon: node.float("epsilon")?.unwrap_or(1e-5),
            momentum: node.float("momentum")?.unwrap_or(0.9),
            trains,
            by_position: !node.flag("spatial", true)?,
        })
    }
}

impl BatchNormalization {
    fn batch_statistics(&self, to: &mut Program, x: ValueId, has_channels: bool) -> Result<[ValueId; 2]> {
        let (samples, first) =
            (if has_channels { to.add(Flatten { axis: -1 }, [x])? } else { x }, to.ints([0]));
        let [mean, variance] = moments(to, samples, first)?;
        if to.fact(x).rank() == Some(1) {
            return Ok([mean, variance]);
        }
        Ok([to.add(Squeeze, [mean, first])?, to.add(Squeeze, [variance, first])?])
    }

    fn running(&self, to: &mut Program, old: ValueId, new: ValueId) -> Result<ValueId> {
        let mut weighted = |value: ValueId, weight: f64| {
            to.cast(value, to.dtype(new)).and_then(|value| to.times(value, weight))
        };
        let (kept, added) =
            (weighted(old, self.momentum.into())?, weighted(new, 1.0 - f64::from(self.momentum))?);
        let sum = to.plus(kept, added)?;
        to.cast(sum, to.dtype(old))
    }
}

impl Lower for BatchNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, mut x) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        let has_channels = !self.by_position && to.fact(x).rank() != Some(1);
        if has_channels {
            x = to.add(Transpose::ChannelsLast, [x])?;
        }
        let mut parameter = |input: usize, name| {
            let values = inputs.get(input)?;
            let requirement = if has_channels { Require::OnePerChannel } else { Require::Broadcasts };
            x = to.add(requirement(name), [x, values])?;
            to.cast(values, to.dtype(x))
        };
        let (scale, bias) = (parameter(1, "its scale")?, parameter(2, "its bias")?);
        let given = [parameter(3, "its mean")?, parameter(4, "its variance")?];
        let [mean, variance] = if self.trains { self.batch_statistics(to, x, has_channels)? } else { given };

        let inverse = inverse_deviation(to, variance, self.epsilon)?;
        x = to.minus(x, mean)?;
        x = if self.trains {
            // The statistics of an empty batch are NaN, and must not reach the gradient of the scale.
            let standardized = to.times(x, inverse)?;
            to.times(standardized, scale)?
        } else {
            let factor = to.times(scale, inverse)?;
            to.times(x, factor)?
        };
        x = to.plus(x, bias)?;
        if has_channels {
            x = to.add(Transpose::ChannelsFirst, [x])?;
        }
        let mut outputs: Values = smallvec![to.cast(x, dtype)?];
        if self.trains {
            outputs.extend([
                self.running(to, inputs.get(3)?, mean)?,
                self.running(to, inputs.get(4)?, variance)?,
            ]);
            outputs.extend([to.cast(mean, dtype)?, to.cast(variance, dtype)?]);
        }
        Ok(outputs)
    }
}

const ADAPTERS: &[Adapter] = &[
    up(7, |cx| {
        if cx.int("is_test")? != 0 && cx.node.named_outputs().count() > 1 {
            return cx.lacks("statistics outside training");
        }
        cx.discard("is_test")
    }),
    up(14, |cx| match cx.node.named_outputs().count() {
        ..=1 => Ok(()),
        _ => cx.lacks("such outputs in training"),
    }),
];
