use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use super::moments;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<MeanVarianceNormalization>("MeanVarianceNormalization")
        .adapters(&[up(13, spell_out_axes), down(29, spell_out_axes)])
        .mixes(mixes_all_but_batch)];

pub struct MeanVarianceNormalization {
    /// The axes to normalise over. An empty list means all axes.
    axes: Ints,
    /// Added to the standard deviation, not to the variance.
    epsilon: f32,
    /// The experimental operator from before opset 9 could subtract the mean alone.
    divides: bool,
}

impl Read for MeanVarianceNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let usual: &[i64] = if node.flag("across_channels", false)? { &[0, 1, 2, 3] } else { &[0, 2, 3] };
        let (axes, divides) =
            (node.ints("axes")?.unwrap_or(usual).into(), node.flag("normalize_variance", true)?);
        Ok(Self { axes, epsilon: node.float("epsilon")?.unwrap_or(1e-9), divides })
    }
}

impl Lower for MeanVarianceNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let axes = if self.axes.is_empty() { to.ints(0..to.rank(x)? as i64) } else { to.ints(self.axes) };
        let [mean, variance] = moments(to, x, axes)?;
        // Avoid the square root of 0, whose gradient is infinite.
        let (centred, is_flat) = (to.minus(x, mean)?, to.equal(variance, 0)?);
        let positive = to.select(is_flat, 1, variance)?;
        let root = to.map(UnaryFn::Sqrt, positive)?;
        let deviation = to.select(is_flat, 0, root)?;
        let divisor = to.plus(deviation, self.epsilon)?;
        let result = if self.divides { to.over(centred, divisor)? } else { centred };
        Ok(smallvec![to.cast(result, to.dtype(inputs.get(0)?))?])
    }
}

/// Makes the default `axes` explicit, because the standard's function body for version 13 fails without them.
fn spell_out_axes(cx: &mut Rewrite) -> Result<()> {
    let axes = cx.list("axes").unwrap_or(vec![0, 2, 3]);
    cx.set("axes", axes);
    Ok(())
}
