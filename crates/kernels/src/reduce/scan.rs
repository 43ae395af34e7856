//! Cumulative sums and products.

use std::iter::zip;

use sardonyx_tensor::{Number, Result};

use crate::along_axis::{AlongAxis, Columns};
use crate::{Cpu, vectorized};

/// The direction of a running total. Its terms are always combined one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scan {
    /// Whether each total excludes the element at its own index.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Scan {
    /// Scans along the middle axis of `[outer, len, inner]`.
    pub fn run<T: Number>(
        self,
        cpu: Cpu,
        input: &[T],
        shape @ [_, len, _]: [usize; 3],
        output: &mut [T],
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        let Self { exclusive, reverse } = self;
        let place = |step: usize| if reverse { len - 1 - step } else { step };
        // The first term is copied and not combined, as -0 would not survive an addition to zero.
        let skipped = usize::from(exclusive);
        let line = |line: &[T], totals: &mut [T]| {
            totals[place(0)] = identity;
            let (terms, totals) = match reverse {
                true => (&line[skipped..], &mut totals[..len - skipped]),
                false => (&line[..len - skipped], &mut totals[skipped..]),
            };
            let mut total = None;
            let add = |(to, &term): (&mut T, &T)| {
                *to = *total.insert(total.map_or(term, |total| combine(total, term)))
            };
            if reverse {
                zip(totals, terms).rev().for_each(add)
            } else {
                zip(totals, terms).for_each(add)
            }
            Ok(())
        };
        let columns = |columns: Columns<T>, totals: &mut [T]| {
            let row = |step: usize| place(step) * columns.width..(place(step) + 1) * columns.width;
            totals[row(0)].fill(identity);
            vectorized!(
                cpu.isa,
                for step in skipped..len {
                    let terms = columns.row(place(step - skipped));
                    if step == skipped {
                        totals[row(step)].copy_from_slice(terms);
                    } else if let Ok([last, next]) = totals.get_disjoint_mut([row(step - 1), row(step)]) {
                        zip(next, zip(&*last, terms))
                            .for_each(|(to, (&total, &term))| *to = combine(total, term));
                    }
                }
            );
            Ok(())
        };
        AlongAxis { results: len, cost: 2, line: &line, columns: &columns }.run(cpu, input, shape, output)
    }
}
