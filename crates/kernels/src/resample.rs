//! Interpolation along one axis, of which resizing in any number of dimensions is made.

use std::iter::zip;
use std::ops::{Add, Mul};

use sardonyx_tensor::Result;

use crate::Cpu;
use crate::simd::with_vector;

/// The inputs that each output along an axis is the weighted sum of.
#[derive(Clone, Copy, Debug)]
pub struct Taps<'a, T> {
    /// How many each output has. At least one.
    pub width: usize,
    pub indexes: &'a [usize],
    pub weights: &'a [T],
}

impl<T: Copy + Add<Output = T> + Mul<Output = T> + Send + Sync> Taps<'_, T> {
    /// Goes from the shape `[outer, size, inner]` to `[outer, outputs, inner]`.
    pub fn apply(&self, cpu: Cpu, input: &[T], size: usize, inner: usize, output: &mut [T]) -> Result<()> {
        let count = self.indexes.len() / self.width;
        let row_len = if inner == 1 { count } else { inner };
        cpu.threads.for_rows(output, row_len, row_len * self.width, |rows, output| {
            let (first, rows) = (rows.start, output.chunks_exact_mut(row_len));
            with_vector!(cpu.isa, V => for (row, to) in zip(first.., rows) {
                match (inner, self.width) {
                    (1, 2) => self.along_row(2, &input[row * size..][..size], to),
                    (1, 4) => self.along_row(4, &input[row * size..][..size], to),
                    (1, width) => self.along_row(width, &input[row * size..][..size], to),
                    _ => self.across_rows(row % count, &input[row / count * size * inner..], to),
                }
            });
            Ok(())
        })
    }

    #[inline(always)]
    fn along_row(&self, width: usize, from: &[T], to: &mut [T]) {
        for (to, (indexes, weights)) in
            zip(to, zip(self.indexes.chunks_exact(width), self.weights.chunks_exact(width)))
        {
            let mut sum = weights[0] * from[indexes[0]];
            for tap in 1..width {
                sum = sum + weights[tap] * from[indexes[tap]];
            }
            *to = sum;
        }
    }

    #[inline(always)]
    fn across_rows(&self, output: usize, rows: &[T], to: &mut [T]) {
        for tap in 0..self.width {
            let place = output * self.width + tap;
            let (weight, from) = (self.weights[place], &rows[self.indexes[place] * to.len()..]);
            for (to, &from) in zip(&mut *to, from) {
                *to = if tap == 0 { weight * from } else { *to + weight * from };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, indexes, noise};

    #[test]
    fn matches_plain_sums() {
        let (outer, size, count) = (40, 13, 21);
        for (width, inner) in [(2, 1), (4, 1), (7, 1), (1, 3), (4, 37)] {
            let (input, weights) = (noise(outer * size * inner, 0), noise(count * width, 1));
            let places: Vec<usize> = (0..count * width).map(|tap| tap * 5 % size).collect();
            let sum = |at: &Vec<usize>| {
                let term = |tap: usize| weights[tap] * input[(at[0] * size + places[tap]) * inner + at[2]];
                (at[1] * width..).take(width).map(term).map(f64::from).sum()
            };
            let expected: Vec<f64> = indexes(&[outer, count, inner]).iter().map(sum).collect();
            for cpu in Cpu::all_variants() {
                let mut output = vec![7.0; expected.len()];
                Taps { width, indexes: &places, weights: &weights }
                    .apply(cpu, &input, size, inner, &mut output)
                    .unwrap();
                assert_close(&output, &expected, 1e-6, 1.0, (width, inner, cpu));
            }
        }
    }
}
