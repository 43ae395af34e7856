//! Makes `pmaddubsw` exact. It sums neighbouring products in 16 bits, which a few pairs of large weights would saturate.
//! Those weights move out of the panels into extra rows, which the micro-kernel multiplies after the others.

use std::ops::Range;

use super::microkernel::Dot;

/// The greatest sum of weights whose product with any `u8` fits an `i16`.
const MAX_REACH: i16 = i16::MAX / u8::MAX as i16;

/// The time of one word of K with each dot product, over that of U8S8. An extra row loads more for its products.
const TWICE_COST: f32 = 0.8;
const S16S16_COST: f32 = 1.35;
const EXTRA_COST: f32 = 1.1;

pub type Pair = [i8; 2];

/// The extra rows of one vector of columns.
#[derive(Default)]
pub struct Extras {
    /// The word of K that each belongs to, in order.
    pub words: Vec<u32>,
    pub rows: Vec<Pair>,
}

/// Whether some `u8` would take the sum of their products with these weights beyond an `i16`.
#[inline(always)]
fn saturates<const N: usize>(weights: [i8; N]) -> bool {
    let sum = |sign: i16| weights.iter().map(|&weight| (sign * i16::from(weight)).max(0)).sum::<i16>();
    sum(1).max(sum(-1)) > MAX_REACH
}

#[inline(always)]
fn row_saturates(row: &[Pair]) -> bool {
    row.iter().fold(false, |any, &pair| any | saturates(pair))
}

#[inline(always)]
fn rows_saturate(first: &[Pair], second: &[Pair]) -> bool {
    first.iter().zip(second).fold(false, |any, (&[a, b], &[c, d])| any | saturates([a, b, c, d]))
}

/// The fastest dot product for these panels, each of which comes with the number of pairs in a row.
#[inline(always)]
pub fn choose_dot<'a>(panels: impl Iterator<Item = (&'a [Pair], usize)>, vector_len: usize) -> Dot {
    let (mut rows, mut once, mut twice) = (0, 0, 0);
    for (panel, row_len) in panels {
        for (first, second) in panel.chunks_exact(2 * row_len).map(|both| both.split_at(row_len)) {
            for (first, second) in first.chunks_exact(vector_len).zip(second.chunks_exact(vector_len)) {
                once += usize::from(row_saturates(first)) + usize::from(row_saturates(second));
                (rows, twice) = (rows + 2, twice + usize::from(rows_saturate(first, second)));
            }
        }
    }
    let costs =
        [(Dot::U8S8Twice, TWICE_COST, once + twice), (Dot::U8S8, 1.0, once), (Dot::S16S16, S16S16_COST, 0)];
    let time = |&(_, cost, extra): &(Dot, f32, usize)| cost * rows as f32 + EXTRA_COST * extra as f32;
    costs.into_iter().min_by(|a, b| time(a).total_cmp(&time(b))).map_or(Dot::S16S16, |(dot, ..)| dot)
}

impl Extras {
    /// Takes what would saturate `dot` out of one `vector` of each row of a panel.
    #[inline(always)]
    pub fn take(panel: &mut [Pair], row_len: usize, vector: Range<usize>, dot: Dot) -> Self {
        let mut extras = Self::default();
        for (word, both) in (0..).step_by(2).zip(panel.chunks_exact_mut(2 * row_len)) {
            let (first, second) = both.split_at_mut(row_len);
            let (first, second) = (&mut first[vector.clone()], &mut second[vector.clone()]);
            for (word, row) in [(word, &mut *first), (word + 1, &mut *second)] {
                if row_saturates(row) {
                    extras.words.push(word);
                    extras
                        .rows
                        .extend(row.iter_mut().map(|pair| {
                            [0, if saturates(*pair) { std::mem::take(&mut pair[1]) } else { 0 }]
                        }));
                }
            }
            if dot == Dot::U8S8Twice && rows_saturate(first, second) {
                extras.words.push(word + 1);
                extras.rows.extend(second.iter_mut().map(std::mem::take));
            }
        }
        extras
    }
}
