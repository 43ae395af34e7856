//! Reductions (sum, product, min and max) of float32 along any axes.
//!
//! A long axis is split into blocks of a fixed length, whose partial results are then reduced. That keeps sums
//! accurate, and lets threads share the work without changing the order of any sum.

use std::ops::Range;

use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use crate::simd::{Vector, with_vector};
use crate::strided::{self, Axis, Strides, Walk};
use crate::{Cpu, Scratch};

/// The block length when the reduced axis is contiguous.
const ROW_BLOCK: usize = 4096;

/// The block length when the reduced axis is strided, and each SIMD lane reduces its own column.
const COLUMN_BLOCK: usize = 64;

/// The number of independent accumulators, which hide the latency of an addition.
const UNROLL: usize = 4;

/// How elements are combined. A NaN among them always gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    SumOfMagnitudes,
    SumOfSquares,
    Product,
    Max,
    Min,
}

impl Fold {
    #[inline(always)]
    fn identity(self) -> f32 {
        match self {
            Fold::Product => 1.0,
            Fold::Max => f32::NEG_INFINITY,
            Fold::Min => f32::INFINITY,
            _ => 0.0,
        }
    }

    /// The fold that combines partial results of this one.
    #[inline(always)]
    fn of_parts(self) -> Fold {
        match self {
            Fold::SumOfMagnitudes | Fold::SumOfSquares => Fold::Sum,
            other => other,
        }
    }

    #[inline(always)]
    fn step<V: Vector>(self, total: V, x: V) -> V {
        match self {
            Fold::Sum => total + x,
            Fold::SumOfMagnitudes => total + x.abs(),
            Fold::SumOfSquares => x.mul_add(x, total),
            Fold::Product => total * x,
            Fold::Max => V::select(x.equals(x), x.max(total), x),
            Fold::Min => V::select(x.equals(x), x.min(total), x),
        }
    }

    #[inline(always)]
    fn across_lanes<V: Vector>(self, totals: V) -> f32 {
        let (mut lanes, mut count) = (totals.to_array(), V::LANES);
        let combine = match self {
            Fold::Product => |a: f32, b: f32| a * b,
            Fold::Max => |a: f32, b: f32| if a > b || a.is_nan() { a } else { b },
            Fold::Min => |a: f32, b: f32| if a < b || a.is_nan() { a } else { b },
            _ => return totals.sum(),
        };
        while count > 1 {
            count /= 2;
            (0..count).for_each(|lane| lanes[lane] = combine(lanes[lane], lanes[lane + count]));
        }
        lanes[0]
    }
}

/// Whether the samples are so close to their mean that its rounding error could dominate `x - mean`. The caller then
/// recomputes the mean in `f64`, so that normalising equal numbers gives exact zeros.
#[inline(always)]
pub(crate) fn is_nearly_flat(mean: f32, samples: [f32; 2]) -> bool {
    samples.iter().all(|sample| (sample - mean).abs() < mean.abs() / 8.0)
}

/// The sum in double precision, in an order that the compiler can vectorise.
#[inline(always)]
pub(crate) fn sum_wide(values: &[f32]) -> f64 {
    let (groups, rest) = values.as_chunks::<16>();
    let mut totals = [0.0; 16];
    for group in groups {
        totals.iter_mut().zip(group).for_each(|(total, &value)| *total += f64::from(value));
    }
    totals.into_iter().chain(rest.iter().map(|&value| value.into())).sum()
}

/// The means of `input`, of `shape`, along `axes`.
pub fn mean(cpu: Cpu, input: &[f32], shape: &[usize], axes: &[usize], output: &mut [f32]) -> Result<()> {
    reduce(cpu, Fold::Sum, input, shape, axes, output)?;
    if input.is_empty() {
        output.fill(f32::NAN);
        return Ok(());
    }
    let strides = strided::contiguous(shape);
    let [kept, mut reduced] = [false, true].map(|is_reduced| {
        let own = (0..shape.len()).filter(|axis| axes.contains(axis) == is_reduced);
        let (sizes, strides): (Shape, Strides) = own.map(|axis| (shape[axis], strides[axis])).unzip();
        Walk::new(&sizes, [&strides])
    });
    let (count, [last]) = (reduced.count(), reduced.reach());
    let Axis { size, strides: [stride] } = reduced.pop();
    let line_sum = |line: &[f32]| match stride {
        ..=1 => sum_wide(&line[..size]),
        _ => line.iter().step_by(stride as usize).take(size).map(|&value| f64::from(value)).sum(),
    };
    cpu.threads.for_rows(output, 1, 4, |range, output| {
        for (mean, [first]) in output.iter_mut().zip(kept.from(range.start)) {
            let values = &input[first as usize..];
            *mean /= count as f32;
            if is_nearly_flat(*mean, [values[0], values[last]]) {
                let lines = reduced.from(0).take(reduced.count());
                *mean =
                    (lines.map(|[at]| line_sum(&values[at as usize..])).sum::<f64>() / count as f64) as f32;
            }
        }
        Ok(())
    })
}

