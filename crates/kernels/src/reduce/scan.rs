//! Cumulative sums and products.

use std::iter::zip;

use sardonyx_tensor::{Number, Result};

use crate::along_axis::{AlongAxis, Columns, Results};
use crate::{Cpu, Scratch, vectorized};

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
        let columns = |columns: Columns<T>, mut results: Results<T>| {
            let mut totals = Scratch::new(columns.width)?;
            results.row(place(0)).fill(identity);
            vectorized!(
                cpu.isa,
                for step in skipped..len {
                    let each =
                        zip(zip(results.row(place(step)), &mut *totals), columns.row(place(step - skipped)));
                    if step == skipped {
                        each.for_each(|((to, total), &term)| (*to, *total) = (term, term));
                    } else {
                        each.for_each(|((to, total), &term)| {
                            *total = combine(*total, term);
                            *to = *total;
                        });
                    }
                }
            );
            Ok(())
        };
        AlongAxis { results: len, cost: 2, line: &line, columns: &columns }.run(cpu, input, shape, output)
    }
}
