use super::grad_by_tracing;
use super::{resolve_tuples, split_tuples};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<GatherND>("GatherND")
        .adapters(&[super::versions::WIDE_INDICES])
        .gradient(|cx| cx.set_grad(0, grad_by_tracing)),
    operator::<GatherND>("GatherND").in_domain(MICROSOFT),
];

/// Inputs: the data, and indices whose last axis holds tuples that each select a slice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatherND {
    /// `batch_dims`: the number of leading axes that the data and the indices share.
    pub batch_axes: usize,
}

impl Read for GatherND {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let count = node.int("batch_dims")?.unwrap_or(0);
        let negative = |_| err!(Invalid, "its attribute \"batch_dims\" is {count}, which is negative");
        Ok(Self { batch_axes: count.try_into().map_err(negative)? })
    }
}

impl Op for GatherND {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (data, indices, batch) = (cx.shape(0)?, cx.shape(1)?, self.batch_axes);
        let (tuples, length) = split_tuples(indices)?;
        ensure!(
            batch <= tuples.len()
                && batch + length <= data.len()
                && may_be_equal(&data[..batch], &tuples[..batch]),
            "indices of shape {} do not fit data of shape {}, with {batch} batch axes",
            ShowDims(indices),
            ShowDims(data)
        );
        cx.set_shape(0, tuples.iter().chain(&data[batch + length..]).cloned().collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (data, indices, mut output) = (cx.input(0)?, cx.input(1)?, cx.allocate(0)?);
        let (batch, rest) = data.shape().split_at(self.batch_axes);
        let (indexed, slice) = rest.split_at(indices.shape()[indices.rank() - 1]);
        let [batches, size, width] = [batch, indexed, slice].map(|sizes| sizes.iter().product::<usize>());
        let count = output.len() / width;
        let mut places = resolve_tuples(indices, count, indexed)?;
        for (batch, places) in places.chunks_exact_mut(count / batches).enumerate().skip(1) {
            places.iter_mut().for_each(|place| *place += batch * size);
        }
        with_movable!(data.dtype(), T => {
            super::gather::pick(cx.cpu.threads, T::of(data)?, batches * size, width, &places, T::of_mut(&mut output)?)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(if input == 0 { axis < self.batch_axes } else { axis + 1 < cx.rank(1)? }, axis)
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn batches_have_indices_of_their_own() {
        let (case, inputs) = (node("GatherND", 13), || [counting(&[2, 2]), tensor(&[2, 1], [1i64, -2])]);
        assert_eq!(case.output(inputs()), tensor(&[2, 2], [2, 3, 0, 1]));
        assert_eq!(case.with("batch_dims", 1).output(inputs()), vector([1, 2]));
    }
}
