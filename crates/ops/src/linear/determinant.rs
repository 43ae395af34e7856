use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<Det>("Det")];

/// The determinant of each matrix, in double precision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Det;

/// Checks that `shape` is a batch of square matrices, and returns the batch axes.
pub(super) fn stack_of_squares(shape: &[Dim]) -> Result<&[Dim]> {
    match shape {
        [stack @ .., rows, columns] if rows.equals(columns) != Some(false) => Ok(stack),
        _ => bail!(Invalid, "its input has the shape {}, but needs square matrices", ShowDims(shape)),
    }
}

/// Computes a determinant by Gaussian elimination with partial pivoting.
fn determinant(matrix: &mut [f64], size: usize) -> Result<f64> {
    let mut product = 1.0;
    for step in 0..size {
        check_cancelled(matrix.len())?;
        let (pivot_row, below) = matrix[step * size..].split_at_mut(size);
        let largest = below.chunks_exact_mut(size).max_by(|a, b| a[step].abs().total_cmp(&b[step].abs()));
        if let Some(row) = largest.filter(|row| row[step].abs().total_cmp(&pivot_row[step].abs()).is_gt()) {
            row.swap_with_slice(pivot_row);
            product = -product;
        }
        product *= pivot_row[step];
        for row in below.chunks_exact_mut(size).filter(|_| pivot_row[step] != 0.0) {
            let factor = row[step] / pivot_row[step];
            row[step..]
                .iter_mut()
                .zip(&pivot_row[step..])
                .for_each(|(element, above)| *element -= factor * above);
        }
    }
    Ok(product)
}

impl Op for Det {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, stack_of_squares(cx.shape(0)?)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut results) =
            (cx.input(0)?.cast(DType::F64)?, Tensor::zeros(DType::F64, cx.output_shape(0)?)?);
        let (size, matrices) = (input.shape()[input.rank() - 1], input.as_slice::<f64>()?);
        cx.cpu.threads.for_rows(
            results.as_mut_slice::<f64>()?,
            1,
            size.saturating_pow(3),
            |range, results| {
                let mut matrix = Scratch::new(size * size)?;
                for (index, result) in range.zip(results) {
                    matrix.copy_from_slice(&matrices[index * size * size..][..size * size]);
                    *result = determinant(&mut matrix, size)?;
                }
                Ok(())
            },
        )?;
        cx.set(0, results.cast(cx.output_dtype(0))?)
    }

    fn batch_axis(&self, cx: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(axis + 2 < cx.rank(0)?, axis)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        Some(cx.shape(0).ok()?.last()?.size()?.saturating_pow(3))
    }
}
