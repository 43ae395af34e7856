//! The GEMM driver (macro-kernel): splits M and N among threads, and K into blocks that fit the caches.

use std::ops::Range;

use sardonyx_tensor::Result;
use smallvec::SmallVec;

use super::microkernel::{Arithmetic, KBlock, MR, StoreMode};
use super::{Epilogue, Rows, Sweep, sparse};
use crate::simd::{Vector, with_vector};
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

/// A B matrix that is packed into panels for the micro-kernel.
pub(crate) trait PackedB: Sync {
    fn arithmetic(&self) -> Arithmetic {
        Arithmetic::Float
    }

    /// Whether `words` needs a scratch buffer to unpack into.
    fn unpacks(&self) -> bool {
        false
    }

    /// Whether B is stored in half the bytes of its panels, or fewer.
    fn is_narrow(&self) -> bool {
        self.unpacks()
    }

    /// Whether B is known to hold nothing but finite `f32`, so that zeros of A may be [skipped](sparse).
    fn is_finite(&self) -> bool {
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

    /// Where the panel that starts at `column` is stored from `row` on, if prefetching from there would help. Neither
    /// need exist.
    fn address(&self, _column: usize, _row: usize) -> Option<*const f32> {
        None
    }

    /// The rows of a GEMM whose A and `output` are both row-major.
    fn dense_rows(&self, output: &[f32]) -> Rows {
        let (_, depth, columns) = self.layout();
        Rows::dense(output.len() / columns.max(1), depth, columns)
    }

    fn store_mode(&self) -> StoreMode {
        StoreMode::Epilogue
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

        let is_sparse = self.right.is_finite() && sparse::is_worth_it(isa, self.left, self.rows, columns);
        let width = if is_sparse { sparse::VECTORS * isa.lanes() } else { isa.tile_width() };
        let strips = columns.div_ceil(width);
        let cost = (depth + MULTIPLICATIONS_PER_STEP).saturating_mul(columns).saturating_mul(count.max(MR));
        let threads = cpu.threads.for_work(cost / MULTIPLICATIONS_PER_STEP);
        let tiles = count.div_ceil(MR);
        // Convolution windows overlap, so each row adds only one run to the working set.
        let block_rows = (BLOCK_ELEMENTS / (self.piece_len() * self.right.arithmetic().element_words()))
            .clamp(MC_RANGE.start, MC_RANGE.end);
        let most_blocks = tiles.div_ceil(if is_sparse { 8 } else { 4 });
        let mut blocks =
            count.div_ceil(block_rows).max(threads.task_count().div_ceil(strips).min(most_blocks));
        // The threads split M or N, and each reads all of the other operand.
        let by_rows = count > columns || (blocks >= threads.count() && depth <= KC);
        if by_rows {
            blocks = blocks.next_multiple_of(threads.count()).min(tiles);
        }
        // A thread that ends first idles for half a task, so tasks are many where they are long or share their rows.
        let tasks = threads.task_count() * if depth <= KC { (cost >> 20).clamp(2, 8) } else { 2 };
        let parts = match self.rows.sweep {
            _ if threads.count() == 1 => 1,
            Sweep::Once => strips.min(tasks.div_ceil(blocks)),
            Sweep::Forwards | Sweep::Backwards => strips.min(threads.count()),
        };

        threads.try_for_each(blocks * parts, |task| {
            let (block, part) =
                if by_rows { (task / parts, task % parts) } else { (task % blocks, task / blocks) };
            let own = share(tiles, blocks, block);
            let rows = if blocks == 1 { 0..count } else { own.start * MR..count.min(own.end * MR) };
            let mut starts = SmallVec::<[_; MC_RANGE.end]>::new();
            self.rows.starts.list(rows, &mut starts);
            let unpacked = if self.right.unpacks() { KC * isa.tile_width() } else { 0 };
            let room = unpacked.max(if is_sparse { sparse::scratch_len(isa, starts.len()) } else { 0 });
            let mut scratch = (room > 0).then(|| Scratch::new(room)).transpose()?;
            let (scratch, own) = (scratch.as_deref_mut().unwrap_or_default(), share(strips, parts, part));
            // SAFETY: `check` found every row in bounds, and no other task has these rows and columns.
            with_vector!(isa, V => unsafe { self.run_block::<V>(&starts, own, width, scratch) })
        })
    }

    /// The length of the nearly equal pieces into which K blocks cut a run.
    fn piece_len(&self) -> usize {
        let whole = self.rows.run_len.max(1);
        whole.div_ceil(whole.div_ceil(KC)).next_multiple_of(4).min(whole)
    }

    fn check(&self, count: usize, depth: usize, columns: usize) {
        let Rows { starts, runs, run_len, .. } = self.rows;
        let [last_left, last_output] = starts.reach();
        let read = match self.right.arithmetic() {
            Arithmetic::Columnwise => columns.next_multiple_of(self.right.layout().0.lanes()),
            other => run_len * other.element_words(),
        };
        assert!(count > 0 && runs.len() * run_len == depth);
        assert!(depth == 0 || runs.iter().all(|run| last_left + run + read <= self.left.len()));
        assert!(last_output + columns <= self.output.len());
        self.epilogue.check(columns, last_output + columns);
    }

    /// Multiplies one block of rows by some `strips` of B, which are panels unless they are as wide as a sparse tile.
    /// Each K block of A serves all the strips while it is in cache.
    ///
    /// # Safety
    /// As for [`KBlock::run`].
    #[inline(always)]
    unsafe fn run_block<V: Vector>(
        &self,
        starts: &[[isize; 2]],
        strips: Range<usize>,
        strip_width: usize,
        scratch: &mut [f32],
    ) -> Result<()> {
        let ((isa, depth, all_columns), tile_width) = (self.right.layout(), V::TILE_VECTORS * V::LANES);
        let (arithmetic, is_narrow) = (self.right.arithmetic(), self.right.is_narrow());
        // All panels sum in one order, so that equal columns give equal results.
        let widest = all_columns.min(tile_width).div_ceil(V::LANES);
        let is_small = widest == 1 || (self.rows.are_all && self.rows.starts.count() * widest <= 6);
        let arithmetic =
            if arithmetic == Arithmetic::Float && is_small { Arithmetic::Interleaved } else { arithmetic };
        // A K block covers several short runs, or a piece of one long run.
        let (all_runs, whole) = (&self.rows.runs[..], self.rows.run_len.max(1));
        let piece = self.piece_len();
        let runs_per_block = all_runs
            .len()
            .div_ceil(all_runs.len().div_ceil(if piece < whole { 1 } else { KC / piece }).max(1));
        let tiles = starts.len().div_ceil(MR);

        let (mut run, mut within, mut done) = (0, 0, 0);
        loop {
            let (runs, run_len) = (
                &all_runs[run..all_runs.len().min(run + runs_per_block)],
                piece.min(self.rows.run_len - within),
            );
            let count = runs.len() * run_len;
            check_cancelled(starts.len() * count * strips.len() * strip_width / MULTIPLICATIONS_PER_STEP)?;
            let start = |index: usize| match self.rows.sweep {
                Sweep::Backwards => strips.end.saturating_sub(1 + index) * strip_width,
                _ => (strips.start + index) * strip_width,
            };
            for index in 0..strips.len() {
                // Between them, the tiles prefetch the block of B that comes next, in this task or the one after it.
                let upcoming = match index + 1 == strips.len() && done + count < depth {
                    true => [done + count, start(0)],
                    false => [if index + 1 < strips.len() { done } else { 0 }, start(index + 1)],
                };
                let own = start(index)..all_columns.min(start(index) + strip_width);
                for column in own.clone().step_by(tile_width) {
                    let columns = (all_columns - column).min(tile_width);
                    let width = columns.next_multiple_of(V::LANES);
                    let skipped = if arithmetic == Arithmetic::Columnwise {
                        column
                    } else {
                        within * arithmetic.element_words()
                    };
                    let mut pass = KBlock {
                        isa,
                        left: self.left.as_ptr().wrapping_add(skipped),
                        runs,
                        run_len,
                        right: std::ptr::null(),
                        output: self.output.as_ptr().wrapping_add(column),
                        columns,
                        accumulates: done > 0,
                        store_mode: if done + count == depth {
                            self.right.store_mode()
                        } else {
                            StoreMode::Raw
                        },
                        epilogue: self.epilogue.from(column, column),
                        prefetches_output: count > 8,
                        prefetch_step: 0,
                    };
                    if self.right.is_finite() && own.len() == sparse::VECTORS * V::LANES {
                        // SAFETY: the caller's promise.
                        unsafe {
                            sparse::multiply::<V>(
                                &pass,
                                self.right,
                                [done, column],
                                upcoming,
                                starts,
                                scratch,
                            )
                        };
                        break;
                    }
                    pass.right =
                        self.right.words::<V>(column, width, done, count, scratch)[..count * width].as_ptr();
                    let next = self.right.address(upcoming[1], upcoming[0]);
                    pass.prefetch_step =
                        next.map_or(0, |_| if is_narrow { width / 2 } else { width }.div_ceil(tiles));
                    // SAFETY: the caller's promise.
                    unsafe { pass.run::<V>(arithmetic, starts, next.unwrap_or(pass.right)) };
                }
            }
            (done, within) = (done + count, within + run_len);
            if done == depth {
                return Ok(());
            } else if within == self.rows.run_len {
                (run, within) = (run + runs.len(), 0);
            }
        }
    }
}
