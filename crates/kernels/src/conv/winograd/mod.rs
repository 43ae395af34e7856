//! Winograd convolution F(4x4, 3x3): 36 multiplications for a tile of 4x4 outputs, instead of 144.
//!
//! Transformed weights are four times as large, so they are not stored. Each run transforms the direct convolution's
//! packed weights, which is cheaper than reading the larger form from memory. Winograd therefore adds no memory or load
//! time, and each run can choose it by its own input shape.

#![allow(clippy::needless_range_loop, reason = "rows and columns trade places")]

mod guard;
mod transforms;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use guard::{Guard, Patch};
use sardonyx_tensor::Result;
use smallvec::SmallVec;

use super::{ConvParams, WindowAxis};
use crate::gemm::microkernel::{Arithmetic, KBlock, MR, StoreMode};
use crate::gemm::{Epilogue, EpilogueRegisters, Panels};
use crate::simd::{MAX_LANES, Vector, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch};

/// The side of an output tile (`TILE`), and of an input or transformed tile (`POINTS`).
const TILE: usize = 4;
const POINTS: usize = 6;

/// The most transformed weights that stay in cache from one block of tiles to the next.
const MAX_SHARED: usize = 320 << 10;

/// The most tiles in a block: few if blocks share transformed weights, or else enough to amortise the transform.
const SMALL_BLOCK: usize = 4 * MR;
const LARGE_BLOCK: usize = 9 * MR;

/// The cost of transforming one filter, and one tile of one channel, in units of one multiplication.
const FILTER_COST: f64 = 400.0;
const TILE_COST: f64 = 500.0;

pub struct Winograd<'a> {
    weights: Panels<'a>,
    window_axes: [WindowAxis; 2],
    channels: usize,
    tiles: usize,
    /// The number of blocks of tiles. Each block reads all the weights.
    blocks: usize,
    /// Whether the weights are transformed once, for all blocks.
    shares_weights: bool,
    /// The input channels in one K block.
    chunk: usize,
}

/// The operands that the tasks of one block of tiles share.
struct Block<'a> {
    tiles: Range<usize>,
    /// The transformed inputs, laid out `[chunk, point, tile, channel]`.
    inputs: &'a [f32],
    /// The transformed weights if they are shared, laid out `[panel, chunk, point, channel, column]`.
    weights: Option<&'a [f32]>,
    epilogue: Epilogue<'a>,
    output: &'a Disjoint<'a, f32>,
}

