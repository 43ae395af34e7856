use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("LpNormalization", lp_normalization)];

/// Divides by the norm along an axis. Zeros stay zeros.
fn lp_normalization(node: &mut NodeReader) -> Result<Lowering> {
    let norm = match node.int("p")?.unwrap_or(2) {
        1 => Reduction::L1,
        2 => Reduction::L2,
        other => bail!(Invalid, "its attribute \"p\" is {other}, but must be 1 or 2"),
    };
    let axis = node.int("axis")?.unwrap_or(-1);
    lowering_in_f32(move |to, inputs| {
        let x = inputs.get(0)?;
        let norm = to.reduce(norm, x, [axis])?;
        to.unless_zero(norm, |to, norm| to.over(x, norm))
    })
}
