//! Winograd convolution F(4, 3) along one axis or two: 6 multiplications for 4 outputs instead of 12, or 36 for 16
//! instead of 144. Other filters are [cut into such pieces](tiling).
//!
//! Transformed weights are up to four times as large, so they are not stored. Each run transforms the direct
//! convolution's packed weights, which is cheaper than reading the larger form from memory. Winograd therefore adds no
//! memory or load time, and each run can choose it by its own input shape.

#![allow(clippy::needless_range_loop, reason = "rows and columns trade places")]

mod guard;
mod stages;
mod tiling;
mod transforms;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

pub use guard::Guard;
use sardonyx_tensor::Result;
use stages::Block;
use tiling::{Chunk, Tiling};

use super::{Job, WindowAxis};
use crate::gemm::microkernel::MR;
use crate::gemm::{Epilogue, Panels};
use crate::simd::{MAX_LANES, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The side of an output tile (`TILE`), and of an input or transformed tile (`POINTS`).
const TILE: usize = 4;
const POINTS: usize = 6;

/// The most transformed weights that stay in cache from one block of tiles to the next.
const MAX_SHARED: usize = 320 << 10;

/// The most tiles of two transformed axes in a block: few if blocks share transformed weights, or else enough to
/// amortise the transform.
const SMALL_BLOCK: usize = 4 * MR;
const LARGE_BLOCK: usize = 9 * MR;

/// The cost of transforming one point of a filter, and one point of one channel of a tile, in multiplications.
const FILTER_COST: f64 = 11.0;
const TILE_COST: f64 = 14.0;

/// The cost of finding the pixels of one tile for one piece of the filter, in vector multiplications.
const PIECE_COST: f64 = 100.0;

/// The method is used only if it is predicted to take at most this share of the direct sums' time.
const MAX_SHARE: f64 = 0.88;

pub struct Winograd<'a> {
    job: Job<'a>,
    /// An axis that is not transformed, one that may be, and one that is.
    tilings: [Tiling; 3],
    tiles: usize,
    /// The number of blocks of tiles. Each block reads all the weights.
    blocks: usize,
    /// Whether the weights are transformed once, for all blocks.
    shares_weights: bool,
    /// The cost for each output pixel, in vector multiplications.
    pub cost: f64,
}

/// One group's operands.
struct Group<'a> {
    winograd: &'a Winograd<'a>,
    chunks: &'a [Chunk],
    /// The stride of a tile's terms in a chunk.
    capacity: usize,
    weights: Panels<'a>,
    /// The input and the output start at the group's first channel.
    input: &'a [f32],
    epilogue: Epilogue<'a>,
    output: Disjoint<'a, f32>,
}

/// Where a tile is.
#[derive(Clone, Copy)]
struct Place {
    /// The index in the batch of the image's first input pixel, and of the tile's first output pixel.
    pixels: [usize; 2],
    /// For each axis, the position of the first window's first tap, and the number of outputs.
    origins: [isize; 3],
    counts: [usize; 3],
}

