//! Rounding with error compensation, as in GPTQ: each input's weights are rounded in turn, and the weights that are still
//! to come make up for the error, as far as the inputs are correlated.
//!
//! With `H = Uᵀ U`, the layer's squared error is `|U e|²`. Row `k` of that involves only the errors from `k` on, so the rows
//! are rounded from the last to the first, each to cancel what the later ones have left. That needs no inverse of `H`.

use itertools::Itertools;
use sardonyx_kernels::gemm::{Matrix, multiply};
use sardonyx_kernels::{Cpu, vectorized};
use sardonyx_tensor::Result;

/// The rows that are finished one by one between two matrix products.
const PANEL: usize = 32;

/// A positive definite matrix, factorised with the inputs that matter most last.
pub struct Hessian {
    /// The input at each position.
    order: Vec<usize>,
    /// `U`, row-major.
    factor: Vec<f32>,
}

impl Hessian {
    /// `moment(i, j)` is estimated from `rows` samples. The fewer they are, the less its correlations are trusted.
    pub fn new(
        cpu: Cpu,
        size: usize,
        rows: usize,
        moment: impl Fn(usize, usize) -> f32,
    ) -> Result<Option<Self>> {
        let order = (0..size).sorted_by(|&a, &b| moment(a, a).total_cmp(&moment(b, b))).collect_vec();
        let mean = order.iter().map(|&at| moment(at, at).max(0.0)).sum::<f32>() / size as f32;
        let shrinkage = 0.01 + 0.25 * size as f32 / rows as f32;
        let mut factor = vec![0.0; size * size];
        for (row, (target, &input)) in factor.chunks_exact_mut(size).zip(&order).enumerate() {
            target[row..]
                .iter_mut()
                .zip(&order[row..])
                .for_each(|(target, &other)| *target = moment(input, other) / mean);
            target[row] = target[row].max(0.0) * (1.0 + shrinkage) + 0.01 * shrinkage.min(1.0) + 1e-3;
        }
        cholesky(cpu, &mut factor, size)?;
        Ok(factor.iter().all(|x| x.is_finite()).then_some(Self { order, factor }))
    }

    /// Rounds a matrix that has a row of `columns` weights for each input. `round` takes an input and the values that its
    /// weights should have, and replaces those by the ones that it chooses.
    pub fn round<'a>(
        &self,
        cpu: Cpu,
        columns: usize,
        weights: impl Fn(usize) -> &'a [f32],
        mut round: impl FnMut(usize, &mut [f32]),
    ) -> Result<()> {
        let size = self.order.len();
        let (mut errors, mut pending) = (vec![0f32; size * columns], vec![0f32; PANEL * columns]);
        for first in (0..size).step_by(PANEL).rev() {
            let end = size.min(first + PANEL);
            let pending = &mut pending[..(end - first) * columns];
            if end < size {
                let later = Matrix {
                    elements: &self.factor[first * size + end..],
                    rows: end - first,
                    columns: size - end,
                    strides: [size, 1],
                };
                multiply(
                    cpu,
                    later,
                    Matrix::row_major(&errors[end * columns..], size - end, columns),
                    pending,
                )?;
            }
            for (row, target) in (first..end).zip(pending.chunks_exact_mut(columns)).rev() {
                let (factors, exact) = (&self.factor[row * size..], weights(self.order[row]));
                vectorized!(cpu.isa, {
                    for later in row + 1..end {
                        add_multiple(target, factors[later], &errors[later * columns..]);
                    }
                    target
                        .iter_mut()
                        .zip(exact)
                        .for_each(|(target, exact)| *target = exact + *target / factors[row]);
                });
                round(self.order[row], target);
                let own = errors[row * columns..].iter_mut().zip(exact.iter().zip(&*target));
                own.for_each(|(error, (exact, rounded))| *error = exact - rounded);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn add_multiple(target: &mut [f32], factor: f32, values: &[f32]) {
    target.iter_mut().zip(values).for_each(|(target, value)| *target += factor * value);
}

/// Replaces the upper triangle of a matrix by `U`. It holds NaN if the matrix is not positive definite.
fn cholesky(cpu: Cpu, matrix: &mut [f32], size: usize) -> Result<()> {
    let mut update = vec![0f32; PANEL.min(size) * size];
    for first in (0..size).step_by(PANEL) {
        let (rows, width) = (PANEL.min(size - first), size - first);
        let (done, panel) = matrix.split_at_mut(first * size);
        let update = &mut update[..rows * width];
        if first > 0 {
            let above = Matrix { elements: &done[first..], rows: first, columns: width, strides: [size, 1] };
            multiply(cpu, Matrix { columns: rows, ..above }.transposed(), above, update)?;
        }
        vectorized!(
            cpu.isa,
            for row in 0..rows {
                let (earlier, own) = panel.split_at_mut(row * size);
                let own = &mut own[first + row..size];
                add_multiple(own, -1.0, &update[row * width + row..]);
                for earlier in earlier.chunks_exact(size) {
                    add_multiple(own, -earlier[first + row], &earlier[first + row..]);
                }
                let inverse = own[0].sqrt().recip();
                own.iter_mut().for_each(|x| *x *= inverse);
            }
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compensation_lowers_the_error_on_correlated_inputs() {
        let (size, columns, cpu) = (70, 9, Cpu::new(1).unwrap());
        let moment = |a: usize, b: usize| 0.9f32.powi(a.abs_diff(b) as i32);
        let mut generator = fastrand::Rng::with_seed(1);
        let weights = (0..size * columns).map(|_| generator.f32() * 20.0).collect_vec();
        let mut compensated = weights.clone();
        let hessian = Hessian::new(cpu, size, 1 << 20, moment).unwrap().unwrap();
        let round = |input: usize, values: &mut [f32]| {
            values.iter_mut().for_each(|value| *value = value.round());
            compensated[input * columns..][..columns].copy_from_slice(values);
        };
        hessian.round(cpu, columns, |input| &weights[input * columns..][..columns], round).unwrap();
        let error = |rounded: &[f32]| -> f32 {
            let gap = |input: usize, column: usize| {
                weights[input * columns + column] - rounded[input * columns + column]
            };
            itertools::iproduct!(0..size, 0..size, 0..columns)
                .map(|(a, b, column)| gap(a, column) * moment(a, b) * gap(b, column))
                .sum()
        };
        // Given its neighbour, an input keeps 1 - 0.9² of its variance.
        let ratio = error(&compensated) / error(&weights.iter().map(|x| x.round()).collect_vec());
        assert!((0.1..0.3).contains(&ratio), "{ratio}");
    }
}
