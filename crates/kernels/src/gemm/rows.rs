//! The addresses of the rows of A and C. A row of A may be scattered, which is what indirect convolution needs.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::strided::Walk;

pub(crate) struct Rows {
    pub starts: Starts,
    /// The offsets, from a row's start, of the contiguous runs of `run_len` elements that make up a row of A.
    pub runs: SmallVec<[usize; 9]>,
    pub run_len: usize,
    pub sweep: Sweep,
    /// Whether these are all the rows of the product. Only then may their number decide the order of a sum, as the
    /// size of a part can depend on the threads.
    pub are_all: bool,
}

/// How B is read. If it is read again and again, each thread keeps to one part of it, which stays in its cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sweep {
    Once,
    Forwards,
    /// From the last panel to the first.
    Backwards,
}

/// The offset of each row in A, and in C.
pub(crate) enum Starts {
    Grid(Walk<2>),
    List(Vec<[isize; 2]>),
}

impl Rows {
    pub fn dense(count: usize, depth: usize, output_stride: usize) -> Self {
        Self { are_all: true, ..Self::strided(count, depth, depth, output_stride) }
    }

    pub fn strided(count: usize, depth: usize, left_stride: usize, output_stride: usize) -> Self {
        let starts = Starts::Grid(Walk::new(&[count], [&[left_stride as isize], &[output_stride as isize]]));
        Self { starts, runs: smallvec![0], run_len: depth, sweep: Sweep::Once, are_all: false }
    }
}

impl Starts {
    pub fn count(&self) -> usize {
        match self {
            Self::Grid(walk) => walk.count(),
            Self::List(list) => list.len(),
        }
    }

    /// The highest offset on each side.
    pub fn reach(&self) -> [usize; 2] {
        match self {
            Self::Grid(walk) => walk.reach(),
            Self::List(list) => {
                [0, 1].map(|side| list.iter().map(|row| row[side] as usize).max().unwrap_or(0))
            }
        }
    }

    #[inline]
    pub fn list(&self, rows: Range<usize>, list: &mut impl Extend<[isize; 2]>) {
        match self {
            Self::Grid(walk) => walk.list(rows, list),
            Self::List(all) => list.extend(all[rows].iter().copied()),
        }
    }
}
