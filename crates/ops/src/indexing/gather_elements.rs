use super::resolve_index;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<GatherElements>("GatherElements").gradient(|cx| {
    cx.set_grad(0, |cx| super::scatter_back(cx, cx.input(1), cx.parse::<GatherElements>()?.axis))
})];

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
        let axis = resolve_axis(self.axis, data.rank())?;
        let mut strides = strided::contiguous(data.shape());
        let (size, stride) = (data.shape()[axis], std::mem::take(&mut strides[axis]) as usize);
        let mut outer = Walk::new(indices.shape(), [&strides]);
        let strided::Axis { size: width, strides: [step] } = outer.pop();
        let indices = indices.as_slice::<i64>()?;
        with_movable!(data.dtype(), T => {
            let data = T::of(data)?;
            cx.cpu.threads.for_rows(T::of_mut(&mut output)?, width, 2 * width, |rows, output| {
                let lines = output.chunks_exact_mut(width).zip(indices[rows.start * width..].chunks_exact(width));
                for ((to, indices), [start]) in lines.zip(outer.from(rows.start)) {
                    for (column, (to, &index)) in to.iter_mut().zip(indices).enumerate() {
                        let base = start as usize + column * step as usize;
                        to.clone_from(&data[base + resolve_index(index, size)? * stride]);
                    }
                }
                Ok(())
            })?;
        });
        cx.set(0, output)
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
