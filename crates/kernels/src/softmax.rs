//! Softmax, its logarithm and LogSumExp, along any axis of `f32` or `f64`.

use sardonyx_tensor::{Number, Result, Tensor, with_type};

use crate::along_axis::{AlongAxis, Columns, Results};
use crate::simd::{Float, Lanes, Pair, math, with_vector};
use crate::{Cpu, Scratch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softmax {
    Probabilities,
    Logarithms,
    /// The logarithm of the denominator, which is one number for each line.
    LogSumExp,
}

/// The terms that one accumulator sums, so that the rounding error does not grow with the length.
const BLOCK: usize = 128;

impl Softmax {
    /// Works along the middle axis of `[outer, len, inner]`.
    pub fn run(self, cpu: Cpu, input: &Tensor, shape: [usize; 3], output: &mut Tensor) -> Result<()> {
        with_type!(input.dtype(), T in [f32, f64] => self.of::<T>(cpu, input.as_slice()?, shape, output.as_mut_slice()?))
    }

    fn of<T: Float>(self, cpu: Cpu, input: &[T], shape: [usize; 3], output: &mut [T]) -> Result<()> {
        let operation = AlongAxis {
            results: if self == Self::LogSumExp { 1 } else { shape[1] },
            cost: 4,
            line: &|line, results| {
                // With the kind as a constant, its tests leave the loops.
                // A long line of `f32` keeps four vectors in flight.
                let is_long = size_of::<T>() == 4 && line.len() >= 32 * cpu.isa.lanes();
                with_vector!(cpu.isa, V => match self {
                    Self::Probabilities if is_long => Self::Probabilities.of_line::<Pair<Pair<T::Lanes<V>>>>(line, results),
                    Self::Logarithms if is_long => Self::Logarithms.of_line::<Pair<Pair<T::Lanes<V>>>>(line, results),
                    Self::Probabilities => Self::Probabilities.of_line::<Pair<T::Lanes<V>>>(line, results),
                    Self::Logarithms => Self::Logarithms.of_line::<Pair<T::Lanes<V>>>(line, results),
                    Self::LogSumExp => Self::LogSumExp.of_line::<Pair<T::Lanes<V>>>(line, results),
                });
                Ok(())
            },
            columns: &|columns, results| {
                let mut totals = Scratch::new(4 * columns.width)?;
                with_vector!(cpu.isa, V => self.of_columns::<Pair<T::Lanes<V>>>(columns, &mut totals, results));
                Ok(())
            },
        };
        operation.run(cpu, input, shape, output)
    }

    #[inline(always)]
    fn of_line<V: Lanes>(self, line: &[V::Element], results: &mut [V::Element]) {
        let lowest = V::of(f64::NEG_INFINITY);
        let (whole, mut highest) = (line.len() / V::LANES, lowest);
        let last = V::load_or(&line[whole * V::LANES..], lowest);
        for values in line.chunks_exact(V::LANES) {
            highest = V::load(values).max(highest);
        }
        let highest = V::splat(last.max(highest).greatest());

        let (mut total, mut ties) = (V::zero(), V::zero());
        for first in (0..=whole).step_by(BLOCK) {
            let mut sum = V::zero();
            for vector in first..(first + BLOCK).min(whole + 1) {
                let x = if vector < whole { V::load(&line[vector * V::LANES..][..V::LANES]) } else { last };
                // This pass is bound by arithmetic, so it fetches for the last one and for the next line's first.
                for at in (0..V::LANES).step_by(64 / size_of::<V::Element>()) {
                    V::prefetch(line.as_ptr().wrapping_add(line.len() + vector * V::LANES + at));
                    if self == Self::Logarithms {
                        V::prefetch(results.as_ptr().wrapping_add(vector * V::LANES + at));
                    }
                }
                let term = self.term(x, highest, &mut ties);
                if self == Self::Probabilities {
                    term.store(&mut results[vector * V::LANES..]);
                }
                sum = sum + term;
            }
            total = total + sum;
        }
        let scale = self.scale(V::splat(total.sum()), V::splat(ties.sum()));
        let (first, rest) = results.split_at_mut(results.len() - results.len() % V::LANES);
        for (values, results) in line.chunks_exact(V::LANES).zip(first.chunks_exact_mut(V::LANES)) {
            self.finish(values, highest, scale, results);
        }
        self.finish(&line[first.len()..], highest, scale, rest);
    }

    #[inline(always)]
    fn of_columns<V: Lanes>(
        self,
        columns: Columns<V::Element>,
        totals: &mut [V::Element],
        mut results: Results<V::Element>,
    ) {
        let width = columns.width;
        let (highest, totals) = totals.split_at_mut(width);
        totals.fill(V::Element::default());
        let (total, rest) = totals.split_at_mut(width);
        let (sum, ties) = rest.split_at_mut(width);
        macro_rules! across {
            (|$at:ident| $body:expr) => {
                for $at in (0..width).step_by(V::LANES) {
                    $body;
                }
            };
        }
        highest.fill(V::Element::from_f64(f64::NEG_INFINITY));
        for row in 0..columns.len {
            let row = columns.row(row);
            across!(|at| V::load(&row[at..]).max(V::load(&highest[at..])).store(&mut highest[at..]));
        }
        for row in 0..columns.len {
            let (values, ends_block) = (columns.row(row), row % BLOCK == BLOCK - 1 || row + 1 == columns.len);
            across!(|at| {
                let mut tied = V::load(&ties[at..]);
                let term = self.term(V::load(&values[at..]), V::load(&highest[at..]), &mut tied);
                match self {
                    Self::Probabilities => term.store(&mut results.row(row)[at..]),
                    _ => tied.store(&mut ties[at..]),
                }
                (V::load(&sum[at..]) + term).store(&mut sum[at..]);
            });
            if ends_block {
                total
                    .iter_mut()
                    .zip(&mut *sum)
                    .for_each(|(total, sum)| *total = *total + std::mem::take(sum));
            }
        }
        across!(|at| self.scale(V::load(&total[at..]), V::load(&ties[at..])).store(&mut total[at..]));
        for row in 0..if self == Self::LogSumExp { 1 } else { columns.len } {
            let (row, results) = (columns.row(row), results.row(row));
            across!(|at| self.finish(
                &row[at..],
                V::load(&highest[at..]),
                V::load(&total[at..]),
                &mut results[at..]
            ));
        }
    }

    /// An element's term of the denominator. For a logarithm, the terms that are one are counted in `ties` instead,
    /// which keeps a result near zero accurate.
    #[inline(always)]
    fn term<V: Lanes>(self, x: V, highest: V, ties: &mut V) -> V {
        let power = math::exp_of_negative(x - highest);
        if self == Self::Probabilities {
            return power;
        } else if self == Self::Logarithms {
            let one = power.floor();
            *ties = *ties + one;
            return power - one;
        }
        // An infinite element is its line's LogSumExp, though it has no softmax.
        let is_top = x.equals(highest);
        *ties = *ties + V::select(is_top, V::of(1.0), V::zero());
        V::select(is_top, V::zero(), power)
    }

    /// The inverse of the denominator, or its logarithm.
    #[inline(always)]
    fn scale<V: Lanes>(self, total: V, ties: V) -> V {
        if self == Self::Probabilities { V::of(1.0) / total } else { math::log1p(ties - V::of(1.0) + total) }
    }

    #[inline(always)]
    fn finish<V: Lanes>(self, values: &[V::Element], highest: V, scale: V, results: &mut [V::Element]) {
        let result = match self {
            Self::Probabilities => V::load(results) * scale,
            Self::Logarithms => V::load(values) - highest - scale,
            Self::LogSumExp => highest + scale,
        };
        result.store(results);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::testing::{assert_close, indexes, noise};

    pub fn plain(row: &[f64]) -> Vec<f64> {
        let highest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let sum: f64 = row.iter().map(|x| (x - highest).exp()).sum();
        row.iter().map(|x| (x - highest).exp() / sum).collect()
    }

    #[test]
    fn matches_the_definition() {
        let shapes = [
            [5, 1, 1],
            [900, 3, 1],
            [5, 17, 1],
            [5, 100, 1],
            [5, 5000, 1],
            [90, 4, 3],
            [5, 200, 3],
            [4, 150, 333],
        ];
        for shape @ [outer, len, inner] in shapes {
            let slab = len * inner;
            let mut input: Vec<f32> = noise(outer * slab, 1).iter().map(|x| 8.0 * x + 1000.0).collect();
            input[slab..2 * slab].fill(f32::NEG_INFINITY);
            (input[2 * slab], input[3 * slab]) = (f32::NAN, f32::NEG_INFINITY);
            let mut expected = vec![0.0; input.len()];
            for at in indexes(&[outer, inner]) {
                let places = (at[0] * slab + at[1]..).step_by(inner).take(len);
                let line: Vec<f64> = places.clone().map(|place| input[place].into()).collect();
                places.zip(plain(&line)).for_each(|(place, share)| expected[place] = share);
            }
            let logarithms: Vec<f64> = expected.iter().map(|share| share.ln()).collect();
            for cpu in Cpu::all_variants() {
                let mut got = vec![0.0; input.len()];
                Softmax::Probabilities.of(cpu, &input, shape, &mut got).unwrap();
                assert_close(&got, &expected, 2e-6, 1e-30, (shape, cpu));
                Softmax::Logarithms.of(cpu, &input, shape, &mut got).unwrap();
                assert_close(&got, &logarithms, 2e-6, 1e-8, (shape, cpu));
            }
        }
    }
}
