//! Winograd's F(4x4, 3x3) in integers, which needs a quarter of the multiplications and is exact.
//!
//! With the fractions moved into the output transform, the transformed codes and weights fit an `i16`, and that
//! transform gives 576 times each sum, modulo 2^32. The inverse of 9 leaves 64 times the sum, so any sum that fits 26
//! bits comes out whole. [`suits`] proves that from the weights.

use std::ops::Range;

use sardonyx_tensor::Result;

use crate::conv::images::Images;
use crate::conv::{ConvParams, WindowAxis};
use crate::gemm::int8::microkernel::{Block, Dot, NO_EXTRA_ROWS};
use crate::gemm::int8::{Codes, Output};
use crate::gemm::{Bytes, PackedInt8};
use crate::simd::{Vector, unrolled, with_vector};
use crate::threads::share;
use crate::{Cpu, Isa, Scratch, check_cancelled};

const INVERSE_OF_NINE: i32 = 954_437_177;
const MAX_SUM: u64 = (1 << 25) - 1;

/// The words of transformed input that a task keeps in L2, and the range of its tiles.
const BLOCK_WORDS: usize = 64 << 10;
const BLOCK_TILES: Range<usize> = 18..36;

/// The words in each of the six matrices of transformed weights that are in L1 at once.
const WEIGHT_WORDS: usize = 1 << 10;
/// Their stride, which keeps them from competing for cache sets.
const WEIGHT_STRIDE: usize = WEIGHT_WORDS + 32;

/// The tap and the channel of a row of the packed weights. The nine taps of a pair of channels lie together.
pub fn tap_and_channel(row: usize) -> (usize, usize) {
    (row / 2 % 9, row / 18 * 2 + row % 2)
}

/// Whether the weights can be multiplied in this way, and would gain by it. A byte dot product is as fast without it.
pub fn suits(isa: Isa, weights: Bytes, shape: &[usize], params: ConvParams) -> bool {
    let is_bounded = |(filter, codes): (usize, &[u8])| {
        let sum = |sign: i16| {
            codes.iter().map(|&code| (sign * i16::from(weights.as_signed(code))).max(0) as u64).sum::<u64>()
        };
        weights.as_signed(weights.zero_point(filter)) == 0
            && sum(1).max(sum(-1)) * u64::from(u8::MAX) <= MAX_SUM
    };
    matches!(*shape, [filters, channels, 3, 3] if filters.min(channels) >= 16 && channels.is_multiple_of(2))
        && (params.groups, params.strides, params.dilations) == (1, &[1, 1], &[1, 1])
        && isa.byte_dot().is_none()
        && weights.matrix.elements.chunks(weights.matrix.columns).take(shape[0]).enumerate().all(is_bounded)
}

/// Transforming the weights costs as much as about three tiles.
pub fn is_faster(batch: usize, axes: &[WindowAxis]) -> bool {
    let count = |side: usize| axes.iter().map(|axis| axis.output.div_ceil(side)).product::<usize>() * batch;
    40 * (count(4) + 3) < 9 * count(1)
}

