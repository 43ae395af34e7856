//! Separable resampling for Resize: interpolation along one axis, which is applied to each axis in turn.

use std::iter::zip;
use std::ops::{Add, Mul};

use sardonyx_tensor::Result;

use crate::Cpu;
use crate::simd::with_vector;

/// The interpolation filter: the input indices and weights of each output along an axis.
#[derive(Clone, Copy, Debug)]
pub struct Taps<'a, T> {
    /// The number of taps for each output, at least one.
    pub width: usize,
    pub indexes: &'a [usize],
    pub weights: &'a [T],
}

impl<T: Copy + Add<Output = T> + Mul<Output = T> + Send + Sync> Taps<'_, T> {
    /// Resamples `[outer, size, inner]` to `[outer, outputs, inner]`.
    pub fn apply(&self, cpu: Cpu, input: &[T], size: usize, inner: usize, output: &mut [T]) -> Result<()> {
        let count = self.indexes.len() / self.width;
        // The channels of a picture are too few to vectorise over, so each task takes whole lines.
        let row_len = if inner <= 4 { count * inner } else { inner };
        cpu.threads.for_rows(output, row_len, row_len * self.width, |rows, output| {
            let (first, rows) = (rows.start, output.chunks_exact_mut(row_len));
            with_vector!(cpu.isa, V => for (row, to) in zip(first.., rows) {
                let line = || &input[row * size * inner..][..size * inner];
                match (inner, self.width) {
                    (1, 2) => self.along_line::<1>(2, line(), to),
                    (1, 4) => self.along_line::<1>(4, line(), to),
                    (1, width) => self.along_line::<1>(width, line(), to),
                    (2, width) => self.along_line::<2>(width, line(), to),
                    (3, width) => self.along_line::<3>(width, line(), to),
                    (4, width) => self.along_line::<4>(width, line(), to),
                    _ => self.across_rows(row % count, &input[row / count * size * inner..], to),
                }
            });
            Ok(())
        })
    }

    #[inline(always)]
    fn along_line<const INNER: usize>(&self, width: usize, from: &[T], to: &mut [T]) {
        let (from, to) = (from.as_chunks::<INNER>().0, to.as_chunks_mut::<INNER>().0);
        for (to, (indexes, weights)) in
            zip(to, zip(self.indexes.chunks_exact(width), self.weights.chunks_exact(width)))
        {
            let mut sums = from[indexes[0]].map(|x| weights[0] * x);
            for tap in 1..width {
                zip(&mut sums, from[indexes[tap]]).for_each(|(sum, x)| *sum = *sum + weights[tap] * x);
            }
            *to = sums;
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
        for (width, inner) in [(2, 1), (4, 1), (7, 1), (1, 3), (2, 2), (3, 4), (1, 5), (4, 37)] {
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
