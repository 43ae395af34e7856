//! GEMM that skips the zeros of A, of which a ReLU leaves half or more.
//!
//! The tile is one row by eight vectors, so each FMA loads its own operand, from a block of B that fits in L1. The terms
//! that remain are summed in the dense kernel's order. As B must be finite, the two kernels give the same bits, and the
//! choice between them can depend on the data.

use smallvec::SmallVec;

use super::Rows;
use super::driver::PackedB;
use super::microkernel::{Arithmetic, KBlock, MR, StoreMode};
use crate::Isa;
use crate::simd::{MAX_LANES, Vector, unrolled};

/// The width of a tile in vectors: enough accumulators to hide the latency of FMA.
pub const VECTORS: usize = 8;

/// The elements of B in a block that stays in L1, and the most rows, which are the bits of a mask.
const BLOCK_ELEMENTS: usize = 4 << 10;
const MAX_DEPTH: usize = u64::BITS as usize;

/// The fewest rows of A that repay fetching a block of B.
const FEWEST_ROWS: usize = 2 * MR;

/// The prefetch distance in A, whose pieces are too short for the processor to foresee.
const ROWS_AHEAD: usize = 8;

/// Whether a sample of A has enough zeros. `rows` must lie in `left`.
pub fn is_worth_it(isa: Isa, left: &[f32], rows: &Rows, columns: usize) -> bool {
    const SAMPLES: usize = 8;
    const SAMPLE_LEN: usize = 32;
    let count = rows.starts.count();
    if count < FEWEST_ROWS || rows.run_len < SAMPLE_LEN || columns < VECTORS * isa.lanes() {
        return false;
    }
    let (mut starts, mut nonzero) = (SmallVec::<[_; SAMPLES]>::new(), 0);
    for sample in 0..SAMPLES {
        let row = (2 * sample + 1) * count / (2 * SAMPLES);
        rows.starts.list(row..row + 1, &mut starts);
        let run = rows.runs[rows.runs.len() / 2] + sample * (rows.run_len - SAMPLE_LEN) / (SAMPLES - 1);
        let values = &left[starts[sample][0] as usize + run..][..SAMPLE_LEN];
        let found = values.iter().filter(|x| **x != 0.0).count();
        if sample == 0 && found == SAMPLE_LEN {
            return false;
        }
        nonzero += found;
    }
    // Loads bound this kernel, so it gains less over a dense tile that needs fewer of them.
    let vectors = isa.tile_width() / isa.lanes();
    100 * nonzero * MR * vectors <= 90 * SAMPLES * SAMPLE_LEN * (MR + vectors)
}

/// The scratch elements that [`multiply`] needs for a number of rows.
pub fn scratch_len(isa: Isa, rows: usize) -> usize {
    BLOCK_ELEMENTS + rows * VECTORS * isa.lanes()
}

/// Multiplies `rows` by one K block of the [`VECTORS`] vectors of B whose top left element is at `[top, column]`.
/// `pass` describes those columns, and `upcoming` is the corner of B that the caller takes next.
///
/// # Safety
/// As for [`KBlock::run`].
#[inline(always)]
pub unsafe fn multiply<V: Vector>(
    pass: &KBlock,
    right: &impl PackedB,
    [top, column]: [usize; 2],
    upcoming: [usize; 2],
    rows: &[[isize; 2]],
    scratch: &mut [f32],
) {
    let (width, panels) = (V::TILE_VECTORS * V::LANES, VECTORS / V::TILE_VECTORS);
    let (most, end) =
        (MAX_DEPTH.min(BLOCK_ELEMENTS / (VECTORS * V::LANES)), top + pass.runs.len() * pass.run_len);
    let step = pass.run_len.div_ceil(pass.run_len.div_ceil(most));
    let (room, sums) = scratch.split_at_mut(BLOCK_ELEMENTS);
    assert!(sums.len() >= rows.len() * VECTORS * V::LANES);
    let mut done = top;
    for (index, &run) in pass.runs.iter().enumerate() {
        for within in (0..pass.run_len).step_by(step) {
            let depth = step.min(pass.run_len - within);
            let next = if done + depth < end { [done + depth, column] } else { upcoming };
            let later = if within + depth < pass.run_len {
                run + within + depth
            } else {
                pass.runs[(index + 1) % pass.runs.len()]
            };
            let mut block = Block {
                left: pass.left.wrapping_add(run + within),
                next_left: pass.left.wrapping_add(later),
                depth,
                panels: [pass.left; VECTORS],
                ahead: [pass.left; VECTORS],
                ahead_lines: step * width / MAX_LANES / if right.is_narrow() { 2 } else { 1 },
                sums: sums.as_mut_ptr(),
                resumes: done > top,
                output: (done + depth == end).then_some((pass.output, pass.accumulates)),
            };
            for (panel, room) in room.chunks_exact_mut(BLOCK_ELEMENTS / panels).enumerate() {
                let words = right.words::<V>(column + panel * width, width, done, depth, room);
                block.panels[panel] = words[..depth * width].as_ptr();
                block.ahead[panel] = right.address(next[1] + panel * width, next[0]).unwrap_or(pass.left);
            }
            // SAFETY: the caller's promise, and the panels and the sums were checked above.
            unsafe { block.run::<V>(rows) };
            done += depth;
        }
    }
    if pass.store_mode == StoreMode::Epilogue {
        // With no terms to add, the dense kernel applies the epilogue to what C holds.
        for first in (0..panels).map(|panel| panel * width) {
            let (output, epilogue) = (pass.output.wrapping_add(first), pass.epilogue.from(first, first));
            let pass = KBlock {
                runs: &[],
                output,
                columns: width,
                accumulates: true,
                epilogue,
                prefetches_output: false,
                ..*pass
            };
            // SAFETY: the caller's promise.
            unsafe { pass.run::<V>(Arithmetic::Float, rows, pass.left) };
        }
    }
}

