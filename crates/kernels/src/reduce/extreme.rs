//! ArgMax and ArgMin.

use std::convert::identity;
use std::iter::zip;

use sardonyx_tensor::{Result, Tensor, with_type};

use super::{Greater, Lesser, Merge, line_kernel, same};
use crate::along_axis::{AlongAxis, Columns};
use crate::{Arithmetic, Cpu, Isa, Scratch, vectorized};

/// The search for the largest or smallest element of each line. A NaN counts as both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extreme {
    pub is_max: bool,
    /// Whether a tie goes to the last index instead of the first.
    pub takes_last: bool,
}

impl Extreme {
    /// Searches along the middle axis of `[outer, len, inner]`.
    pub fn find(self, cpu: Cpu, input: &Tensor, shape: [usize; 3], output: &mut [i64]) -> Result<()> {
        with_type!(input.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => match self.is_max {
            true => self.find_by::<T, Greater>(cpu, input.as_slice()?, shape, output),
            false => self.find_by::<T, Lesser>(cpu, input.as_slice()?, shape, output),
        })
    }

    /// The extreme is found first and then its place, as both of those loops vectorise.
    fn find_by<T: Arithmetic, M: Merge<T>>(
        self,
        cpu: Cpu,
        input: &[T],
        shape: [usize; 3],
        output: &mut [i64],
    ) -> Result<()> {
        let operation = AlongAxis {
            results: 1,
            cost: 1,
            line: &|line, found| {
                found[0] =
                    self.place_in_line(cpu.isa, line, line_kernel::<T, T, M>(cpu.isa, line, same)) as i64;
                Ok(())
            },
            columns: &|columns, mut found| {
                let (mut best, (rows, stride)) = (Scratch::new(columns.width)?, columns.rows());
                super::columns_kernel::<T, T, M>(cpu.isa, rows, stride, &mut best, same);
                self.places_in_columns(cpu.isa, columns, &best, found.row(0));
                Ok(())
            },
        };
        operation.run(cpu, input, shape, output)
    }

    fn place_in_line<T: Arithmetic>(self, isa: Isa, line: &[T], best: T) -> usize {
        const GROUP: usize = 64;
        let holds = identity(
            #[inline(always)]
            |group: &[T]| group.iter().fold(false, |any, &x| any | is_it(x, best)),
        );
        let (mut groups, count) = (0..line.len().div_ceil(GROUP), line.len());
        vectorized!(
            isa,
            loop {
                let Some(group) = (if self.takes_last { groups.next_back() } else { groups.next() }) else {
                    return 0;
                };
                let mut places = group * GROUP..count.min((group + 1) * GROUP);
                if holds(&line[places.clone()]) {
                    let matches = |&at: &usize| is_it(line[at], best);
                    return if self.takes_last { places.rfind(matches) } else { places.find(matches) }
                        .unwrap_or(0);
                }
            }
        )
    }

    fn places_in_columns<T: Arithmetic>(self, isa: Isa, columns: Columns<T>, best: &[T], found: &mut [i64]) {
        vectorized!(
            isa,
            for step in 0..columns.len {
                let row = if self.takes_last { step } else { columns.len - 1 - step };
                for (found, (&x, &best)) in zip(&mut *found, zip(columns.row(row), best)) {
                    // With a branch or a select, the compiler would make a masked store, which is slow.
                    *found ^= (*found ^ row as i64) & -i64::from(is_it(x, best));
                }
            }
        );
    }
}

/// Whether `x` is the extreme of a line. If the line has a NaN, its extreme is NaN.
#[inline(always)]
fn is_it<T: Arithmetic>(x: T, best: T) -> bool {
    (x == best) | x.is_nan()
}
