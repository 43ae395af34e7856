//! Products as dot products, with vectors along K. That suits an operand with few rows or columns, as neither operand
//! is packed and no lane is idle.

use sardonyx_tensor::Result;
use smallvec::SmallVec;

use super::Rows;
use crate::simd::{Float, Lanes, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, check_cancelled};

/// A tile has this many rows of the large operand, and up to three of the small one.
const HEIGHT: usize = 4;

/// The most rows in a task, and the most elements that are summed in the lanes before those are added up.
const TASK_ROWS: usize = 256;
const BLOCK: usize = 4096;

/// The cost of `count` dot products of `runs` runs, in vector multiplications.
pub(crate) fn dots_cost(lanes: usize, count: usize, runs: usize, run_len: usize) -> usize {
    const HORIZONTAL_SUM: usize = 8;
    runs.saturating_mul(run_len.div_ceil(lanes) * count.max(2) + 2).saturating_add(count * HORIZONTAL_SUM)
}

/// Multiplies each of the `rows` of `many` by each row of the row-major `few`. The results of one of the `rows` are
/// `stride` apart. K must not be zero, and the results must fill `output`.
pub(crate) fn multiply<T: Float>(
    cpu: Cpu,
    many: &[T],
    rows: &Rows,
    few: &[T],
    stride: usize,
    output: &mut [T],
) -> Result<()> {
    let (count, depth, [last, last_output]) =
        (rows.starts.count(), rows.runs.len() * rows.run_len, rows.starts.reach());
    assert!(rows.runs.iter().all(|run| last + run + rows.run_len <= many.len()));
    assert!(
        count * (few.len() / depth) == output.len()
            && last_output + (few.len() / depth - 1) * stride < output.len()
    );
    let (threads, output) =
        (cpu.threads.for_work(count.saturating_mul(few.len()) / 4), Disjoint::new(output));
    let tiles = count.div_ceil(HEIGHT);
    let parts = threads.task_count().max(count.div_ceil(TASK_ROWS)).min(tiles);
    threads.try_for_each(parts, |part| {
        let (own, mut starts) = (share(tiles, parts, part), SmallVec::<[_; TASK_ROWS]>::new());
        rows.starts.list(own.start * HEIGHT..count.min(own.end * HEIGHT), &mut starts);
        check_cancelled(starts.len() * few.len() / 4)?;
        with_vector!(cpu.isa, V => for starts in starts.chunks(HEIGHT) {
            for (group, few) in few.chunks(3 * depth).enumerate() {
                let tile = Tile { many: many.as_ptr(), rows, starts, few: few.as_ptr(), depth, stride };
                // SAFETY: both operands and the output were checked above, and no other task has these rows.
                unsafe {
                    let output = output.as_ptr().add(3 * group * stride);
                    match () {
                        () if few.len() == depth => tile.run::<T::Lanes<V>, 1>(output),
                        () if few.len() == 2 * depth => tile.run::<T::Lanes<V>, 2>(output),
                        () => tile.run::<T::Lanes<V>, 3>(output),
                    }
                }
            }
        });
        Ok(())
    })
}

struct Tile<'a, T> {
    many: *const T,
    rows: &'a Rows,
    starts: &'a [[isize; 2]],
    few: *const T,
    depth: usize,
    stride: usize,
}

impl<T: Float> Tile<'_, T> {
    /// # Safety
    /// The tile's rows, `WIDTH` rows of the small operand and their results must be valid.
    #[inline(always)]
    unsafe fn run<V: Lanes<Element = T>, const WIDTH: usize>(&self, output: *mut T) {
        let (mut totals, mut sums) = ([[T::default(); WIDTH]; HEIGHT], [[V::zero(); WIDTH]; HEIGHT]);
        let (mut few, mut summed, mut starts) = (self.few, 0, [self.many; HEIGHT]);
        // SAFETY: the caller's promise. A short tile repeats its last row.
        unsafe {
            unrolled!(row < HEIGHT => starts[row] = self.many.offset(self.starts[row.min(self.starts.len() - 1)][0]));
            macro_rules! step {
                ($at:expr, |$from:ident| $read:expr) => {{
                    let mut factors = [V::zero(); WIDTH];
                    unrolled!(column < WIDTH => {
                        let $from = few.add(column * self.depth);
                        factors[column] = $read;
                    });
                    unrolled!(row < HEIGHT => {
                        let $from = starts[row].add($at);
                        let x = $read;
                        unrolled!(column < WIDTH => sums[row][column] = sums[row][column].add_product(x, factors[column]));
                    });
                }};
            }
            macro_rules! add_up {
                () => {
                    unrolled!(row < HEIGHT => unrolled!(column < WIDTH => {
                        totals[row][column] = totals[row][column] + std::mem::replace(&mut sums[row][column], V::zero()).sum();
                    }))
                };
            }
            for &run in &self.rows.runs {
                let (mut at, end) = (run, run + self.rows.run_len);
                while at < end {
                    if summed >= BLOCK {
                        add_up!();
                        summed = 0;
                    }
                    let stop = end.min(at + BLOCK);
                    summed += stop - at;
                    while at + V::LANES <= stop {
                        step!(at, |from| V::read(from));
                        (at, few) = (at + V::LANES, few.add(V::LANES));
                    }
                    if at < stop {
                        step!(at, |from| V::read_first(from, stop - at));
                        (at, few) = (stop, few.add(stop - at));
                    }
                }
            }
            add_up!();
            unrolled!(row < HEIGHT => if let Some(start) = self.starts.get(row) {
                unrolled!(column < WIDTH => *output.offset(start[1]).add(column * self.stride) = totals[row][column]);
            });
        }
    }
}
