//! Reductions along any axes, of any type of number.
//!
//! A long axis is split into blocks of a fixed length, whose partial results are then reduced. That keeps sums
//! accurate, and lets threads share the work without changing the order of any sum.

mod blocks;
mod extreme;
mod scan;
mod short;
#[cfg(test)]
mod tests;

use std::iter::zip;

use blocks::{Level, Reducer};
use bytemuck::Pod;
pub use extreme::Extreme;
use sardonyx_tensor::{DType, Number, Result, Tensor, with_type};
pub use scan::Scan;
use smallvec::SmallVec;

use crate::along_axis::LONG;
use crate::{Arithmetic, Cpu, Float, Isa, Scratch, vectorized};

/// How elements are combined. A NaN among them always gives NaN, and integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    SumOfMagnitudes,
    SumOfSquares,
    Product,
    Max,
    Min,
    /// It is summed in a wider type, so the mean of equal numbers is that number. Integers round toward zero.
    Mean,
}

impl Fold {
    /// Whether there is a kernel for this type. Others must be widened first.
    pub fn takes(self, dtype: DType) -> bool {
        match dtype {
            DType::U8 | DType::U64 => {
                matches!(self, Self::Max | Self::Min) || (dtype, self) == (DType::U64, Self::Mean)
            }
            _ => matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64),
        }
    }

    /// Reduces `input` along `axes`, which must be sorted, into an `output` that is not empty.
    pub fn reduce(self, cpu: Cpu, input: &Tensor, axes: &[usize], output: &mut Tensor) -> Result<()> {
        let (runs, dtype) = (&runs(input.shape(), axes), input.dtype());
        macro_rules! fold {
            ([$($type:ty),*], $Merge:ident, $lift:expr) => {
                with_type!(dtype, T in [$($type),*] => {
                    fold::<T, T, $Merge>(cpu, input.as_slice()?, runs, output.as_mut_slice()?, $lift)
                })
            };
        }
        match self {
            Self::Sum => fold!([f32, f64, i32, i64], Add, same),
            Self::SumOfMagnitudes => fold!([f32, f64, i32, i64], Add, T::magnitude),
            Self::SumOfSquares => fold!([f32, f64, i32, i64], Add, |x: T| x.times(x)),
            Self::Product => fold!([f32, f64, i32, i64], Multiply, same),
            Self::Max => fold!([f32, f64, i32, i64, u8, u64], Greater, same),
            Self::Min => fold!([f32, f64, i32, i64, u8, u64], Lesser, same),
            Self::Mean if dtype.is_float() => with_type!(dtype, T in [f32, f64] => {
                let count = (input.len() / output.len()) as f64;
                mean(cpu, input.as_slice()?, runs, output.as_mut_slice()?, T::to_f64, |sum| T::from_f64(sum / count))
            }),
            Self::Mean => with_type!(dtype, T in [i32, i64, u64] => {
                let count = (input.len() / output.len()).max(1) as i128;
                mean::<T, i128>(cpu, input.as_slice()?, runs, output.as_mut_slice()?, i128::from, |sum| (sum / count) as T)
            }),
        }
    }
}

/// Adjacent reduced axes, coalesced to `[length, kept elements inside them]`, from the innermost on. There is at least one.
pub fn runs(shape: &[usize], axes: &[usize]) -> SmallVec<[[usize; 2]; 3]> {
    let (mut runs, mut inner) = (SmallVec::<[[usize; 2]; 3]>::new(), 1);
    for (axis, &size) in shape.iter().enumerate().rev() {
        match runs.last_mut() {
            _ if size == 1 || !axes.contains(&axis) => inner *= size,
            Some([len, inside]) if *inside == inner => *len *= size,
            _ => runs.push([size, inner]),
        }
    }
    if runs.is_empty() {
        runs.push([1, inner]);
    }
    runs
}

/// An associative operation.
trait Merge<T> {
    const IDENTITY: T;
    fn merge(a: T, b: T) -> T;
}

