use std::iter::zip;

use sardonyx_kernels::prefetch;

use super::resolve_index;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<GatherElements>("GatherElements").gradient(|cx| {
    cx.set_grad(0, |cx| super::scatter_back(cx, cx.input(1), cx.parse::<GatherElements>()?.axis))
})];

/// The indices between two prefetches.
const PIECE: usize = 128;

/// Inputs: the data, and indices of the same rank. Each index replaces its own coordinate along `axis`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatherElements {
    pub axis: i64,
}

impl Read for GatherElements {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(0) })
    }
}

/// Checks that the indices' shape does not exceed the data's, on every axis but `axis`.
pub(super) fn check_fit(data: &[Dim], indices: &[Dim], axis: i64) -> Result<()> {
    let axis = resolve_axis(axis, indices.len())?;
    let may_fit = |other: usize| other == axis || indices[other].at_most(&data[other]) != Some(false);
    ensure!(
        data.len() == indices.len() && (0..data.len()).all(may_fit),
        "indices of shape {} do not fit data of shape {}",
        ShowDims(indices),
        ShowDims(data)
    );
    Ok(())
}

/// The offsets in the data of the elements that indices address.
pub(super) struct Offsets<'a> {
    indices: &'a [i64],
    /// The offset of each row of indices, and the step along a row, without the indexed axis.
    rows: Walk<1>,
    row: strided::Axis<1>,
    /// The indexed axis.
    size: usize,
    stride: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(data: &[usize], indices: &'a Tensor, axis: i64) -> Result<Self> {
        let (axis, mut strides) = (resolve_axis(axis, data.len())?, strided::contiguous(data));
        let (size, stride) = (data[axis], std::mem::take(&mut strides[axis]) as usize);
        let mut rows = Walk::new(indices.shape(), [&strides]);
        Ok(Self { indices: indices.as_slice()?, row: rows.pop(), rows, size, stride })
    }

    fn gather<T: Movable>(&self, cpu: Cpu, data: &[T], output: &mut [T]) -> Result<()> {
        let Self { row: strided::Axis { size: width, strides: [step] }, size, stride, .. } = *self;
        if (step, stride) != (0, 1) || size > 16 * width || size < PIECE {
            return self.map(cpu, output, move |to, offset| to.clone_from(&data[offset]));
        }
        // A row of indices jumps about in one line, which the processor cannot foresee.
        cpu.threads.for_rows(output, width, 2 * width, |rows, output| {
            let lines =
                zip(output.chunks_exact_mut(width), self.indices[rows.start * width..].chunks_exact(width));
            for ((to, indices), ([start], [next])) in
                zip(lines, zip(self.rows.from(rows.start), self.rows.from(rows.start + 1)))
            {
                let line = &data[start as usize..][..size];
                let mut later = data[next as usize..][..size].chunks((size * PIECE).div_ceil(width).max(1));
                for (to, indices) in zip(to.chunks_mut(PIECE), indices.chunks(PIECE)) {
                    prefetch(later.next().unwrap_or_default());
                    for (to, &index) in zip(to, indices) {
                        to.clone_from(match line.get(index as usize) {
                            Some(element) => element,
                            None => &line[resolve_rare(index, size)?],
                        });
                    }
                }
            }
            Ok(())
        })
    }

    /// Calls `set` with each index's element of `output`, and its offset.
    pub fn map<T: Send>(
        &self,
        cpu: Cpu,
        output: &mut [T],
        set: impl Fn(&mut T, usize) + Copy + Sync,
    ) -> Result<()> {
        let Self { row: strided::Axis { size: width, strides: [step] }, size, stride, .. } = *self;
        cpu.threads.for_rows(output, width, 2 * width, move |rows, output| {
            let lines =
                output.chunks_exact_mut(width).zip(self.indices[rows.start * width..].chunks_exact(width));
            for ((to, indices), [start]) in lines.zip(self.rows.from(rows.start)) {
                let mut base = start as usize;
                for (to, &index) in to.iter_mut().zip(indices) {
                    let place = if (index as u64) < size as u64 {
                        index as usize
                    } else {
                        resolve_rare(index, size)?
                    };
                    set(to, base + place * stride);
                    base += step as usize;
                }
            }
            Ok(())
        })
    }
}

#[cold]
fn resolve_rare(index: i64, size: usize) -> Result<usize> {
    resolve_index(index, size)
}

impl Op for GatherElements {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if let Ok(rank) = cx.rank(0) {
            cx.set_rank(0, rank);
        }
        let indices = cx.shape(1)?;
        cx.set_shape(0, indices)?;
        check_fit(cx.shape(0)?, indices, self.axis)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (data, indices) = (cx.input(0)?, cx.input(1)?.cast(DType::I64)?);
        let mut output = cx.allocate_for_repeats()?;
        let offsets = Offsets::new(data.shape(), &indices, self.axis)?;
        with_movable!(data.dtype(), T => {
            offsets.gather(cx.cpu, T::of(data)?, T::of_mut(&mut output)?)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(input == 1 || axis != resolve_axis(self.axis, cx.rank(0)?)?, axis)
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, GatherElements(..inputs; axis = self.axis))?])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn indices_may_be_smaller_than_the_data() {
        let case = node("GatherElements", 13);
        assert_eq!(case.output([counting(&[2, 3]), tensor(&[1, 2], [-1, 0])]), tensor(&[1, 2], [3, 1]));
        case.fails([counting(&[2, 3]), tensor(&[1, 4], [0; 4])], "do not fit");
    }
}