pub fn run(
    cpu: Cpu,
    weights: &PackedInt8,
    batch: usize,
    axes: [WindowAxis; 2],
    images: Codes,
    output: &Output,
) -> Result<()> {
    let (channels, columns, grid) =
        (weights.rows() / 9, weights.columns(), axes.map(|axis| axis.output.div_ceil(4)));
    let reach = |axis: usize| -axes[axis].padding[0]..4 * grid[axis] as isize + 2 - axes[axis].padding[0];
    let ranges = [0..batch as isize, reach(0), reach(1), 0..channels as isize];
    let source = Images::new(batch, axes.iter().map(|axis| axis.input), channels, false);
    let padded = source.padded(cpu, images.elements, &ranges, images.zero_point)?;
    let (flip, zero_point) = images.read_as(false);
    let corrections = &*weights.corrections(zero_point)?;
    let job = Job { weights, padded: &padded, flip, corrections, axes, grid, channels, output };

    let (tiles, panels) = (batch * grid[0] * grid[1], columns.div_ceil(cpu.isa.tile_width()));
    let threads = cpu.threads.for_work(tiles.saturating_mul(channels * columns));
    let mut blocks =
        tiles.div_ceil((BLOCK_WORDS / (18 * channels)).clamp(BLOCK_TILES.start, BLOCK_TILES.end));
    if blocks >= threads.count() {
        blocks = blocks.next_multiple_of(threads.count()).min(tiles);
    }
    // Each part transforms the input again.
    let parts = if blocks >= threads.count() { 1 } else { threads.count().min(panels) };
    threads.try_for_each(blocks * parts, |task| {
        let (tiles, panels) = (share(tiles, blocks, task / parts), share(panels, parts, task % parts));
        with_vector!(cpu.isa, V => job.run::<V>(tiles, panels))
    })
}

struct Job<'a> {
    weights: &'a PackedInt8,
    /// The images, padded to whole tiles.
    padded: &'a [u8],
    flip: u8,
    corrections: &'a [i32],
    axes: [WindowAxis; 2],
    /// The tiles down and across one image.
    grid: [usize; 2],
    channels: usize,
    output: &'a Output<'a>,
}

/// 36 matrices with a row for each tile.
struct Planes {
    words: Scratch<f32>,
    row_stride: usize,
    /// An odd number of cache lines, so that the planes do not compete for one cache set.
    stride: usize,
}

impl Planes {
    fn new(rows: usize, row_stride: usize) -> Result<Self> {
        let stride = ((rows * row_stride).div_ceil(16) | 1) * 16;
        Ok(Self { words: Scratch::new(36 * stride)?, row_stride, stride })
    }
}

