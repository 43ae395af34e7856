use super::{NonZero, grad_by_tracing};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Compress", compress)
    .adapters(&[down(11, axis_from_front)])
    .gradient(|cx| cx.set_grad(0, grad_by_tracing))
    .with_properties(Properties::SELECTS)];

/// Keeps the slices along `axis` where the condition is true. Without an axis, the data is flattened first.
fn compress(node: &mut NodeReader) -> Result<Lowering> {
    let axis = node.int("axis")?;
    lowering(move |to, inputs| {
        let x = if axis.is_some() { inputs.get(0)? } else { to.reshape(inputs.get(0)?, [-1])? };
        let condition = to.add(Require::Shape("its condition", vec![None]), [inputs.get(1)?])?;
        let places = to.add(NonZero, [condition])?;
        let places = to.squeeze(places, [0])?;
        to.gather(x, places, axis.unwrap_or(0))
    })
}
