//! Reduces many short lines. Each leaves one group of partial results, and the groups of all are then halved together,
//! so that no line pays for a horizontal step of its own.

use std::array::from_fn;
use std::iter::zip;

use super::Merge;

/// The terms of a group, which is also the shortest line that this suits.
pub const GROUP: usize = 8;

/// The lines that are halved together.
const BATCH: usize = 32;

/// Merges the terms of each of the equally long `lines`. `term` takes the numbers of the line and of an element in it,
/// and the element. The compiler vectorises these loops.
#[inline(always)]
pub fn reduce<T: Copy, A: Copy, M: Merge<A>>(
    lines: &[T],
    results: &mut [A],
    term: impl Fn(usize, u32, T) -> A,
) {
    let len = lines.len() / results.len();
    let (mut groups, mut halves) = ([[M::IDENTITY; GROUP]; BATCH], [M::IDENTITY; GROUP / 2 * BATCH]);
    for (batch, (lines, results)) in zip(lines.chunks(BATCH * len), results.chunks_mut(BATCH)).enumerate() {
        for (number, (line, group)) in zip(batch * BATCH.., zip(lines.chunks_exact(len), &mut groups)) {
            let (whole, mut next) = (line.as_chunks::<GROUP>().0, 1);
            *group = from_fn(|lane| term(number, lane as u32, whole[0][lane]));
            while let Some(values) = whole.get(next) {
                let first = (next * GROUP) as u32;
                // Or the compiler would vectorise this loop instead of its body.
                let totals = *std::hint::black_box(&mut *group);
                *group =
                    from_fn(|lane| M::merge(totals[lane], term(number, first + lane as u32, values[lane])));
                next += 1;
            }
        }
        let groups = groups.as_flattened_mut();
        halve::<A, M>(groups, &mut halves[..4 * results.len()]);
        halve::<A, M>(&halves, &mut groups[..2 * results.len()]);
        halve::<A, M>(groups, results);
        for at in len - len % GROUP..len {
            for (number, (line, result)) in zip(batch * BATCH.., zip(lines.chunks_exact(len), &mut *results))
            {
                *result = M::merge(*result, term(number, at as u32, line[at]));
            }
        }
    }
}

#[inline(always)]
fn halve<A: Copy, M: Merge<A>>(terms: &[A], results: &mut [A]) {
    zip(results, terms.as_chunks().0).for_each(|(result, &[a, b])| *result = M::merge(a, b));
}