impl Job<'_> {
    /// The image of a tile, and the row and column of its first pixel.
    fn place(&self, tile: usize) -> [usize; 3] {
        [tile / self.grid[1] / self.grid[0], tile / self.grid[1] % self.grid[0] * 4, tile % self.grid[1] * 4]
    }

    #[inline(always)]
    fn run<V: Vector>(&self, tiles: Range<usize>, panels: Range<usize>) -> Result<()> {
        let (tile_width, words, columns) =
            (V::TILE_VECTORS * V::LANES, self.channels / 2, self.weights.columns());
        let mut inputs = Planes::new(tiles.len(), words.next_multiple_of(V::LANES))?;
        self.transform_inputs::<V>(tiles.clone(), &mut inputs);
        let (mut products, mut weights) =
            (Planes::new(tiles.len(), tile_width)?, Scratch::<f32>::new(6 * WEIGHT_STRIDE)?);
        let (mut sums, mut offsets) =
            (Scratch::new(16 * tiles.len() * tile_width)?, Vec::with_capacity(16 * tiles.len()));
        let [down, across] = self.axes.map(|axis| axis.output);
        for [image, top, left] in tiles.clone().map(|tile| self.place(tile)) {
            for y in top..down.min(top + 4) {
                offsets.extend(
                    (left..across.min(left + 4)).map(|x| ((image * down + y) * across + x) * columns),
                );
            }
        }
        let piece = words.div_ceil(words.div_ceil(WEIGHT_WORDS / tile_width));
        for column in panels.map(|panel| panel * tile_width) {
            check_cancelled(tiles.len() * self.channels * tile_width)?;
            let (width, next) = (self.weights.width(column), self.weights.panel(column, 9 * words));
            let mut upcoming = next[..next.len().min(18 * words * width)].chunks(piece * width / 2);
            for first in (0..words).step_by(piece) {
                let own = first..words.min(first + piece);
                for row in 0..6 {
                    self.transform_weights::<V>(column, own.clone(), row, &mut weights);
                    for (point, weights) in (6 * row..).zip(weights.chunks_exact(WEIGHT_STRIDE)) {
                        let block = Block {
                            left: inputs.words[point * inputs.stride + first..].as_ptr().cast(),
                            left_stride: 4 * inputs.row_stride,
                            rows: tiles.len(),
                            words: own.len(),
                            right: weights.as_ptr(),
                            width,
                            extras: NO_EXTRA_ROWS,
                            first_word: 0,
                            sums: products.words[point * products.stride..].as_mut_ptr(),
                            sums_stride: products.row_stride,
                            accumulates: first > 0,
                            upcoming: upcoming.next().unwrap_or(&next[..0]),
                        };
                        // SAFETY: the planes and the weights have these sizes.
                        unsafe { block.run::<V>(Dot::S16S16) };
                    }
                }
            }
            let sums = &mut sums[..offsets.len() * width];
            self.transform_products::<V>(tiles.clone(), &products, width, sums);
            let corrections = &self.corrections[column..columns.min(column + width)];
            // SAFETY: no other task has these tiles and columns.
            unsafe { self.output.store(self.weights.isa, sums, &offsets, column, corrections) };
        }
        Ok(())
    }

    #[inline(always)]
    fn transform_inputs<V: Vector>(&self, tiles: Range<usize>, target: &mut Planes) {
        let [height, width] = self.grid.map(|tiles| 4 * tiles + 2);
        let (channels, flip) = (self.channels, V::splat_bits(u32::from(self.flip) * crate::simd::ONES));
        for (index, [image, top, left]) in tiles.map(|tile| self.place(tile)).enumerate() {
            let start = ((image * height + top) * width + left) * channels;
            let source = &self.padded[start..][..(5 * width + 5) * channels + 2 * target.row_stride];
            let row = target.words[index * target.row_stride..][..35 * target.stride + target.row_stride]
                .as_mut_ptr();
            for word in (0..target.row_stride).step_by(V::LANES) {
                let mut half = [[V::zero(); 6]; 6];
                // SAFETY: `source` spans the tile, and `row` its row in all the planes.
                unsafe {
                    for (x, half) in half.iter_mut().enumerate() {
                        unrolled!(y < 6 => half[y] = V::read_u8(source.as_ptr().add((y * width + x) * channels + 2 * word)) ^ flip);
                        *half = input_transform(*half);
                    }
                    #[allow(clippy::needless_range_loop, reason = "`y` picks a row of every column")]
                    for y in 0..6 {
                        let mut line = [V::zero(); 6];
                        unrolled!(x < 6 => line[x] = half[x][y]);
                        let line = input_transform(line);
                        unrolled!(x < 6 => line[x].write(row.add((6 * y + x) * target.stride + word)));
                    }
                }
            }
        }
    }

    /// Transforms some words of a panel for the six points of one `row` of a tile.
    #[inline(always)]
    fn transform_weights<V: Vector>(
        &self,
        column: usize,
        words: Range<usize>,
        row: usize,
        target: &mut [f32],
    ) {
        let width = self.weights.width(column);
        let source = &self.weights.panel(column, 9 * words.start)[..18 * words.len() * width];
        let target = target[..5 * WEIGHT_STRIDE + words.len() * width].as_mut_ptr();
        // SAFETY: `source` has nine taps for each word, and `target` a row for each in all six points.
        unrolled!(own < 6 => if own == row { unsafe {
            for (word, taps) in source.chunks_exact(18 * width).enumerate() {
                for at in (0..width / V::LANES).map(|vector| vector * V::LANES) {
                    let mut line = [V::zero(); 3];
                    unrolled!(x < 3 => {
                        let mut column = [V::zero(); 3];
                        unrolled!(y < 3 => column[y] = V::read_i8(taps.as_ptr().add(2 * ((3 * y + x) * width + at))); 0 1 2);
                        line[x] = weight_transform(column)[own];
                    }; 0 1 2);
                    let line = weight_transform(line);
                    unrolled!(x < 6 => line[x].write(target.add(x * WEIGHT_STRIDE + word * width + at)));
                }
            }
        }});
    }

    /// Writes a row of `sums` for each pixel of the tiles that is in the image.
    #[inline(always)]
    fn transform_products<V: Vector>(
        &self,
        tiles: Range<usize>,
        products: &Planes,
        width: usize,
        mut sums: &mut [f32],
    ) {
        for (index, [_, top, left]) in tiles.map(|tile| self.place(tile)).enumerate() {
            let [down, across] =
                [self.axes[0].output - top, self.axes[1].output - left].map(|rest| rest.min(4));
            let (target, rest) = sums.split_at_mut(down * across * width);
            let source =
                products.words[index * products.row_stride..][..35 * products.stride + width].as_ptr();
            for at in (0..width).step_by(V::LANES) {
                let mut half = [[V::zero(); 4]; 6];
                // SAFETY: `source` spans the tile's row in all the planes, and `target` its pixels.
                unsafe {
                    for (x, half) in half.iter_mut().enumerate() {
                        let mut line = [V::zero(); 6];
                        unrolled!(y < 6 => line[y] = V::read(source.add((6 * y + x) * products.stride + at)));
                        *half = output_transform(line);
                    }
                    #[allow(clippy::needless_range_loop, reason = "`y` picks a row of every column")]
                    for y in 0..down {
                        let mut line = [V::zero(); 6];
                        unrolled!(x < 6 => line[x] = half[x][y]);
                        let line = output_transform(line);
                        unrolled!(x < 4 => if x < across {
                            let sum = line[x].times_i32(INVERSE_OF_NINE).shift_right_signed(6);
                            sum.write(target.as_mut_ptr().add((y * across + x) * width + at));
                        });
                    }
                }
            }
            sums = rest;
        }
    }
}