/// Reduces `input`, of `shape`, along `axes`.
pub fn reduce(
    cpu: Cpu,
    fold: Fold,
    input: &[f32],
    shape: &[usize],
    axes: &[usize],
    output: &mut [f32],
) -> Result<()> {
    if input.is_empty() {
        output.fill(fold.identity());
        return Ok(());
    }
    // Coalesce adjacent reduced axes into runs of `(length, kept elements inside the run)`.
    let (mut runs, mut inner) = (SmallVec::<[(usize, usize); 3]>::new(), 1);
    for (axis, &size) in shape.iter().enumerate().rev() {
        match runs.last_mut() {
            _ if size == 1 || !axes.contains(&axis) => inner *= size,
            Some((len, inside)) if *inside == inner => *len *= size,
            _ => runs.push((size, inner)),
        }
    }
    assert_eq!(output.len(), inner);
    let (len, inner) = runs.first().copied().unwrap_or((1, inner));
    reduce_runs(cpu, fold, input, Blocks::new(len, inner), runs.get(1..).unwrap_or_default(), output)
}

fn reduce_runs(
    cpu: Cpu,
    fold: Fold,
    input: &[f32],
    blocks: Blocks,
    later: &[(usize, usize)],
    output: &mut [f32],
) -> Result<()> {
    let (next, later) = match (blocks.count, later) {
        (1, []) => return blocks.reduce(cpu, fold, input, output),
        (1, [(len, inner), later @ ..]) => (Blocks::new(*len, *inner), later),
        (count, _) => (Blocks::new(count, blocks.inner), later),
    };
    let mut parts = Scratch::new(input.len() / blocks.len * blocks.count)?;
    blocks.reduce(cpu, fold, input, &mut parts)?;
    reduce_runs(cpu, fold.of_parts(), &parts, next, later, output)
}

/// One level of the blocked reduction, from `[outer, len, inner]` to `[outer, count, inner]`.
#[derive(Clone, Copy)]
struct Blocks {
    len: usize,
    inner: usize,
    block_len: usize,
    count: usize,
}

impl Blocks {
    fn new(len: usize, inner: usize) -> Self {
        let block_len = len.min(if inner == 1 { ROW_BLOCK } else { COLUMN_BLOCK });
        Self { len, inner, block_len, count: len.div_ceil(block_len) }
    }

    fn reduce(self, cpu: Cpu, fold: Fold, input: &[f32], output: &mut [f32]) -> Result<()> {
        cpu.threads.for_rows(output, 1, self.block_len.div_ceil(2), |range, output| {
            macro_rules! specialised {
                ($($fold:ident),*) => {
                    match fold {
                        $(Fold::$fold => with_vector!(cpu.isa, V => self.part::<V>(Fold::$fold, input, range, output)),)*
                    }
                };
            }
            specialised!(Sum, SumOfMagnitudes, SumOfSquares, Product, Max, Min);
            Ok(())
        })
    }

    #[inline(always)]
    fn part<V: Vector>(self, fold: Fold, input: &[f32], range: Range<usize>, mut output: &mut [f32]) {
        let Self { len, inner, block_len, count } = self;
        let (first, mut column) = (range.start / inner, range.start % inner);
        let (mut outer, mut along) = (first / count, first % count * block_len);
        while !output.is_empty() {
            let block = &input[(outer * len + along) * inner..][..block_len.min(len - along) * inner];
            let (results, rest) = output.split_at_mut(output.len().min(inner - column));
            match inner {
                1 => results[0] = of_row::<V>(fold, block),
                _ => of_columns::<V>(fold, &block[column..], inner, results),
            }
            (output, column) = (rest, 0);
            (outer, along) =
                if along + block_len < len { (outer, along + block_len) } else { (outer + 1, 0) };
        }
    }
}

#[inline(always)]
fn of_row<V: Vector>(fold: Fold, row: &[f32]) -> f32 {
    let (identity, merge) = (V::splat(fold.identity()), fold.of_parts());
    let (mut totals, groups) = ([identity; UNROLL], row.chunks_exact(UNROLL * V::LANES));
    let rest = groups.remainder();
    for group in groups {
        for (index, total) in totals.iter_mut().enumerate() {
            *total = fold.step(*total, V::load(&group[index * V::LANES..]));
        }
    }
    let mut total = merge.step(merge.step(totals[0], totals[1]), merge.step(totals[2], totals[3]));
    for lanes in rest.chunks(V::LANES) {
        total = fold.step(total, V::load_or(lanes, identity));
    }
    fold.across_lanes(total)
}

