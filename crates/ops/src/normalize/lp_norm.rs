use smallvec::smallvec;

use crate::prelude::*;
use crate::reduce::Reduction;

pub(crate) const OPERATORS: &[Operator] = &[operator::<LpNormalization>("LpNormalization")];

/// Divides by the norm along an axis. Zeros stay zeros.
pub struct LpNormalization {
    axis: i64,
    norm: Reduction,
}

impl Read for LpNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let norm = match node.int("p")?.unwrap_or(2) {
            1 => Reduction::L1,
            2 => Reduction::L2,
            other => bail!(Invalid, "its attribute \"p\" is {other}, but must be 1 or 2"),
        };
        Ok(Self { axis: node.int("axis")?.unwrap_or(-1), norm })
    }
}

impl Lower for LpNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let norm = to.reduce(self.norm, x, [self.axis])?;
        let is_zero = to.equal(norm, 0)?;
        // A 0 / 0 that is not selected would still reach the gradient.
        let divisor = to.select(is_zero, 1, norm)?;
        let quotient = to.over(x, divisor)?;
        let result = to.select(is_zero, 0, quotient)?;
        Ok(smallvec![to.cast(result, to.dtype(inputs.get(0)?))?])
    }
}
