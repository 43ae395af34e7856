//! LpPool and GlobalLpPool: the p-norm of each window, or of each whole channel.

use super::pool::{Pool, pool, versions};
use crate::prelude::*;
use crate::reduce::GlobalPool;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("GlobalLpPool", lp_pool).adapters(&[WHOLE_ORDER]).with_properties(Properties::REDUCES),
    pool(composite("LpPool", lp_pool)).adapters(&[
        WHOLE_ORDER,
        down(18, versions::pad_for_ceiling),
        down(22, versions::drop_empty_windows),
    ]),
];

fn lp_pool(node: &mut NodeReader) -> Result<Lowering> {
    let order = match node.version() {
        1 => node.float("p")?.map_or(2.0, f64::from),
        _ => node.int("p")?.map_or(2.0, |order| order as f64),
    };
    ensure!(order > 0.0, "its attribute \"p\" is {order}, but must be positive");
    // The sum pool over the windows, or `None` for GlobalLpPool.
    let sums = (node.op_type() == "LpPool").then(|| Pool::read(node)).transpose()?;
    lowering(move |to, inputs| {
        let given = inputs.get(0)?;
        let x = if matches!(order, 1.0 | 2.0) { to.widen(given)? } else { to.cast(given, DType::F64)? };
        let norms = match sums {
            None => of_whole_channels(to, x, order)?,
            Some(sums) => {
                let powers = raise_magnitudes(to, x, order)?;
                let sums = to.add(sums, [powers])?;
                raise(to, sums, order.recip())?
            }
        };
        to.cast(norms, to.dtype(given))
    })
}

/// `x^exponent`, with cheaper ops than Pow for the L1 and L2 norms.
fn raise(to: &mut Program, x: ValueId, exponent: f64) -> Result<ValueId> {
    match exponent {
        0.5 => to.map(UnaryFn::Sqrt, x),
        1.0 => Ok(x),
        2.0 => to.map(UnaryFn::Square, x),
        _ => to.power(x, exponent),
    }
}

/// `|x|^order`. A square needs no Abs, whose kink would spoil the second derivative at 0.
fn raise_magnitudes(to: &mut Program, x: ValueId, order: f64) -> Result<ValueId> {
    let base = if order == 2.0 { x } else { to.map(UnaryFn::Abs, x)? };
    raise(to, base, order)
}

/// GlobalLpPool. Dividing by the largest magnitude first keeps the powers in range.
fn of_whole_channels(to: &mut Program, x: ValueId, order: f64) -> Result<ValueId> {
    let magnitudes = to.map(UnaryFn::Abs, x)?;
    let largest = to.add(GlobalPool(Reduction::Max), [magnitudes])?;
    let (is_positive, is_finite) = (to.less(0, largest)?, to.less(largest, f64::INFINITY)?);
    let is_usable = to.and(is_positive, is_finite)?;
    let scale = to.select(is_usable, largest, 1)?;
    let scaled = to.over(x, scale)?;
    let powers = raise_magnitudes(to, scaled, order)?;
    let sums = to.add(GlobalPool(Reduction::Sum), [powers])?;
    let norms = to.unless_zero(sums, |to, sums| raise(to, sums, order.recip()))?;
    to.times(norms, scale)
}

/// The first version has a float for `p`.
const WHOLE_ORDER: Adapter = up(2, |cx| {
    let order = cx.float("p")?;
    if order.fract() == 0.0 {
        cx.set("p", order as i64);
    }
    Ok(())
});