#[inline(always)]
fn input_transform<V: Vector>(d: [V; 6]) -> [V; 6] {
    let (even, odd) = (d[4].sub_i16(d[2]), d[3].sub_i16(d[1]));
    let (a, b) = (d[4].sub_i16(d[2].times_i16(4)), d[3].sub_i16(d[1].times_i16(4)));
    let first = d[0].sub_i16(d[2]).times_i16(4).add_i16(even);
    let last = d[5].sub_i16(d[3]).sub_i16(odd.times_i16(4));
    [first, a.add_i16(b), a.sub_i16(b), even.add_i16(odd.times_i16(2)), even.sub_i16(odd.times_i16(2)), last]
}

/// The usual transform, with its rows multiplied by 4, -6, -6, 24, 24 and 1.
#[inline(always)]
fn weight_transform<V: Vector>(g: [V; 3]) -> [V; 6] {
    let (near, far, twice) = (g[0].add_i16(g[2]), g[0].add_i16(g[2].times_i16(4)), g[1].times_i16(2));
    [g[0], near.add_i16(g[1]), near.sub_i16(g[1]), far.add_i16(twice), far.sub_i16(twice), g[2]]
}

/// 24 times the usual transform, which undoes the factors of [`weight_transform`].
#[inline(always)]
fn output_transform<V: Vector>(m: [V; 6]) -> [V; 4] {
    let (near_sum, near_gap) = (m[1].add_i32(m[2]).times_i32(4), m[1].sub_i32(m[2]).times_i32(4));
    let (far_sum, far_gap) = (m[3].add_i32(m[4]), m[3].sub_i32(m[4]));
    [
        m[0].times_i32(6).add_i32(far_sum).sub_i32(near_sum),
        far_gap.times_i32(2).sub_i32(near_gap),
        far_sum.times_i32(4).sub_i32(near_sum),
        m[5].times_i32(3).add_i32(far_gap).times_i32(8).sub_i32(near_gap),
    ]
}
