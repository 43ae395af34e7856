//! Tree traversal: scores rows of features with a compiled ensemble.

use std::array::from_fn;
use std::iter::zip;

use sardonyx_tensor::Result;

use super::{Aggregate, Feature, Forest, Tree, Votes};
use crate::{Scratch, Threads};

/// The number of interleaved traversals: as many as leave a few registers free.
const LANES: usize = 8;

/// The bytes of keys in a block of rows, which should stay in L1 while it goes through every tree.
const BLOCK_BYTES: usize = 16 << 10;

/// The fewest groups of rows in a block, even if they overflow L1, to amortise fetching each tree.
const MIN_GROUPS: usize = 8;

/// Trees are seldom complete beyond this depth, so deeper traversals check whether all lanes are at a leaf.
const BLIND_STEPS: u32 = 10;

impl<F: Feature> Forest<F> {
    /// The minimum number of features in an input row.
    pub fn feature_count(&self) -> usize {
        self.features.last().map_or(0, |&last| last as usize + 1)
    }

    /// Computes `targets` scores for each row of `width` features. Votes are combined in tree order.
    pub fn score(
        &self,
        threads: Threads,
        aggregate: Aggregate,
        (rows, width): (&[F], usize),
        (scores, targets): (&mut [f64], usize),
    ) -> Result<()> {
        threads.for_rows(scores, targets, 32 * self.trees.len(), |range, scores| {
            let rows = &rows[range.start * width..range.end * width];
            if aggregate == Aggregate::Sum {
                scores.fill(0.0);
                return match self.votes_of_all.filter(|&count| count == targets) {
                    Some(1) => self.score_part(rows, width, scores, 1, self.add_all::<1>()),
                    Some(2) => self.score_part(rows, width, scores, 2, self.add_all::<2>()),
                    Some(3) => self.score_part(rows, width, scores, 3, self.add_all::<3>()),
                    Some(4) => self.score_part(rows, width, scores, 4, self.add_all::<4>()),
                    Some(_) => self.score_part(rows, width, scores, targets, |leaf, scores| {
                        let weights = &self.votes.weights[leaf * targets..][..targets];
                        zip(scores, weights).for_each(|(score, weight)| *score += weight);
                    }),
                    None => self.score_part(rows, width, scores, targets, self.cast(|sum, vote| sum + vote)),
                };
            }
            scores.fill(f64::NAN);
            let extreme = if aggregate == Aggregate::Min { f64::min } else { f64::max };
            self.score_part(rows, width, scores, targets, self.cast(extreme))?;
            scores.iter_mut().filter(|score| score.is_nan()).for_each(|score| *score = 0.0);
            Ok(())
        })
    }

    /// Calls `vote` with each leaf that a row reaches, and the slice of `scores` that starts at that row.
    #[inline(never)]
    fn score_part(
        &self,
        rows: &[F],
        width: usize,
        scores: &mut [f64],
        targets: usize,
        vote: impl Fn(usize, &mut [f64]),
    ) -> Result<()> {
        let leaf_at = |place: u32| self.nodes[place as usize].low.into() as usize;
        let (columns, groups) = (self.features.len(), rows.len() / width / LANES);
        let group_len = columns * LANES;
        let block_groups = (BLOCK_BYTES / (group_len * size_of::<F>())).max(MIN_GROUPS).min(groups).max(1);
        let mut keys = Scratch::<F::Key>::new(block_groups * group_len)?;
        let (grouped, single) = rows.split_at(groups * LANES * width);
        let (of_grouped, of_single) = scores.split_at_mut(groups * LANES * targets);

        // Whole groups of rows: the lanes take several rows through one tree.
        let block_rows = block_groups * LANES;
        for (rows, scores) in
            zip(grouped.chunks(block_rows * width), of_grouped.chunks_mut(block_rows * targets))
        {
            for (index, row) in rows.chunks_exact(width).enumerate() {
                let column = keys[index / LANES * group_len + index % LANES..].iter_mut().step_by(LANES);
                zip(&self.features, column).for_each(|(&feature, key)| *key = row[feature as usize].key());
            }
            for &Tree { root, depth } in &self.trees {
                for (keys, scores) in
                    zip(keys.chunks_exact(group_len), scores.chunks_exact_mut(LANES * targets))
                {
                    let ends = self.descend::<LANES>([root; LANES], depth, keys);
                    for (lane, end) in ends.into_iter().enumerate() {
                        vote(leaf_at(end), &mut scores[lane * targets..]);
                    }
                }
            }
        }

        // The remaining rows: the lanes take one row through several trees.
        for (row, scores) in zip(single.chunks_exact(width), of_single.chunks_exact_mut(targets)) {
            zip(&self.features, &mut *keys).for_each(|(&feature, key)| *key = row[feature as usize].key());
            for trees in self.trees.chunks(LANES) {
                let roots = from_fn(|lane| trees[lane.min(trees.len() - 1)].root);
                let depth = trees.iter().fold(0, |depth, tree| tree.depth.max(depth));
                let ends = self.descend::<1>(roots, depth, &keys);
                ends[..trees.len()].iter().for_each(|&end| vote(leaf_at(end), scores));
            }
        }
        Ok(())
    }

    /// Traverses from roots to leaves. `keys` is `[column, ROWS]`, and each lane reads row `lane % ROWS`.
    #[inline(never)]
    fn descend<const ROWS: usize>(
        &self,
        mut places: [u32; LANES],
        depth: u32,
        keys: &[F::Key],
    ) -> [u32; LANES] {
        assert!(keys.len() >= self.features.len() * ROWS);
        let nodes = &self.nodes[..];
        let (mut steps, mut left) = (depth.min(BLIND_STEPS), depth);
        loop {
            for _ in 0..steps {
                for (lane, place) in places.iter_mut().enumerate() {
                    // SAFETY: roots and children index `nodes`, and `keys` was checked to cover every column.
                    let (node, key) = unsafe {
                        let node = nodes.get_unchecked(*place as usize);
                        (node, *keys.get_unchecked(node.column as usize * ROWS + lane % ROWS))
                    };
                    *place = node.children + u32::from(F::is_outside(key, node.low, node.span));
                }
            }
            left -= steps;
            if left == 0
                || places.iter().fold(true, |all, &place| all & (nodes[place as usize].children == place))
            {
                return places;
            }
            steps = left.min(3);
        }
    }

    /// Returns a function that combines a leaf's sparse votes into the scores.
    fn cast(&self, combine: impl Fn(f64, f64) -> f64) -> impl Fn(usize, &mut [f64]) {
        let Votes { starts, targets, weights } = &self.votes;
        let (starts, targets, weights) = (&starts[..], &targets[..], &weights[..]);
        move |leaf, scores| {
            let votes = starts[leaf] as usize..starts[leaf + 1] as usize;
            for (&target, &weight) in zip(&targets[votes.clone()], &weights[votes]) {
                let score = &mut scores[target as usize];
                *score = combine(*score, weight);
            }
        }
    }

    /// Returns a function that adds a leaf's dense votes to `N` scores.
    fn add_all<const N: usize>(&self) -> impl Fn(usize, &mut [f64]) {
        let weights = self.votes.weights.as_chunks::<N>().0;
        move |leaf, scores| zip(&mut scores[..N], weights[leaf]).for_each(|(score, weight)| *score += weight)
    }
}