/// Reduces the first columns of rows that are `stride` apart.
#[inline(always)]
fn of_columns<V: Vector>(fold: Fold, rows: &[f32], stride: usize, results: &mut [f32]) {
    let (identity, width) = (V::splat(fold.identity()), UNROLL * V::LANES);
    let (whole, rest) = results.split_at_mut(results.len() / width * width);
    for (strip, results) in whole.chunks_exact_mut(width).enumerate() {
        let mut totals = [identity; UNROLL];
        for row in rows[strip * width..].chunks(stride) {
            let row = &row[..width];
            for (index, total) in totals.iter_mut().enumerate() {
                *total = fold.step(*total, V::load(&row[index * V::LANES..]));
            }
        }
        for (index, total) in totals.into_iter().enumerate() {
            total.store(&mut results[index * V::LANES..]);
        }
    }
    for (strip, results) in rest.chunks_mut(V::LANES).enumerate() {
        let mut total = identity;
        for row in rows[whole.len() + strip * V::LANES..].chunks(stride) {
            total = fold.step(total, V::load(row));
        }
        total.store(results);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(fold: Fold, input: &[f32], shape: &[usize], axes: &[usize]) -> Vec<f64> {
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let mut totals = vec![f64::from(fold.identity()); kept.clone().map(|axis| shape[axis]).product()];
        for (index, x) in input.iter().map(|&x| f64::from(x)).enumerate() {
            let coordinate = |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            let total =
                &mut totals[kept.clone().fold(0, |place, axis| place * shape[axis] + coordinate(axis))];
            *total = match fold {
                _ if x.is_nan() || total.is_nan() => f64::NAN,
                Fold::Sum => *total + x,
                Fold::SumOfMagnitudes => *total + x.abs(),
                Fold::SumOfSquares => *total + x * x,
                Fold::Product => *total * x,
                Fold::Max => total.max(x),
                Fold::Min => total.min(x),
            };
        }
        totals
    }

    #[test]
    fn matches_plain_loops_with_the_same_bits_on_any_threads() {
        use Fold::*;
        let cases: [(&[usize], &[usize]); 9] = [
            (&[], &[]),
            (&[5, 19], &[]),
            (&[3, 0], &[1]),
            (&[301, 131], &[1]),
            (&[3, 20_001], &[1]),
            (&[4200, 3], &[0]),
            (&[2, 13, 11, 149], &[1, 2]),
            (&[70, 5, 1, 67], &[0, 3]),
            (&[3, 4, 1, 5, 6, 7], &[1, 2, 4]),
        ];
        for ((shape, axes), fold) in cases
            .into_iter()
            .flat_map(|case| [Sum, SumOfMagnitudes, SumOfSquares, Product, Max, Min].map(|f| (case, f)))
        {
            let element =
                |i: usize| (1.0 + (i as f32).sin() / 64.0) * if i.is_multiple_of(7) { -1.0 } else { 1.0 };
            let mut input: Vec<f32> = (0..shape.iter().product()).map(element).collect();
            input.iter_mut().skip(77).take(1).for_each(|x| *x = f32::NAN);
            let expected = plain(fold, &input, shape, axes);
            for cpu in Cpu::all_variants() {
                let [ours, serial] = [cpu, cpu.serial()].map(|cpu| {
                    let mut output = vec![7.0; expected.len()];
                    reduce(cpu, fold, &input, shape, axes, &mut output).unwrap();
                    output
                });
                for ((&ours, serial), &expected) in ours.iter().zip(serial).zip(&expected) {
                    let is_close = (f64::from(ours) - expected).abs() <= 2e-5 * expected.abs();
                    let is_same = f64::from(ours) == expected || (ours.is_nan() && expected.is_nan());
                    assert!(is_close || is_same, "{fold:?} of {shape:?} on {cpu:?}: {ours}, not {expected}");
                    assert_eq!(ours.to_bits(), serial.to_bits());
                }
            }
        }
    }

    #[test]
    fn long_sums_stay_accurate() {
        let input = vec![0.1f32; 1 << 22];
        for (cpu, width) in Cpu::all_variants().flat_map(|cpu| [(cpu, 1), (cpu, 2)]) {
            let (mut sums, len) = (vec![0.0; width], input.len() / width);
            reduce(cpu, Fold::Sum, &input, &[len, width], &[0], &mut sums).unwrap();
            assert!((sums[0] / len as f32 - 0.1).abs() < 5e-7, "{sums:?} on {cpu:?}");
        }
    }
}
