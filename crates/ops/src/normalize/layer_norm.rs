use smallvec::smallvec;

use super::{inverse_deviation, moments};
use crate::elementwise::Combine;
use crate::prelude::*;
use crate::reduce::axes_from;
use crate::shape::Require;

/// Takes the data, a scale and optionally a bias. Gives the result, the mean and the inverse deviation.
pub struct LayerNormalization {
    axis: i64,
    epsilon: f32,
    /// The type of the last two outputs. The arithmetic is never narrower than the data or than `f32`.
    stash_type: DType,
}

impl Read for LayerNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let stash_type = node.dtype("stash_type")?.unwrap_or(DType::F32);
        ensure!(stash_type.is_float(), "its stash_type is {stash_type}, which is no float");
        Ok(Self {
            axis: node.int("axis")?.unwrap_or(-1),
            epsilon: node.float("epsilon")?.unwrap_or(1e-5),
            stash_type,
        })
    }
}

impl Lower for LayerNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, x) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        let mut x = to.add(Require::Axis(self.axis), [x])?;
        for (input, name) in [(1, "Scale"), (2, "B")] {
            if let Some(term) = inputs.optional(input) {
                x = to.add(Require::Broadcasts(name), [x, term])?;
            }
        }
        let axes = axes_from(to, x, self.axis)?;
        let [mean, variance] = moments(to, x, axes)?;
        let inverse = inverse_deviation(to, variance, self.epsilon)?;
        let centred = to.add(Combine::SUB, [x, mean])?;
        let mut result = to.add(Combine::MUL, [centred, inverse])?;
        for (input, combine) in [(1, Combine::MUL), (2, Combine::ADD)] {
            if let Some(term) = inputs.optional(input) {
                let term = to.widen(term)?;
                result = to.add(combine, [result, term])?;
            }
        }
        Ok(smallvec![
            to.cast(result, dtype)?,
            to.cast(mean, self.stash_type)?,
            to.cast(inverse, self.stash_type)?
        ])
    }
}
