//! Coordinate assignment, the last phase of the Sugiyama layout: the x position of each slot.
//!
//! Slots are aligned into vertical columns along non-crossing edge segments, heaviest first. No two columns cross, so
//! "left of" is a partial order. The columns are compacted in that order, and then relaxed towards their neighbours.

use std::collections::BTreeMap;

use super::layers::topological_order;
use super::{Slots, greatest};

const BETWEEN_BOXES: f64 = 20.0;
const BESIDE_A_LINE: f64 = 14.0;
const RELAX_SWEEPS: usize = 12;

#[derive(Clone, Default)]
struct Column {
    /// The adjacent columns, each with its minimum distance.
    left: Vec<(usize, f64)>,
    right: Vec<(usize, f64)>,
    /// The columns that edges connect to this one, each with the edge's weight.
    pulls: Vec<(usize, f64)>,
}

/// The x position of each slot's centre, in whole pixels from the left edge of the leftmost box.
pub(super) fn centres(slots: &Slots, rows: &[Vec<usize>]) -> Vec<f64> {
    let (column_of, count) = join(slots, rows);
    let mut columns = vec![Column::default(); count];
    for pair in rows.iter().flat_map(|row| row.windows(2)) {
        let gap = if pair.iter().all(|&slot| slots.is_box(slot)) { BETWEEN_BOXES } else { BESIDE_A_LINE };
        let distance = slots.extents[pair[0]].right + gap + slots.extents[pair[1]].left;
        let (left, right) = (column_of[pair[0]], column_of[pair[1]]);
        columns[left].right.push((right, distance));
        columns[right].left.push((left, distance));
    }
    for (slot, &column) in column_of.iter().enumerate() {
        let pulls = slots.above[slot]
            .iter()
            .chain(&slots.below[slot])
            .map(|step| (column_of[step.slot], step.weight));
        columns[column].pulls.extend(pulls.filter(|pull| pull.0 != column));
    }

    let right_of = |column: &Column| column.right.iter().map(|&(right, _)| right).collect();
    let order = topological_order(&columns.iter().map(right_of).collect::<Vec<_>>());
    let mut xs = pack(&columns, &order);
    for _ in 0..RELAX_SWEEPS {
        order.iter().chain(order.iter().rev()).for_each(|&index| ease(&columns[index], index, &mut xs));
    }
    let edges = column_of.iter().zip(&slots.extents).map(|(&column, extent)| xs[column] - extent.left);
    let margin = edges.fold(f64::INFINITY, f64::min);
    column_of.iter().map(|&column| (xs[column] - margin).ceil()).collect()
}

/// Vertical alignment: returns the column of each slot, and the number of columns.
fn join(slots: &Slots, rows: &[Vec<usize>]) -> (Vec<usize>, usize) {
    let (mut column_of, mut places, mut count) = (vec![0; slots.len()], vec![0; slots.len()], 0);
    for row in rows {
        let mut steps = Vec::new();
        for (place, &lower) in row.iter().enumerate() {
            places[lower] = place;
            for step in &slots.above[lower] {
                // A long edge should bend only at its ends, and a chain of boxes should not bend at all.
                let weight = match (slots.is_box(step.slot), slots.is_box(lower)) {
                    (false, false) => f64::INFINITY,
                    (true, true) => 2.0 * step.weight,
                    _ => step.weight,
                };
                steps.push((weight, place, step.slot));
            }
        }
        steps.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut joined = BTreeMap::new();
        for (_, place, upper) in steps {
            let clears_left =
                joined.range(..place).next_back().is_none_or(|(_, &other)| places[other] < places[upper]);
            let clears_right =
                joined.range(place..).next().is_none_or(|(_, &other)| places[other] > places[upper]);
            if clears_left && clears_right {
                joined.entry(place).or_insert(upper);
            }
        }
        for (place, &slot) in row.iter().enumerate() {
            column_of[slot] = joined.get(&place).map_or(count, |&upper| column_of[upper]);
            count = count.max(column_of[slot] + 1);
        }
    }
    (column_of, count)
}

/// Horizontal compaction: averages the leftmost and rightmost packings, which preserves every minimum distance.
fn pack(columns: &[Column], order: &[usize]) -> Vec<f64> {
    let (mut from_left, mut from_right) = (vec![0.0; columns.len()], vec![0.0; columns.len()]);
    let reach =
        |beside: &[(usize, f64)], xs: &[f64]| greatest(beside.iter().map(|&(other, gap)| xs[other] + gap));
    order.iter().for_each(|&index| from_left[index] = reach(&columns[index].left, &from_left));
    order.iter().rev().for_each(|&index| from_right[index] = reach(&columns[index].right, &from_right));
    from_left.iter().zip(from_right).map(|(left, right)| (left - right) / 2.0).collect()
}

/// Moves a column towards the weighted mean of the columns connected to it, as far as its neighbours allow.
fn ease(column: &Column, index: usize, xs: &mut [f64]) {
    if column.pulls.is_empty() {
        return;
    }
    let total: f64 = column.pulls.iter().map(|pull| pull.1).sum();
    let wanted = column.pulls.iter().map(|&(other, weight)| xs[other] * weight).sum::<f64>() / total;
    let wanted = column.left.iter().fold(wanted, |x, &(other, gap)| x.max(xs[other] + gap));
    xs[index] = column.right.iter().fold(wanted, |x, &(other, gap)| x.min(xs[other] - gap));
}
