use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<Inverse>("Inverse").in_domain(MICROSOFT)];

/// The inverse of each matrix, in double precision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inverse;

/// Inverts a matrix in place, by Gauss-Jordan elimination with partial pivoting.
fn invert(matrix: &mut [f64], size: usize) -> Result<()> {
    let (mut pivot_row, mut swaps) = (Scratch::<f64>::new(size)?, Vec::with_capacity(size));
    for step in 0..size {
        check_cancelled(matrix.len())?;
        let magnitude = |row: usize| matrix[row * size + step].abs();
        let best = (step..size).max_by(|&a, &b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(step);
        ensure!(magnitude(best) != 0.0, "one of its matrices is singular");
        (0..size).for_each(|column| matrix.swap(step * size + column, best * size + column));
        swaps.push(best);

        pivot_row.copy_from_slice(&matrix[step * size..][..size]);
        let pivot = std::mem::replace(&mut pivot_row[step], 1.0);
        pivot_row.iter_mut().for_each(|element| *element /= pivot);
        for row in matrix.chunks_exact_mut(size) {
            let factor = std::mem::take(&mut row[step]);
            row.iter_mut().zip(pivot_row.iter()).for_each(|(element, above)| *element -= factor * above);
        }
        matrix[step * size..][..size].copy_from_slice(&pivot_row);
    }
    // Swapping rows of a matrix swaps columns of its inverse.
    for (step, &best) in swaps.iter().enumerate().rev() {
        matrix.chunks_exact_mut(size).for_each(|row| row.swap(step, best));
    }
    Ok(())
}

impl Op for Inverse {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        super::determinant::stack_of_squares(cx.shape(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut matrices = cx.input(0)?.cast(DType::F64)?;
        let size = matrices.shape()[matrices.rank() - 1];
        cx.cpu.threads.for_rows(
            matrices.as_mut_slice::<f64>()?,
            size * size,
            size.saturating_pow(3),
            |_, part| part.chunks_exact_mut(size * size).try_for_each(|matrix| invert(matrix, size)),
        )?;
        cx.set(0, matrices.cast(cx.output_dtype(0))?)
    }

    fn batch_axis(&self, cx: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(axis + 2 < cx.rank(0)?, axis)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        cx.shape(0).ok()?.last()?.size()
    }
}
