//! Products that add multiples of B's rows to C's. B is read once and in order, which is best where A has few rows.
//! These are plain loops, and so serve the integers too.

use std::iter::zip;

use sardonyx_tensor::Result;

use super::Matrix;
use crate::threads::Disjoint;
use crate::{Arithmetic, Cpu, check_cancelled, vectorized};

/// The rows of C that share each row of B while it is in L1.
pub const HEIGHT: usize = 4;

/// `output = left * right`, where `right` and `output` are row-major and have `columns` columns.
pub fn multiply<T: Arithmetic>(
    cpu: Cpu,
    left: Matrix<T>,
    right: &[T],
    columns: usize,
    output: &mut [T],
) -> Result<()> {
    let (threads, bands) =
        (cpu.threads.for_work(output.len().saturating_mul(left.columns + 4) / 4), left.rows.div_ceil(HEIGHT));
    let parts = columns.div_ceil(1024).next_multiple_of(threads.count().div_ceil(bands));
    let width = columns.div_ceil(parts).next_multiple_of(16);
    let (parts, output) = (columns.div_ceil(width), Disjoint::new(output));
    threads.try_for_each(bands * parts, |task| {
        let (top, first) = (task / parts * HEIGHT, task % parts * width);
        let (rows, width) = (top..left.rows.min(top + HEIGHT), width.min(columns - first));
        check_cancelled(left.columns * width)?;
        // SAFETY: no other task has these rows and columns, and one row is borrowed at a time.
        let sums = |row: usize| unsafe { output.slice(row * columns + first..row * columns + first + width) };
        let line = |k: usize| &right[k * columns + first..][..width];
        let odd = left.columns % 4;
        vectorized!(cpu.isa, {
            for row in rows.clone() {
                match odd {
                    0 => sums(row).fill(T::ZERO),
                    _ => {
                        let by = left.at(row, 0);
                        zip(sums(row), line(0)).for_each(|(sum, x)| *sum = T::ZERO.plus(x.times(by)));
                    }
                }
                for k in 1..odd {
                    let by = left.at(row, k);
                    zip(sums(row), line(k)).for_each(|(sum, x)| *sum = sum.plus(x.times(by)));
                }
            }
            for k in (odd..left.columns).step_by(4) {
                let lines = zip(zip(line(k), line(k + 1)), zip(line(k + 2), line(k + 3)));
                for row in rows.clone() {
                    let by = [left.at(row, k), left.at(row, k + 1), left.at(row, k + 2), left.at(row, k + 3)];
                    for (sum, ((&a, &b), (&c, &d))) in zip(sums(row), lines.clone()) {
                        *sum = sum.plus(
                            a.times(by[0]).plus(b.times(by[1])).plus(c.times(by[2]).plus(d.times(by[3]))),
                        );
                    }
                }
            }
        });
        Ok(())
    })
}
