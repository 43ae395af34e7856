//! LpPool and GlobalLpPool: the p-norm of each window, or of each whole channel.

use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use super::pool::{Pool, pool, versions};
use crate::prelude::*;
use crate::reduce::{GlobalPool, Reduction};

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<LpPool>("GlobalLpPool").adapters(&[WHOLE_ORDER]).that(Properties::REDUCES),
    pool::<LpPool>("LpPool").adapters(&[
        WHOLE_ORDER,
        down(18, versions::pad_for_ceiling),
        down(22, versions::drop_empty_windows),
    ]),
];

pub struct LpPool {
    order: f64,
    /// The sum pool over the windows, or `None` for GlobalLpPool.
    sums: Option<Pool>,
}

impl Read for LpPool {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let order = match node.version() {
            1 => node.float("p")?.map_or(2.0, f64::from),
            _ => node.int("p")?.map_or(2.0, |order| order as f64),
        };
        ensure!(order > 0.0, "its attribute \"p\" is {order}, but must be positive");
        Ok(Self { order, sums: (node.op_type() == "LpPool").then(|| Pool::read(node)).transpose()? })
    }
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
    // Avoid the root of 0, whose gradient is infinite.
    let is_zero = to.equal(sums, 0)?;
    let positive = to.select(is_zero, 1, sums)?;
    let roots = raise(to, positive, order.recip())?;
    let norms = to.select(is_zero, 0, roots)?;
    to.times(norms, scale)
}

impl Lower for LpPool {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let given = inputs.get(0)?;
        let x = if matches!(self.order, 1.0 | 2.0) { to.widen(given)? } else { to.cast(given, DType::F64)? };
        let norms = match self.sums {
            None => of_whole_channels(to, x, self.order)?,
            Some(sums) => {
                let powers = raise_magnitudes(to, x, self.order)?;
                let sums = to.add(sums, [powers])?;
                raise(to, sums, self.order.recip())?
            }
        };
        Ok(smallvec![to.cast(norms, to.dtype(given))?])
    }
}

/// The first version has a float for `p`.
const WHOLE_ORDER: Adapter = up(2, |cx| {
    let order = cx.float("p")?;
    if order.fract() == 0.0 {
        cx.set("p", order as i64);
    }
    Ok(())
});
