//! The GEMM driver (macro-kernel): splits M and N among threads, and K into blocks that fit the caches.

use std::ops::Range;

use sardonyx_tensor::Result;
use smallvec::{SmallVec, smallvec};

use super::Epilogue;
use super::microkernel::{Arithmetic, KBlock, MR, StoreMode};
use crate::simd::{Vector, with_vector};
use crate::strided::Walk;
use crate::threads::{Disjoint, share};
use crate::{Cpu, Isa, Scratch, check_cancelled};

/// The most rows of B in one K block.
const KC: usize = 384;

/// The elements of A that a task keeps in L2 and reuses for all its panels of B.
const BLOCK_ELEMENTS: usize = 64 << 10;

/// The range of rows in an M block (MC in BLIS): enough to amortise fetching a panel, and few enough to keep the row
/// offsets on the stack.
const MC_RANGE: Range<usize> = 8 * MR..32 * MR;

/// A vector unit does about this many multiplications in the time of one element-wise step.
const MULTIPLICATIONS_PER_STEP: usize = 16;

/// The addresses of the rows of A and C. A row of A may be scattered, which is what indirect convolution needs.
pub(crate) struct Rows {
    /// The offset of each row in A, and in C.
    pub starts: Walk<2>,
    /// The offsets, from a row's start, of the contiguous runs of `run_len` elements that make up a row of A.
    pub runs: SmallVec<[usize; 9]>,
    pub run_len: usize,
    /// Whether each task takes its panels from the last to the first.
    pub backwards: bool,
}

impl Rows {
    pub fn dense(count: usize, depth: usize, output_stride: usize) -> Self {
        Self::strided(count, depth, depth, output_stride)
    }

    pub fn strided(count: usize, depth: usize, left_stride: usize, output_stride: usize) -> Self {
        let starts = Walk::new(&[count], [&[left_stride as isize], &[output_stride as isize]]);
        Self { starts, runs: smallvec![0], run_len: depth, backwards: false }
    }
}

/// A B matrix that is packed into panels for the micro-kernel.
pub(crate) trait PackedB: Sync {
    fn arithmetic(&self) -> Arithmetic {
        Arithmetic::Float
    }

    /// Whether `words` needs a scratch buffer to unpack into.
    fn unpacks(&self) -> bool {
        false
    }

    /// The ISA that B was packed for, K in 32-bit words, and N.
    fn layout(&self) -> (Isa, usize, usize);

    /// At least `count` rows, from `row` on, of the panel of `width` columns that starts at `column`.
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        count: usize,
        scratch: &'s mut [f32],
    ) -> &'s [f32];

    /// The rows of a GEMM whose A and `output` are both row-major.
    fn dense_rows(&self, output: &[f32]) -> Rows {
        let (_, depth, columns) = self.layout();
        Rows::dense(output.len() / columns.max(1), depth, columns)
    }

    fn store_mode(&self) -> StoreMode {
        StoreMode::Epilogue
    }

    /// The initial integer accumulator of each column (the zero-point correction), padded to whole vectors.
    fn initial_accumulators(&self) -> Option<&[f32]> {
        None
    }
}

pub(crate) struct Gemm<'a, R> {
    pub left: &'a [f32],
    pub rows: &'a Rows,
    pub right: &'a R,
    pub epilogue: Epilogue<'a>,
    pub output: &'a Disjoint<'a, f32>,
}