/// The stride between the matrices of the points: an odd number of cache lines, to avoid cache set conflicts.
fn plane(len: usize) -> usize {
    (len.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

impl<'a> Winograd<'a> {
    /// The cheapest choice of axes to transform, if it clearly beats the direct sums.
    pub(super) fn cheaper_than(direct_cost: f64, job: &Job<'a>, groups: &[Panels]) -> Option<Self> {
        let rank = job.axes.len();
        if rank > 3 || job.channels[0] / groups.len() < 16 || job.taps() > 343 {
            return None;
        }
        let candidates = || (0..rank).filter(|&axis| Tiling::can_transform(&job.axes[axis]));
        let pairs = candidates().flat_map(|down| {
            candidates().filter(move |across| down <= *across).map(move |across| [down, across])
        });
        let live = job.axes[0].live_taps().len() as f64 / job.axes[0].kernel as f64;
        let best = pairs.map(|axes| Self::new(job, axes, groups)).min_by(|a, b| a.cost.total_cmp(&b.cost));
        best.filter(|best| best.cost < MAX_SHARE * live * direct_cost)
    }

    /// Transforms two axes, or one if they are the same.
    fn new(job: &Job<'a>, transformed: [usize; 2], groups: &[Panels]) -> Self {
        let tiling = |axis: usize| {
            let stride = |size: fn(&WindowAxis) -> usize| job.axes[axis + 1..].iter().map(size).product();
            let strides = [stride(|axis| axis.input), stride(|axis| axis.output), stride(|axis| axis.kernel)];
            Tiling::new(job.axes[axis], transformed.contains(&axis), strides)
        };
        let mut tilings = [Tiling::new(WindowAxis::FLAT, false, [0; 3]); 3];
        for axis in 0..job.axes.len() {
            tilings[3 - job.axes.len() + axis] = tiling(axis);
        }
        tilings.sort_by_key(|tiling| tiling.is_transformed);

        let (weights, tiles) =
            (groups[0], job.batch * tilings.iter().map(|tiling| tiling.tiles).product::<usize>());
        let (channels, columns) =
            (job.channels[0] / groups.len(), weights.columns.next_multiple_of(weights.isa.lanes()));
        let points: usize = tilings
            .iter()
            .map(|tiling| tiling.pieces().iter().map(|piece| piece.points().len()).sum::<usize>())
            .product();
        let rows = if tilings[1].is_transformed { POINTS } else { 1 };
        let scale = if rows == 1 { TILE } else { 1 };
        let shares_weights = points * channels * columns <= MAX_SHARED && tiles > scale * LARGE_BLOCK;
        let blocks = tiles.div_ceil(scale * if shares_weights { SMALL_BLOCK } else { LARGE_BLOCK });

        let (passes, pixels) = (if shares_weights { 1 } else { blocks }, (job.batch * job.pixels()) as f64);
        let products = (points * channels * columns) as f64 * (tiles as f64 + FILTER_COST * passes as f64);
        let transforms = TILE_COST * tiles as f64 * (points * channels + rows * POINTS * columns) as f64;
        let pieces: usize = tilings.iter().map(|tiling| tiling.pieces().len()).product();
        let addresses = PIECE_COST * (tiles * (pieces + 1)) as f64;
        let cost = groups.len() as f64
            * (((products + transforms) / weights.isa.lanes() as f64 + addresses) / pixels + Guard::COST);
        Self { job: *job, tilings, tiles, blocks, shares_weights, cost }
    }

    /// Convolves channels-last images, and lists each group's output pixels that need direct sums instead.
    ///
    /// Returns `None` if any result is not finite. That can corrupt a whole tile, so all must be recomputed.
    pub fn run(
        &self,
        cpu: Cpu,
        groups: &[Panels],
        guards: &[Guard],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<Option<Vec<Vec<usize>>>> {
        let (Job { batch, axes, channels: [inputs, outputs], .. }, isa) = (self.job, groups[0].isa);
        assert!(input.len() == batch * axes.iter().map(|axis| axis.input).product::<usize>() * inputs);
        assert!(output.len() >= (batch * self.job.pixels() - 1) * self.job.pitch + outputs);
        epilogue.check(outputs, output.len());
        let (channels, columns) = (inputs / groups.len(), outputs / groups.len());
        assert!(
            groups.iter().all(|group| (group.depth, group.columns) == (self.job.taps() * channels, columns))
        );

        let chunks =
            &tiling::chunks(&self.tilings, channels, isa.lanes(), (8192 / isa.tile_width()).min(256));
        let deepest = chunks.iter().flat_map(|chunk| chunk.depths).max().map_or(0, usize::from);
        // A part's last vector may spill over.
        let capacity = deepest + channels.next_multiple_of(isa.lanes()) - channels;
        let (output, is_finite) = (Disjoint::new(output), AtomicBool::new(true));
        let inexact: Vec<Mutex<Vec<usize>>> = groups.iter().map(|_| Mutex::default()).collect();
        cpu.divide(groups.len(), |index, cpu| {
            let (input, first) = (&input[index * channels..], index * columns);
            let (epilogue, output) = (epilogue.from(first, first), output.from(first));
            let group =
                Group { winograd: self, chunks, capacity, weights: groups[index], input, epilogue, output };
            let peaks = guards[index].window_peaks(cpu, &self.job, input)?;
            match self.tilings[1].is_transformed {
                true => group.run::<POINTS>(cpu, &peaks, &inexact[index], &is_finite),
                false => group.run::<1>(cpu, &peaks, &inexact[index], &is_finite),
            }
        })?;
        let lists =
            inexact.into_iter().map(|pixels| pixels.into_inner().unwrap_or_else(PoisonError::into_inner));
        Ok(is_finite.into_inner().then(|| lists.collect()))
    }

    /// The places of consecutive tiles, in the order of the output's memory.
    fn places(&self, tiles: std::ops::Range<usize>) -> Vec<Place> {
        let mut order = [0, 1, 2];
        order.sort_by_key(|&axis| self.tilings[axis].strides[1]);
        let (mut image, mut index) = (tiles.start, [0; 3]);
        for axis in order {
            (image, index[axis]) = (image / self.tilings[axis].tiles, image % self.tilings[axis].tiles);
        }
        let sizes = [self.job.axes.iter().map(|axis| axis.input).product(), self.job.pixels()];
        let next = |_| {
            let mut place = Place { pixels: sizes.map(|size| image * size), origins: [0; 3], counts: [0; 3] };
            for (axis, tiling) in self.tilings.iter().enumerate() {
                let (first, count) = tiling.outputs(index[axis]);
                place.pixels[1] += first * tiling.strides[1];
                (place.origins[axis], place.counts[axis]) =
                    ((first * tiling.window.stride) as isize - tiling.window.padding[0], count);
            }
            let carries = order.iter().all(|&axis| {
                index[axis] = if index[axis] + 1 < self.tilings[axis].tiles { index[axis] + 1 } else { 0 };
                index[axis] == 0
            });
            image += usize::from(carries);
            place
        };
        tiles.map(next).collect()
    }

    /// The distances in pixels between a tile's rows of outputs, and between its columns.
    #[inline(always)]
    fn output_steps(&self) -> [usize; 2] {
        [1, 2].map(|axis| self.tilings[axis].strides[1].wrapping_mul(self.tilings[axis].window.dilation))
    }
}

impl Group<'_> {
    /// `ROWS` is the number of points along the second axis.
    fn run<const ROWS: usize>(
        &self,
        cpu: Cpu,
        peaks: &[f32],
        inexact: &Mutex<Vec<usize>>,
        is_finite: &AtomicBool,
    ) -> Result<()> {
        let (&Winograd { tiles, blocks, shares_weights, .. }, isa) = (self.winograd, self.weights.isa);
        let weights = shares_weights.then(|| self.transform_all_weights::<ROWS>(cpu)).transpose()?;
        // The threads split either the blocks of tiles, or the weight panels within each block.
        let (width, threads) = (isa.tile_width(), cpu.threads.count());
        let panels = self.weights.columns.div_ceil(width);
        let by_panels = !shares_weights && (panels.is_multiple_of(threads) || panels > 2 * threads);
        let blocks = if by_panels { blocks } else { blocks.next_multiple_of(threads).min(tiles) };
        cpu.divide(blocks, |block, cpu| {
            let places = self.winograd.places(share(tiles, blocks, block));
            let (count, mut found) = (places.len(), Vec::new());
            check_cancelled(count * self.weights.depth * self.weights.columns / 16)?;
            places.iter().for_each(|place| guard::list_inexact(peaks, place, self.winograd.output_steps(), &mut found));
            if !found.is_empty() {
                inexact.lock().unwrap_or_else(PoisonError::into_inner).append(&mut found);
            }

            let mut inputs = Scratch::new(self.chunks.len() * ROWS * POINTS * plane(count * self.capacity))?;
            let (target, parts) = (Disjoint::new(&mut inputs), cpu.threads.task_count().min(count));
            cpu.threads.for_each(parts, |part| {
                with_vector!(isa, V => for index in share(count, parts, part) {
                    // SAFETY: the input's size was checked, and no two tiles write the same part of the target.
                    unsafe { self.transform_tile::<V, ROWS>(&places[index], index, count, target.as_ptr()) };
                });
            });
            let block = Block { places: &places, inputs: &inputs, weights: weights.as_deref() };
            let parts = (2 * cpu.threads.task_count()).min(panels);
            cpu.threads.try_for_each(parts, |part| {
                let mut sums = Scratch::new(ROWS * POINTS * plane(count * width))?;
                let mut room = Scratch::new(POINTS * plane(self.capacity * width))?;
                for panel in share(panels, parts, part) {
                    with_vector!(isa, V => self.multiply::<V, ROWS>(&block, panel, &mut room, &mut sums));
                    // SAFETY: the output's size was checked, and no other task has these tiles and columns.
                    if !with_vector!(isa, V => unsafe { self.finish::<V, ROWS>(&places, panel * width, &sums) }) {
                        is_finite.store(false, Relaxed);
                    }
                }
                Ok(())
            })
        })
    }
}
