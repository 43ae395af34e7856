use super::moments;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[composite("MeanVarianceNormalization", mean_variance_normalization)
        .adapters(&[up(13, spell_out_axes), down(29, spell_out_axes)])
        .mixes(mixes_all_but_batch)];

fn mean_variance_normalization(node: &mut NodeReader) -> Result<Lowering> {
    let usual: &[i64] = if node.flag("across_channels", false)? { &[0, 1, 2, 3] } else { &[0, 2, 3] };
    // An empty list means all axes.
    let axes = Ints::from(node.ints("axes")?.unwrap_or(usual));
    // The experimental operator from before opset 9 could subtract the mean alone.
    let divides = node.flag("normalize_variance", true)?;
    // Added to the standard deviation, not to the variance.
    let epsilon = node.float("epsilon")?.unwrap_or(1e-9);
    lowering_in_f32(move |to, inputs| {
        let x = inputs.get(0)?;
        let axes = if axes.is_empty() { to.ints(0..to.rank(x)? as i64) } else { to.ints(axes) };
        let [mean, variance] = moments(to, x, axes)?;
        let centred = to.minus(x, mean)?;
        let deviation = to.unless_zero(variance, |to, variance| to.map(UnaryFn::Sqrt, variance))?;
        let divisor = to.plus(deviation, epsilon)?;
        if divides { to.over(centred, divisor) } else { Ok(centred) }
    })
}

/// Makes the default `axes` explicit, because the standard's function body for version 13 fails without them.
fn spell_out_axes(cx: &mut Rewrite) -> Result<()> {
    let axes = cx.list("axes").unwrap_or(vec![0, 2, 3]);
    cx.set("axes", axes);
    Ok(())
}