macro_rules! merges {
    ($($Name:ident($identity:ident, $method:ident)),*) => {$(
        struct $Name;

        impl<T: Arithmetic> Merge<T> for $Name {
            const IDENTITY: T = T::$identity;

            #[inline(always)]
            fn merge(a: T, b: T) -> T {
                a.$method(b)
            }
        }
    )*};
}

merges!(Add(ZERO, plus), Multiply(ONE, times), Greater(LOWEST, greater), Lesser(HIGHEST, lesser));

/// The addition of a mean's wide terms.
struct AddWide;

impl<T: Pod + std::ops::Add<Output = T> + Zero> Merge<T> for AddWide {
    const IDENTITY: T = T::ZERO;

    #[inline(always)]
    fn merge(a: T, b: T) -> T {
        a + b
    }
}

trait Zero {
    const ZERO: Self;
}

impl Zero for f64 {
    const ZERO: Self = 0.0;
}

impl Zero for i128 {
    const ZERO: Self = 0;
}

#[inline(always)]
fn same<T>(x: T) -> T {
    x
}

fn mean<T: Number, A: Pod + Send + Sync>(
    cpu: Cpu,
    input: &[T],
    runs: &[[usize; 2]],
    output: &mut [T],
    widen: impl Fn(T) -> A + Copy + Sync,
    divide: impl Fn(A) -> T + Sync,
) -> Result<()>
where
    AddWide: Merge<A>,
{
    let mut sums = Scratch::new(output.len())?;
    fold::<T, A, AddWide>(cpu, input, runs, &mut sums, widen)?;
    let sums = &sums[..];
    cpu.threads.for_rows(output, 1, 2, |range, means| {
        vectorized!(cpu.isa, zip(means, &sums[range]).for_each(|(mean, &sum)| *mean = divide(sum)));
        Ok(())
    })
}

/// The mean of the squared deviations from `centres`, along the middle axis of `[outer, len, inner]`.
pub fn variance(
    cpu: Cpu,
    input: &Tensor,
    centres: &Tensor,
    [len, inner]: [usize; 2],
    output: &mut Tensor,
) -> Result<()> {
    fn of<T: Float + Arithmetic>(
        cpu: Cpu,
        input: &[T],
        centres: &[T],
        run: [usize; 2],
        output: &mut [T],
    ) -> Result<()> {
        let (isa, square) = (cpu.isa, |x: T, centre: T| (x - centre) * (x - centre));
        let first = Reducer {
            lines: &|lines, output, sums| {
                let lines = zip(lines.chunks_exact(lines.len() / sums.len()), &centres[output..]);
                vectorized!(
                    isa,
                    for (sum, (line, &centre)) in zip(sums, lines) {
                        *sum = of_line::<T, T, Add>(line, |x| square(x, centre));
                    }
                );
            },
            columns: &|rows, stride, output, sums| {
                // The columns of a narrow array are repeated side by side.
                let own = &centres[output..][..sums.len().min(run[1])];
                let repeated: SmallVec<[T; 128]> = own.iter().copied().cycle().take(sums.len()).collect();
                sums.fill(T::ZERO);
                vectorized!(
                    isa,
                    for row in rows.chunks(stride) {
                        zip(&mut *sums, zip(row, &repeated[..]))
                            .for_each(|(sum, (&x, &centre))| *sum = *sum + square(x, centre));
                    }
                );
            },
        };
        with_reducer::<T, T, Add, _>(isa, same, |later| {
            Level::new(run, false).reduce(cpu, &first, later, input, &[], output)
        })?;
        output.iter_mut().for_each(|sum| *sum = *sum / T::from_u64(run[0] as u64));
        Ok(())
    }
    with_type!(input.dtype(), T in [f32, f64] => {
        let output = output.as_mut_slice::<T>()?;
        if input.is_empty() {
            output.fill(T::NAN);
            return Ok(());
        }
        of(cpu, input.as_slice()?, centres.as_slice()?, [len, inner], output)
    })
}

