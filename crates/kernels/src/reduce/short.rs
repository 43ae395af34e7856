//! Reduces many short lines. Each leaves one group of partial results, and the groups of all are then halved together,
//! so that no line pays for a horizontal step of its own.

use std::array::from_fn;
use std::iter::zip;

use super::Merge;

/// The terms of a group, which is also the shortest line that this suits.
pub const GROUP: usize = 8;

/// The lines that are halved together.
const BATCH: usize = 32;

/// Merges the terms that `lift` makes of each of the equally long `lines`. The compiler vectorises these loops.
#[inline(always)]
pub fn reduce<T: Copy, A: Copy, M: Merge<A>>(lines: &[T], results: &mut [A], lift: impl Fn(T) -> A) {
    let len = lines.len() / results.len();
    let (mut groups, mut halves) = ([[M::IDENTITY; GROUP]; BATCH], [M::IDENTITY; GROUP / 2 * BATCH]);
    for (lines, results) in zip(lines.chunks(BATCH * len), results.chunks_mut(BATCH)) {
        for (line, group) in zip(lines.chunks_exact(len), &mut groups) {
            let whole = line.as_chunks::<GROUP>().0;
            *group = from_fn(|lane| lift(whole[0][lane]));
            for values in &whole[1..] {
                // Or the compiler would vectorise this loop instead of its body.
                let totals = *std::hint::black_box(&mut *group);
                *group = from_fn(|lane| M::merge(totals[lane], lift(values[lane])));
            }
        }
        let groups = groups.as_flattened_mut();
        halve::<A, M>(groups, &mut halves[..4 * results.len()]);
        halve::<A, M>(&halves, &mut groups[..2 * results.len()]);
        halve::<A, M>(groups, results);
        for at in len - len % GROUP..len {
            for (line, result) in zip(lines.chunks_exact(len), &mut *results) {
                *result = M::merge(*result, lift(line[at]));
            }
        }
    }
}

#[inline(always)]
fn halve<A: Copy, M: Merge<A>>(terms: &[A], results: &mut [A]) {
    zip(results, terms.as_chunks().0).for_each(|(result, &[a, b])| *result = M::merge(a, b));
}