impl<R: PackedB> Gemm<'_, R> {
    /// # Safety
    /// The rows of C must not overlap each other, or memory that another thread uses. Row strides must not be negative.
    pub unsafe fn run(&self, cpu: Cpu) -> Result<()> {
        let (isa, depth, columns) = self.right.layout();
        let count = self.rows.starts.count();
        if count == 0 || columns == 0 {
            return Ok(());
        }
        self.check(count, depth, columns);

        let panels = columns.div_ceil(isa.tile_width());
        let cost = (depth + MULTIPLICATIONS_PER_STEP).saturating_mul(columns).saturating_mul(count.max(MR));
        let threads = cpu.threads.for_work(cost / MULTIPLICATIONS_PER_STEP);
        let tiles = count.div_ceil(MR);
        // Convolution windows overlap, so each row adds only one run to the working set.
        let block_rows = (BLOCK_ELEMENTS / self.rows.run_len.max(1)).clamp(MC_RANGE.start, MC_RANGE.end);
        let mut blocks =
            count.div_ceil(block_rows).max(threads.task_count().div_ceil(panels).min(tiles.div_ceil(4)));
        // The threads split the larger of M and N, and each thread reads all of the other operand.
        let by_rows = count > columns;
        if by_rows {
            blocks = blocks.next_multiple_of(threads.count()).min(tiles);
        }
        let parts =
            if threads.count() == 1 { 1 } else { panels.min((2 * threads.task_count()).div_ceil(blocks)) };

        threads.try_for_each(blocks * parts, |task| {
            let (block, part) =
                if by_rows { (task / parts, task % parts) } else { (task % blocks, task / blocks) };
            let tiles = share(tiles, blocks, block);
            let rows = if blocks == 1 { 0..count } else { tiles.start * MR..count.min(tiles.end * MR) };
            let mut starts = SmallVec::<[_; MC_RANGE.end]>::new();
            self.rows.starts.list(rows, &mut starts);
            let mut scratch =
                self.right.unpacks().then(|| Scratch::new(KC * isa.tile_width())).transpose()?;
            let scratch = scratch.as_deref_mut().unwrap_or_default();
            with_vector!(isa, V => {
                let own = share(panels, parts, part);
                for index in 0..own.len() {
                    check_cancelled(starts.len() * depth * isa.tile_width() / MULTIPLICATIONS_PER_STEP)?;
                    let panel = if self.rows.backwards { own.end - 1 - index } else { own.start + index };
                    // SAFETY: `check` found every row in bounds, and no other task has these rows and panel.
                    unsafe { self.run_panel::<V>(&starts, panel * V::TILE_VECTORS * V::LANES, scratch) };
                }
                Ok(())
            })
        })
    }

    fn check(&self, count: usize, depth: usize, columns: usize) {
        let Rows { starts, runs, run_len, .. } = self.rows;
        let [last_left, last_output] = starts.reach();
        let read = match self.right.arithmetic() {
            Arithmetic::Columnwise => columns.next_multiple_of(self.right.layout().0.lanes()),
            _ => *run_len,
        };
        assert!(count > 0 && runs.len() * run_len == depth);
        assert!(depth == 0 || runs.iter().all(|run| last_left + run + read <= self.left.len()));
        assert!(last_output + columns <= self.output.len());
        self.epilogue.check(columns, last_output + columns);
    }

    /// # Safety
    /// As for [`KBlock::run`].
    #[inline(always)]
    unsafe fn run_panel<V: Vector>(&self, starts: &[[isize; 2]], column: usize, scratch: &mut [f32]) {
        let (_, depth, all_columns) = self.right.layout();
        let (runs, run_len) = (&self.rows.runs[..], self.rows.run_len);
        let columns = (all_columns - column).min(V::TILE_VECTORS * V::LANES);
        let width = columns.next_multiple_of(V::LANES);
        let (arithmetic, unpacks) = (self.right.arithmetic(), self.right.unpacks());
        let left =
            self.left.as_ptr().wrapping_add(if arithmetic == Arithmetic::Columnwise { column } else { 0 });
        // A K block covers several short runs, or a piece of one long run.
        let piece = run_len.div_ceil(run_len.div_ceil(KC).max(1)).max(1);
        let runs_per_k_block = if piece < run_len { 1 } else { KC / piece };

        let mut done = 0;
        loop {
            let (run, within) = (done / run_len.max(1), done % run_len.max(1));
            let (runs, run_len) =
                (&runs[run..runs.len().min(run + runs_per_k_block)], piece.min(run_len - within));
            let count = runs.len() * run_len;
            let right = self.right.words::<V>(column, width, done, count, scratch);
            assert!(right.len() >= count * width);
            let pass = KBlock {
                left: left.wrapping_add(within),
                runs,
                run_len,
                right: right.as_ptr(),
                output: self.output.as_ptr().wrapping_add(column),
                columns,
                accumulates: done > 0,
                initial_accumulators: self.right.initial_accumulators().map(|sums| &sums[column..][..width]),
                store_mode: if done + count == depth { self.right.store_mode() } else { StoreMode::Raw },
                epilogue: self.epilogue.from(column, column),
                // Between them, the tiles prefetch the next K block of B, which follows this one in memory.
                prefetch_step: if unpacks { 0 } else { width.div_ceil(starts.len().div_ceil(MR)) },
            };
            let upcoming = right.as_ptr().wrapping_add(if unpacks { 0 } else { count * width });
            // SAFETY: the caller's promise.
            unsafe { pass.run::<V>(arithmetic, starts, upcoming) };
            done += count;
            if done == depth {
                break;
            }
        }
    }
}
