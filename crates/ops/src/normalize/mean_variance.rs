use sardonyx_kernels::pointwise::Unary;
use smallvec::smallvec;

use super::moments;
use crate::prelude::*;

pub struct MeanVarianceNormalization {
    /// None means all.
    axes: Ints,
    /// It is added to the deviation, and not to the variance.
    epsilon: f32,
}

impl Read for MeanVarianceNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let axes = node.ints("axes")?.unwrap_or(&[0, 2, 3]).into();
        Ok(Self { axes, epsilon: node.float("epsilon")?.unwrap_or(1e-9) })
    }
}

impl Lower for MeanVarianceNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let axes = if self.axes.is_empty() { to.ints(0..to.rank(x)? as i64) } else { to.ints(self.axes) };
        let [mean, variance] = moments(to, x, axes)?;
        let (centred, deviation) = (to.minus(x, mean)?, to.map(Unary::Sqrt, variance)?);
        let divisor = to.plus(deviation, self.epsilon)?;
        let result = to.over(centred, divisor)?;
        Ok(smallvec![to.cast(result, to.dtype(inputs.get(0)?))?])
    }
}