/// Up to [`MAX_DEPTH`] steps of K.
struct Block {
    left: *const f32,
    next_left: *const f32,
    depth: usize,
    panels: [*const f32; VECTORS],
    /// The next block's panels, and the cache lines to prefetch of each.
    ahead: [*const f32; VECTORS],
    ahead_lines: usize,
    /// A tile for each row, which holds its sums from one block to the next.
    sums: *mut f32,
    resumes: bool,
    /// For the last block, C and whether it holds the sums of earlier K blocks.
    output: Option<(*mut f32, bool)>,
}

impl Block {
    /// # Safety
    /// These rows of A and C, the panels and the sums must be valid.
    #[inline(always)]
    unsafe fn run<V: Vector>(&self, rows: &[[isize; 2]]) {
        let lines_each = self.ahead_lines.div_ceil(rows.len());
        // SAFETY: the caller's promise.
        V::outlined(
            #[inline(always)]
            move || unsafe {
                let width = V::TILE_VECTORS * V::LANES;
                let mut next = self.nonzero::<V>(rows[0][0]);
                for (row, &[from, to]) in rows.iter().enumerate() {
                    // The next row's mask is found early, so that no branch waits for its loads.
                    let mut mask = std::mem::replace(
                        &mut next,
                        self.nonzero::<V>(rows.get(row + 1).map_or(from, |row| row[0])),
                    );
                    let (left, later) = match row + ROWS_AHEAD < rows.len() {
                        true => (self.left, row + ROWS_AHEAD),
                        false => (self.next_left, (row + ROWS_AHEAD - rows.len()).min(row)),
                    };
                    let left = left.wrapping_offset(rows[later][0]);
                    unrolled!(line < { MAX_DEPTH / MAX_LANES } => V::prefetch(left.wrapping_add(line * MAX_LANES)));
                    for line in row * lines_each..self.ahead_lines.min((row + 1) * lines_each) {
                        unrolled!(panel < { VECTORS / V::TILE_VECTORS } => V::prefetch(self.ahead[panel].wrapping_add(line * MAX_LANES)));
                    }
                    let (mut sums, mut target) =
                        ([V::zero(); VECTORS], self.sums.add(row * VECTORS * V::LANES));
                    if self.resumes {
                        unrolled!(vector < VECTORS => sums[vector] = V::read(target.add(vector * V::LANES)));
                    }
                    if let Some((output, _)) = self.output {
                        target = output.offset(to);
                        (0..VECTORS * V::LANES).step_by(MAX_LANES).for_each(|at| V::prefetch(target.add(at)));
                    }
                    let left = self.left.offset(from);
                    while mask != 0 {
                        let k = mask.trailing_zeros() as usize;
                        let factor = V::splat(*left.add(k));
                        unrolled!(vector < VECTORS => {
                            let weights = self.panels[vector / V::TILE_VECTORS].add(k * width + vector % V::TILE_VECTORS * V::LANES);
                            sums[vector] = factor.mul_add(V::read(weights), sums[vector]);
                        });
                        mask &= mask - 1;
                    }
                    if let Some((_, true)) = self.output {
                        unrolled!(vector < VECTORS => sums[vector] = sums[vector] + V::read(target.add(vector * V::LANES)));
                    }
                    unrolled!(vector < VECTORS => sums[vector].write(target.add(vector * V::LANES)));
                }
            },
        );
    }

    /// A bit for each element of a row that is not zero.
    ///
    /// # Safety
    /// The row must be valid.
    #[inline(always)]
    unsafe fn nonzero<V: Vector>(&self, row: isize) -> u64 {
        let (mut mask, mut at) = (0, self.depth - self.depth % V::LANES);
        // SAFETY: the caller's promise.
        unsafe {
            let values = self.left.offset(row);
            if at < self.depth {
                mask = V::read_first(values.add(at), self.depth - at).nonzero_lanes().into();
            }
            while at > 0 {
                at -= V::LANES;
                mask = mask << V::LANES | u64::from(V::read(values.add(at)).nonzero_lanes());
            }
        }
        mask
    }
}
