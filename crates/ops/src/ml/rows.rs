//! Ops on a matrix that has a row for each sample.

use super::as_rows;
use crate::prelude::*;

/// Views its input as a matrix with this many features per row. A vector is one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows(pub usize);

impl Op for Rows {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, Dims::from_iter([Dim::Unknown, self.0.into()]))?;
        let (rows, width) = as_rows(cx.shape(0)?)?;
        let fits = width.equals(&self.0.into()) != Some(false);
        ensure!(fits, "its input has {width} features, but it takes {}", self.0);
        cx.set_shape(0, Dims::from_iter([rows, self.0.into()]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.shape(0).is_ok_and(|shape| shape.last() == Some(&self.0.into()))
    }
}

/// Shape inference for an op that turns each row into `width` doubles.
pub fn infer_rows(cx: &mut Infer, width: usize) -> Result<()> {
    cx.set_dtype(0, DType::F64);
    cx.set_rank(0, 2);
    cx.set_shape(0, Dims::from_iter([as_rows(cx.shape(0)?)?.0, width.into()]))
}

/// The kernel of a row-wise op on doubles. `fill` gets an input row, the output row, and a scratch buffer.
pub fn map_rows(
    cx: &mut Run,
    work_per_row: usize,
    fill: impl Fn(&[f64], &mut [f64], &mut Vec<f64>) + Sync,
) -> Result<()> {
    let (input, mut output) = (cx.input(0)?.cast(DType::F64)?, cx.allocate(0)?);
    let (elements, taken, given) = (input.as_slice::<f64>()?, input.shape()[1], output.shape()[1]);
    cx.cpu.threads.for_rows(output.as_mut_slice()?, given, work_per_row, |rows, output| {
        let mut scratch = Vec::new();
        for (row, results) in rows.zip(output.chunks_exact_mut(given)) {
            cx.control.check()?;
            fill(&elements[row * taken..][..taken], results, &mut scratch);
        }
        Ok(())
    })?;
    cx.set(0, output)
}

/// The label of the highest score in each row.
pub fn best_labels(to: &mut Program, scores: ValueId, labels: Tensor) -> Result<ValueId> {
    let (labels, classes) = (to.constant(labels), to.add(BestClass, [scores])?);
    to.gather(labels, classes, 0)
}

/// The argmax of each row. Rows must not be empty.
#[derive(Clone, Debug, PartialEq)]
struct BestClass;

impl Op for BestClass {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_rank(0, 1);
        cx.set_shape(0, Dims::from_iter([as_rows(cx.shape(0)?)?.0]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (scores, mut output) = (cx.input(0)?.cast(DType::F64)?, cx.allocate(0)?);
        let rows = scores.as_slice()?.chunks_exact(scores.shape()[1]);
        output.as_mut_slice()?.iter_mut().zip(rows).for_each(|(class, row)| *class = best(row) as i64);
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}

/// The index of the first highest score. Scores are compared as float32, so that the label agrees with the
/// output scores, and a tie is not broken by the rounding of the weights.
pub fn best(row: &[f64]) -> usize {
    (1..row.len()).fold(0, |best, class| if row[class] as f32 > row[best] as f32 { class } else { best })
}