/// The stride between the matrices of the 36 points: an odd number of cache lines, to avoid cache set conflicts.
fn plane(len: usize) -> usize {
    (len.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

impl<'a> Winograd<'a> {
    /// Whether Winograd can compute a convolution with these attributes.
    pub fn applies(kernel: &[usize], form: ConvParams, channels: usize) -> bool {
        kernel == [3, 3]
            && form.groups == 1
            && form.strides == [1, 1]
            && form.dilations == [1, 1]
            && channels >= 16
    }

    /// Returns `None` if the cost model predicts little gain. The convolution must pass [`Self::applies`].
    pub fn new(
        weights: Panels<'a>,
        batch: usize,
        window_axes: &[WindowAxis],
        channels: usize,
    ) -> Option<Self> {
        let window_axes: [WindowAxis; 2] = window_axes.try_into().ok()?;
        let (isa, pixels) = (weights.isa, batch * window_axes[0].output * window_axes[1].output);
        let tiles = batch * window_axes[0].output.div_ceil(TILE) * window_axes[1].output.div_ceil(TILE);
        let shares_weights = 4 * weights.depth * weights.columns <= MAX_SHARED && tiles > LARGE_BLOCK;
        let blocks = tiles.div_ceil(if shares_weights { SMALL_BLOCK } else { LARGE_BLOCK });
        let chunk = (8192 / isa.tile_width()).min(256).min(channels.next_multiple_of(isa.lanes()));

        let (filters, passes) =
            ((channels * weights.columns) as f64, if shares_weights { 1 } else { blocks });
        let cost = filters * (36.0 * tiles as f64 + FILTER_COST * passes as f64)
            + TILE_COST * tiles as f64 * (channels + weights.columns) as f64;
        let gains = cost < 0.85 * 9.0 * filters * pixels as f64;
        gains.then_some(Self { weights, window_axes, channels, tiles, blocks, shares_weights, chunk })
    }

    /// Returns false if any result is not finite. That can corrupt a whole tile, so the output must be recomputed.
    pub fn run(&self, cpu: Cpu, input: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<bool> {
        let (isa, columns) = (self.weights.isa, self.weights.columns);
        let ([down, across], width) = (self.window_axes, isa.tile_width());
        let batch = self.tiles / (down.output.div_ceil(TILE) * across.output.div_ceil(TILE));
        assert!(input.len() == batch * down.input * across.input * self.channels);
        assert!(
            output.len() == batch * down.output * across.output * columns
                && self.weights.depth == 9 * self.channels
        );
        epilogue.check(columns, output.len());

        let weights = self.shares_weights.then(|| self.transform_all_weights(cpu)).transpose()?;
        let (output, is_finite) = (Disjoint::new(output), AtomicBool::new(true));
        // The threads split either the blocks of tiles, or the weight panels within each block.
        let (panels, threads) = (columns.div_ceil(width), cpu.threads.count());
        let by_panels = !self.shares_weights && (panels.is_multiple_of(threads) || panels > 2 * threads);
        let blocks = if by_panels { self.blocks } else { self.blocks.next_multiple_of(threads) };
        cpu.divide(blocks.min(self.tiles), |block, cpu| {
            let tiles = share(self.tiles, blocks, block);
            let mut inputs = Scratch::new(self.chunks() * POINTS * POINTS * plane(tiles.len() * self.chunk))?;
            let (target, parts) = (Disjoint::new(&mut inputs), cpu.threads.task_count().min(tiles.len()));
            cpu.threads.for_each(parts, |part| {
                with_vector!(isa, V => for index in share(tiles.len(), parts, part) {
                    // SAFETY: the input's size was checked, and no two tiles write the same part of the target.
                    unsafe { self.transform_tile::<V>(input, tiles.start + index, index, tiles.len(), target.as_ptr()) };
                });
            });
            let block = Block { tiles, inputs: &inputs, weights: weights.as_deref(), epilogue, output: &output };
            cpu.threads.try_for_each(panels, |panel| {
                let mut sums = Scratch::new(POINTS * POINTS * plane(block.tiles.len() * width))?;
                let mut room = Scratch::new(POINTS * plane(self.chunk * width))?;
                with_vector!(isa, V => self.multiply::<V>(&block, panel, &mut room, &mut sums));
                // SAFETY: the output's size was checked, and no other task has these tiles and columns.
                if !with_vector!(isa, V => unsafe { self.finish::<V>(&block, panel * width, &sums) }) {
                    is_finite.store(false, Relaxed);
                }
                Ok(())
            })
        })?;
        Ok(is_finite.into_inner())
    }

    fn chunks(&self) -> usize {
        self.channels.div_ceil(self.chunk)
    }

    fn channels_of(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk..self.channels.min((chunk + 1) * self.chunk)
    }

    /// A tile's image, and the row and column of its first output.
    #[inline(always)]
    fn place(&self, tile: usize) -> [usize; 3] {
        let [down, across] = self.window_axes.map(|window_axis| window_axis.output.div_ceil(TILE));
        [tile / (down * across), tile / across % down * TILE, tile % across * TILE]
    }

    /// The input transform: writes `tile` at position `index` of a block of `count` tiles.
    ///
    /// # Safety
    /// `input` must contain the tile's image, and `target` must have room for the block.
    #[inline(always)]
    unsafe fn transform_tile<V: Vector>(
        &self,
        input: &[f32],
        tile: usize,
        index: usize,
        count: usize,
        target: *mut f32,
    ) {
        let ([image, top, left], [down, across]) = (self.place(tile), self.window_axes);
        let (top, left) =
            (top.wrapping_sub(down.padding[0] as usize), left.wrapping_sub(across.padding[0] as usize));
        let (row_len, plane) = (across.input * self.channels, plane(count * self.chunk));
        let corner = (image * down.input).wrapping_add(top).wrapping_mul(across.input).wrapping_add(left);
        let corner = input.as_ptr().wrapping_add(corner.wrapping_mul(self.channels));
        for channel in (0..self.channels).step_by(V::LANES) {
            let lanes = V::LANES.min(self.channels - channel);
            let mut halfway = [[V::zero(); POINTS]; POINTS];
            // SAFETY: only pixels inside the image are read, and the caller promises the rest.
            unsafe {
                for (row, halfway) in
                    halfway.iter_mut().enumerate().filter(|(row, _)| top.wrapping_add(*row) < down.input)
                {
                    let mut line = [V::zero(); POINTS];
                    unrolled!(column < POINTS => if left.wrapping_add(column) < across.input {
                        let from = corner.wrapping_add(row * row_len + column * self.channels + channel);
                        line[column] = if lanes == V::LANES { V::read(from) } else { V::read_first(from, lanes) };
                    });
                    *halfway = transforms::input_transform(line);
                }
                let first = target.add(
                    channel / self.chunk * POINTS * POINTS * plane
                        + index * self.chunk
                        + channel % self.chunk,
                );
                for column in 0..POINTS {
                    let mut line = [V::zero(); POINTS];
                    unrolled!(row < POINTS => line[row] = halfway[row][column]);
                    line = transforms::input_transform(line);
                    unrolled!(row < POINTS => line[row].write(first.add((row * POINTS + column) * plane)));
                }
            }
        }
    }

    fn transform_all_weights(&self, cpu: Cpu) -> Result<Scratch<f32>> {
        let (isa, chunks) = (self.weights.isa, self.chunks());
        let line_len = POINTS * plane(self.chunk * isa.tile_width());
        let mut all =
            Scratch::new(self.weights.columns.div_ceil(isa.tile_width()) * chunks * POINTS * line_len)?;
        cpu.threads.for_rows(&mut all, line_len, line_len, |lines, target| {
            with_vector!(isa, V => for (line, target) in lines.zip(target.chunks_exact_mut(line_len)) {
                self.transform_weights::<V>(line / POINTS / chunks, line / POINTS % chunks, line % POINTS, target);
            });
            Ok(())
        })?;
        Ok(all)
    }

    /// The weight transform: writes the six matrices of one `row` of points.
    #[inline(always)]
    fn transform_weights<V: Vector>(&self, panel: usize, chunk: usize, row: usize, target: &mut [f32]) {
        let ((source, width), channels) =
            (self.weights.column::<V>(panel * V::TILE_VECTORS * V::LANES), self.channels_of(chunk));
        let (tap_len, plane) = (self.channels * width, target.len() / POINTS);
        assert!(source.len() >= 9 * tap_len && plane >= channels.len() * width);
        let (source, target) = (source[channels.start * width..].as_ptr(), target.as_mut_ptr());
        unrolled!(own < POINTS => if own == row {
            for at in (0..channels.len() * width).step_by(V::LANES) {
                let mut line = [V::zero(); 3];
                // SAFETY: the lengths of the source and the target were asserted above.
                unsafe {
                    unrolled!(column < 3 => {
                        let mut taps = [V::zero(); 3];
                        unrolled!(tap < 3 => taps[tap] = V::read(source.add((tap * 3 + column) * tap_len + at)));
                        line[column] = transforms::weight_transform(taps)[own];
                    });
                    let line = transforms::weight_transform(line);
                    unrolled!(column < POINTS => line[column].write(target.add(column * plane + at)));
                }
            }
        });
    }

    /// Runs one GEMM for each of the 36 points, into `sums`, which is laid out `[point, tile, column]`.
    #[inline(always)]
    fn multiply<V: Vector>(&self, block: &Block, panel: usize, room: &mut [f32], sums: &mut [f32]) {
        let (count, stride) = (block.tiles.len(), V::TILE_VECTORS * V::LANES);
        let (source, width) = self.weights.column::<V>(panel * stride);
        let starts: SmallVec<[_; LARGE_BLOCK]> =
            (0..count).map(|tile| [(tile * self.chunk) as isize, (tile * stride) as isize]).collect();
        let [input_plane, weight_plane, sum_plane] =
            [count * self.chunk, self.chunk * stride, count * stride].map(plane);
        for (chunk, inputs) in block.inputs.chunks_exact(POINTS * POINTS * input_plane).enumerate() {
            let channels = self.channels_of(chunk);
            for row in 0..POINTS {
                let weights = match block.weights {
                    Some(all) => {
                        &all[((panel * self.chunks() + chunk) * POINTS + row) * room.len()..][..room.len()]
                    }
                    None => {
                        V::outlined(
                            #[inline(always)]
                            || self.transform_weights::<V>(panel, chunk, row, room),
                        );
                        &*room
                    }
                };
                for (column, weights) in weights.chunks_exact(weight_plane).enumerate() {
                    let point = row * POINTS + column;
                    // Prefetch the next shared weights, or else a quarter of one tap of the next chunk.
                    let (upcoming, len) = match block.weights {
                        Some(_) => (weights.as_ptr().wrapping_add(weight_plane), width),
                        None => {
                            let next =
                                if channels.end < self.channels { channels.end } else { 9 * self.channels };
                            let first = (point / 4 * self.channels + next) * width
                                + point % 4 * self.chunk * width / 4;
                            (source.as_ptr().wrapping_add(first), width / 4)
                        }
                    };
                    let pass = KBlock {
                        left: inputs[point * input_plane..][..input_plane].as_ptr(),
                        runs: &[0],
                        run_len: channels.len(),
                        right: weights.as_ptr(),
                        output: sums[point * sum_plane..][..sum_plane].as_mut_ptr(),
                        columns: width,
                        accumulates: chunk > 0,
                        initial_accumulators: None,
                        store_mode: StoreMode::Raw,
                        epilogue: Epilogue::default(),
                        prefetch_step: len.div_ceil(count.div_ceil(MR)),
                    };
                    // SAFETY: the A, B and C matrices each hold all their rows, and only this task uses the sums.
                    unsafe { pass.run::<V>(Arithmetic::Float, &starts, upcoming) };
                }
            }
        }
    }

    /// The output transform and epilogue of the panel at column `first`. Returns whether all outputs were finite.
    ///
    /// # Safety
    /// The output and the residual must have the block's pixels, and no other thread may use these columns of them.
    #[inline(always)]
    unsafe fn finish<V: Vector>(&self, block: &Block, first: usize, sums: &[f32]) -> bool {
        let ([down, across], columns, stride) =
            (self.window_axes, self.weights.columns, V::TILE_VECTORS * V::LANES);
        let (own, plane) = (first..columns.min(first + stride), sums.len() / (POINTS * POINTS));
        let mut poison = V::zero();
        for (index, tile) in block.tiles.clone().enumerate() {
            let [image, top, left] = self.place(tile);
            let (height, width) = (TILE.min(down.output - top), TILE.min(across.output - left));
            let offset = |row: usize, column: usize| {
                ((image * down.output + top + row) * across.output + left + column) * columns
            };
            // SAFETY: the sums have these tiles and whole vectors, and the caller promises the rest.
            unsafe {
                for at in own.clone().step_by(V::LANES) {
                    let finish =
                        EpilogueRegisters::<V>::new(&block.epilogue, block.output.as_ptr(), at, columns);
                    let (from, mut halfway) =
                        (sums.as_ptr().add(index * stride + at - first), [[V::zero(); TILE]; POINTS]);
                    for (column, halfway) in halfway.iter_mut().enumerate() {
                        let mut line = [V::zero(); POINTS];
                        unrolled!(row < POINTS => line[row] = V::read(from.add((row * POINTS + column) * plane)));
                        *halfway = transforms::output_transform(line);
                    }
                    for row in 0..height {
                        let mut line = [V::zero(); POINTS];
                        unrolled!(column < POINTS => line[column] = halfway[column][row]);
                        let line = transforms::output_transform(line);
                        unrolled!(column < TILE => if column < width {
                            poison = line[column].mul_add(V::zero(), poison);
                            finish.write(line[column], offset(row, column));
                        });
                    }
                }
                if let Some(activation) = block.epilogue.late_activation() {
                    let pixel = |at: usize| block.output.as_ptr().add(offset(at / width, at % width) + first);
                    let pixels: SmallVec<[_; TILE * TILE]> =
                        (0..height * width).map(|at| (pixel(at).cast_const(), pixel(at))).collect();
                    activation.map_rows::<V>(&pixels, own.len());
                }
            }
        }
        poison.sum() == 0.0
    }
}
