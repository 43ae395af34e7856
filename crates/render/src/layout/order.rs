//! Crossing reduction, the second phase of the Sugiyama layout: the order of the slots within each layer.

use super::{Slots, Step};

const SWEEPS: usize = 8;

/// Each layer's slots from left to right, in the order with the fewest crossings that the sweeps found.
pub(super) fn rows(slots: &Slots) -> Vec<Vec<usize>> {
    let mut rows = depth_first(slots);
    let mut places = vec![0; slots.len()];
    rows.iter().for_each(|row| number(row, &mut places));
    let mut best = (crossings(slots, &rows, &places), rows.clone());
    for sweep in 0..SWEEPS {
        if best.0 == 0 {
            break;
        }
        match sweep % 2 {
            0 => rows.iter_mut().for_each(|row| follow(row, &slots.above, &mut places)),
            _ => rows.iter_mut().rev().for_each(|row| follow(row, &slots.below, &mut places)),
        }
        rows.iter_mut().for_each(|row| swap_neighbours(row, slots, &mut places));
        let count = crossings(slots, &rows, &places);
        if count < best.0 {
            best = (count, rows.clone());
        }
    }
    best.1
}

/// The initial order: depth-first from the sinks, which draws a tree without crossings and keeps operands in order.
fn depth_first(slots: &Slots) -> Vec<Vec<usize>> {
    let mut rows = vec![Vec::new(); slots.layers.iter().max().map_or(0, |last| last + 1)];
    let mut pending: Vec<usize> =
        (0..slots.len()).rev().filter(|&slot| slots.below[slot].is_empty()).collect();
    pending.sort_by_key(|&slot| slots.layers[slot]);
    let mut seen = vec![false; slots.len()];
    while let Some(slot) = pending.pop() {
        if !std::mem::replace(&mut seen[slot], true) {
            rows[slots.layers[slot]].push(slot);
            pending.extend(slots.above[slot].iter().rev().map(|step| step.slot));
        }
    }
    rows
}

fn number(row: &[usize], places: &mut [usize]) {
    row.iter().enumerate().for_each(|(place, &slot)| places[slot] = place);
}

/// The barycentre heuristic: sorts a row by the mean position of each slot's neighbours. A slot with none stays put.
fn follow(row: &mut [usize], neighbours: &[Vec<Step>], places: &mut [usize]) {
    let is_free = |slot: usize| !neighbours[slot].is_empty();
    let mean =
        |steps: &[Step]| steps.iter().map(|step| places[step.slot] as f64).sum::<f64>() / steps.len() as f64;
    let free = row.iter().copied().filter(|&slot| is_free(slot));
    let mut sorted: Vec<(f64, usize)> = free.map(|slot| (mean(&neighbours[slot]), slot)).collect();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    row.iter_mut().filter(|slot| is_free(**slot)).zip(sorted).for_each(|(slot, (_, next))| *slot = next);
    number(row, places);
}

/// The transpose heuristic: swaps adjacent slots wherever that removes a crossing.
fn swap_neighbours(row: &mut [usize], slots: &Slots, places: &mut [usize]) {
    /// Two slots with more pairs of edges than this are left to the barycentre sweeps.
    const MAX_PAIRS: usize = 64;
    for right in (1..row.len()).chain((1..row.len()).rev()) {
        let sides = [&slots.above, &slots.below].map(|side| (&side[row[right - 1]], &side[row[right]]));
        let pairs = sides.into_iter().filter(|(ours, theirs)| ours.len() * theirs.len() <= MAX_PAIRS);
        let pairs = pairs
            .flat_map(|(ours, theirs)| ours.iter().flat_map(move |a| theirs.iter().map(move |b| (a, b))));
        if pairs.map(|(a, b)| places[a.slot].cmp(&places[b.slot]) as i32).sum::<i32>() > 0 {
            row.swap(right - 1, right);
        }
    }
    number(row, places);
}

/// Counts edge crossings, as the inversions between adjacent layers, with a Fenwick tree.
fn crossings(slots: &Slots, rows: &[Vec<usize>], places: &[usize]) -> u64 {
    let mut count = 0;
    for (upper, lower) in rows.iter().zip(rows.iter().skip(1)) {
        // The tree is indexed from the right, so that a prefix sum counts the edges that end further right.
        let mut tree = vec![0u64; lower.len() + 1];
        for &slot in upper {
            let ends = slots.below[slot].iter().map(|step| lower.len() - places[step.slot]);
            for mut index in ends.clone().map(|end| end - 1) {
                while index > 0 {
                    count += tree[index];
                    index &= index - 1;
                }
            }
            for mut index in ends {
                while index < tree.len() {
                    tree[index] += 1;
                    index += 1 << index.trailing_zeros();
                }
            }
        }
    }
    count
}
