use smallvec::smallvec;

use crate::prelude::*;
use crate::shape::Require;

/// Takes indices, the size of a new axis, and the two elements for off and on.
pub struct OneHot {
    axis: i64,
    /// Before opset 11, a negative index is simply out of range.
    counts_from_end: bool,
}

impl Read for OneHot {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(-1), counts_from_end: node.version() >= 11 })
    }
}

impl Lower for OneHot {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let indices = to.cast(inputs.get(0)?, DType::I64)?;
        let mut indices = to.unsqueeze(indices, [self.axis])?;
        let depth = to.one_number(inputs.get(1)?, "its depth")?;
        let depth = to.cast(depth, DType::I64)?;
        if self.counts_from_end {
            let (is_negative, wrapped) = (to.less(indices, 0)?, to.plus(indices, depth)?);
            indices = to.select(is_negative, wrapped, indices)?;
        }
        let rank = if self.axis == -1 { 1 } else { to.rank(indices)? };
        let classes = to.positions(depth, rank - 1 - resolve_axis(self.axis, rank)?)?;
        let values = to.add(Require::Shape("its list of values", vec![Some(2)]), [inputs.get(2)?])?;
        let (is_on, off, on) =
            (to.equal(indices, classes)?, to.gather(values, 0, 0)?, to.gather(values, 1, 0)?);
        Ok(smallvec![to.select(is_on, on, off)?])
    }
}
