use crate::generate::Range;
use crate::prelude::*;
use crate::shape::{Shape, Size};

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<GlobalPool>("GlobalAveragePool")
        .quantization(Quantization::Averages)
        .with_properties(Properties::REDUCES),
    operator::<GlobalPool>("GlobalMaxPool").with_properties(Properties::REDUCES),
];

/// Reduces every axis after those of the batch and the channels.
#[derive(Clone, Debug, PartialEq)]
pub struct GlobalPool(pub Reduction);

impl Read for GlobalPool {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(if node.op_type() == "GlobalMaxPool" { Reduction::Max } else { Reduction::Mean }))
    }
}

impl Lower for GlobalPool {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let data = to.add(Require::Image, [inputs.get(0)?])?;
        let axes = match to.fact(data).rank() {
            Some(2) => to.ints([]),
            _ => axes_from(to, data, 2)?,
        };
        Ok(smallvec![to.reduce_over(self.0, data, axes)?])
    }
}

/// A list of the axes of `data` from `first` to the last.
pub(crate) fn axes_from(to: &mut Program, data: ValueId, first: i64) -> Result<ValueId> {
    if let Some(rank) = to.fact(data).rank() {
        return Ok(to.ints(resolve_axis(first, rank)? as i64..rank as i64));
    }
    let shape = to.add(Shape::default(), [data])?;
    let end = if first < 0 { to.scalar(0.0, DType::I64)? } else { to.add(Size, [shape])? };
    let bounds = [to.constant(Tensor::scalar(first)), end, to.scalar(1.0, DType::I64)?];
    to.add(Range::default(), bounds)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn keeps_the_batch_and_the_channels() {
        let data = || [tensor(&[1, 2, 2], [1f32, 2., 3., 5.])];
        assert_eq!(node("GlobalAveragePool", 22).output(data()), tensor(&[1, 2, 1], [1.5f32, 4.]));
        assert_eq!(node("GlobalMaxPool", 22).output(data()), tensor(&[1, 2, 1], [2f32, 5.]));
    }
}
