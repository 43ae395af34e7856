use crate::indexing::grad_by_tracing;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Tile", |_| lowering(tile))
    .gradient(|cx| cx.set_grad(0, grad_by_tracing))
    .with_properties(Properties::SELECTS)];

/// Inputs: the data, and the number of repeats along each axis. Opset 1 takes one count and its axis instead.
fn tile(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let (x, mut repeats) = (inputs.get(0)?, inputs.get(1)?);
    let rank = to.rank(x)?;
    if let Some(axis) = inputs.optional(2) {
        let axis = to.to_scalar(axis, "its axis")?;
        let axis = resolve_axis(to.known_ints(axis)?[0], rank)?;
        let count = to.to_scalar(repeats, "its count of tiles")?;
        repeats = to.vector((0..rank).map(|at| if at == axis { count.into() } else { Term::Integer(1) }))?;
    }
    let repeats = to.add(Require::Shape("its list of repeats", vec![Some(rank)]), [repeats])?;
    let mut spread = Vec::new();
    for axis in 0..rank as i64 {
        spread.extend([to.gather(repeats, axis, 0)?.into(), Term::Integer(1)]);
    }
    let spaced = to.unsqueeze(x, (0..rank as i64).map(|axis| 2 * axis))?;
    let (copies, shape) = (to.expand(spaced, spread)?, to.shape_of(x)?);
    let shape = to.times(shape, repeats)?;
    to.reshape(copies, [shape])
}