/// Merges the terms that `lift` makes of the elements.
fn fold<T: Pod + Sync, A: Pod + Send + Sync, M: Merge<A>>(
    cpu: Cpu,
    input: &[T],
    runs: &[[usize; 2]],
    output: &mut [A],
    lift: impl Fn(T) -> A + Copy + Sync,
) -> Result<()> {
    if input.is_empty() {
        output.fill(M::IDENTITY);
        return Ok(());
    }
    with_reducer::<T, A, M, _>(cpu.isa, lift, |first| {
        with_reducer::<A, A, M, _>(cpu.isa, same, |later| {
            Level::new(runs[0], true).reduce(cpu, first, later, input, &runs[1..], output)
        })
    })
}

fn with_reducer<T: Copy, A: Copy, M: Merge<A>, R>(
    isa: Isa,
    lift: impl Fn(T) -> A + Copy + Sync,
    body: impl FnOnce(&Reducer<T, A>) -> R,
) -> R {
    body(&Reducer {
        lines: &|lines, _, results| lines_kernel::<T, A, M>(isa, lines, results, lift),
        columns: &|rows, stride, _, results| columns_kernel::<T, A, M>(isa, rows, stride, results, lift),
    })
}

fn lines_kernel<T: Copy, A: Copy, M: Merge<A>>(
    isa: Isa,
    lines: &[T],
    results: &mut [A],
    lift: impl Fn(T) -> A + Copy,
) {
    let len = lines.len() / results.len();
    if (short::GROUP..LONG).contains(&len) {
        return vectorized!(isa, short::reduce::<T, A, M>(lines, results, lift));
    }
    vectorized!(
        isa,
        for (result, line) in zip(results, lines.chunks_exact(len)) {
            *result = of_line::<T, A, M>(line, lift);
        }
    );
}

/// The compiler vectorises this, as the accumulators are independent.
#[inline(always)]
fn of_line<T: Copy, A: Copy, M: Merge<A>>(line: &[T], lift: impl Fn(T) -> A) -> A {
    const WIDTH: usize = 32;
    let (mut eight, (groups, rest)) = ([M::IDENTITY; 8], line.as_chunks::<WIDTH>());
    if !groups.is_empty() {
        let mut totals = [M::IDENTITY; WIDTH];
        for group in groups {
            totals = std::array::from_fn(|lane| M::merge(totals[lane], lift(group[lane])));
        }
        eight = std::array::from_fn(|at| {
            M::merge(M::merge(totals[at], totals[at + 8]), M::merge(totals[at + 16], totals[at + 24]))
        });
    }
    let (groups, rest) = rest.as_chunks::<8>();
    for group in groups {
        eight = std::array::from_fn(|lane| M::merge(eight[lane], lift(group[lane])));
    }
    // Or the compiler would shape the loops above to suit the scalar steps below.
    let eight = std::hint::black_box(eight);
    let four: [A; 4] = std::array::from_fn(|at| M::merge(eight[at], eight[at + 4]));
    let total = M::merge(M::merge(four[0], four[2]), M::merge(four[1], four[3]));
    rest.iter().fold(total, |total, &x| M::merge(total, lift(x)))
}

/// Reduces the first columns of rows that are `stride` apart. The last row may be short.
fn columns_kernel<T: Copy, A: Copy, M: Merge<A>>(
    isa: Isa,
    rows: &[T],
    stride: usize,
    results: &mut [A],
    lift: impl Fn(T) -> A,
) {
    let (width, mut rest) = (results.len(), rows);
    vectorized!(isa, {
        results.fill(M::IDENTITY);
        while rest.len() >= 3 * stride + width {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| &rest[row * stride..][..width]);
            for (total, ((&a, &b), (&c, &d))) in zip(&mut *results, zip(zip(a, b), zip(c, d))) {
                *total = M::merge(*total, M::merge(M::merge(lift(a), lift(b)), M::merge(lift(c), lift(d))));
            }
            rest = rest.get(4 * stride..).unwrap_or_default();
        }
        for row in rest.chunks(stride) {
            zip(&mut *results, row).for_each(|(total, &x)| *total = M::merge(*total, lift(x)));
        }
    });
}
