//! ArgMax and ArgMin.

use std::convert::identity;
use std::iter::zip;

use sardonyx_tensor::{Result, Tensor, with_type};

use super::{Greater, Lesser, Merge, lines_kernel, same, short};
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

    fn find_by<T: Arithmetic, M: Merge<T>>(
        self,
        cpu: Cpu,
        input: &[T],
        shape: [usize; 3],
        output: &mut [i64],
    ) -> Result<()> {
        if let [_, len @ ..short::GROUP, 1] = shape {
            return cpu.threads.for_rows(output, 1, 2 * len, |lines, found| {
                let lines = zip(input[lines.start * len..].chunks_exact(len), found);
                vectorized!(
                    cpu.isa,
                    for (line, found) in lines {
                        let mut best = (line[0], 0);
                        (1..len).for_each(|at| best = self.better::<T, M>(best, (line[at], at as u32)));
                        *found = best.1.into();
                    }
                );
                Ok(())
            });
        }
        let operation = AlongAxis {
            results: 1,
            cost: 1,
            // The extreme is found first and then its place, as both of those loops vectorise.
            line: &|line, found| {
                let mut best = [T::ZERO];
                lines_kernel::<T, T, M>(cpu.isa, line, &mut best, same);
                found[0] = self.place_in_line(cpu.isa, line, best[0]) as i64;
                Ok(())
            },
            columns: &|columns, mut found| {
                self.places_in_columns::<T, M>(
                    cpu.isa,
                    columns,
                    &mut Scratch::new(columns.width)?,
                    found.row(0),
                );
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

    /// The better of two elements with their places, without a branch.
    #[inline(always)]
    fn better<T: Arithmetic, M: Merge<T>>(self, earlier: (T, u32), later: (T, u32)) -> (T, u32) {
        let best = M::merge(earlier.0, later.0);
        let wins = if self.takes_last { is_it(later.0, best) } else { !is_it(earlier.0, best) };
        (best, std::hint::select_unpredictable(wins, later.1, earlier.1))
    }

    /// Takes four rows at a time, as the places are wide.
    fn places_in_columns<T: Arithmetic, M: Merge<T>>(
        self,
        isa: Isa,
        columns: Columns<T>,
        best: &mut [T],
        found: &mut [i64],
    ) {
        best.copy_from_slice(columns.row(0));
        found.fill(0);
        vectorized!(
            isa,
            for done in (0..columns.len - 1).step_by(4) {
                let steps = [1, 2, 3, 4].map(|step: usize| step.min(columns.len - 1 - done));
                let [a, b, c, d] = steps.map(|step| columns.row(done + step));
                for ((best, found), ((&a, &b), (&c, &d))) in
                    zip(zip(&mut *best, &mut *found), zip(zip(a, b), zip(c, d)))
                {
                    let mut winner = (*best, 0);
                    for (x, step) in zip([a, b, c, d], steps) {
                        winner = self.better::<T, M>(winner, (x, step as u32));
                    }
                    *best = winner.0;
                    // With a branch or a select, the compiler would make a masked store, which is slow.
                    *found ^= (*found ^ (done as i64 + i64::from(winner.1))) & -i64::from(winner.1 > 0);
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
