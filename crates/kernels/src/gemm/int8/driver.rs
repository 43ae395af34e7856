//! The integer GEMM's driver: splits M and N among threads, and readies each block of A for the micro-kernel.

use std::ops::Range;

use bytemuck::cast_slice;
use sardonyx_tensor::Result;
use smallvec::SmallVec;

use super::microkernel::{Block, Dot};
use super::{Codes, Output, PackedInt8};
use crate::gemm::Rows;
use crate::simd::{Vector, with_vector};
use crate::threads::share;
use crate::{Cpu, Scratch, check_cancelled, vectorized};

/// The most words in one K block.
const KC: usize = 384;

/// The words of A that a task keeps in L2, and the range of its rows.
const BLOCK_WORDS: usize = 40 << 10;
const MIN_ROWS: usize = 48;
const MAX_ROWS: usize = 144;

/// The columns whose sums are stored together: a cache line of codes.
const CHUNK: usize = 64;

/// A vector unit does about this many multiplications in the time of one element-wise step.
const MULTIPLICATIONS_PER_STEP: usize = 32;

/// Runs are copied in pieces of this many bytes, which overrun them.
const PIECE: usize = 16;

impl PackedInt8 {
    /// Multiplies the `rows` of A, and stores the products from the output's column `first_column` on.
    ///
    /// # Safety
    /// No other row or thread may use these elements of the output.
    pub(crate) unsafe fn multiply(
        &self,
        cpu: Cpu,
        left: Codes,
        rows: &Rows,
        output: &Output,
        first_column: usize,
    ) -> Result<()> {
        let (count, depth, columns) = (rows.starts.count(), self.rows(), self.columns());
        if count == 0 || columns == 0 {
            return Ok(());
        }
        assert_eq!(rows.runs.len() * rows.run_len, depth);
        let reads_signed = self.dot == Dot::Bytes && self.isa.byte_dot().is_some_and(|dot| dot.is_signed);
        let (flip, zero_point) = left.read_as(reads_signed);
        let corrections = &*self.corrections(zero_point)?;

        let cost = (depth + MULTIPLICATIONS_PER_STEP).saturating_mul(columns).saturating_mul(count.max(6));
        let threads = cpu.threads.for_work(cost / MULTIPLICATIONS_PER_STEP);
        // With a short K the sums are most of the traffic, so they are kept to L1.
        let block_rows =
            if depth <= 128 { MIN_ROWS } else { (BLOCK_WORDS / self.words()).clamp(MIN_ROWS, MAX_ROWS) };
        let (panels, mut blocks) = (columns.div_ceil(self.isa.tile_width()), count.div_ceil(block_rows));
        let by_rows = count > columns;
        if by_rows {
            blocks = blocks.next_multiple_of(threads.count()).min(count);
        }
        let parts = threads.task_count().div_ceil(blocks).min(panels.min(columns.div_ceil(CHUNK)));
        let parts = if by_rows { parts } else { parts.next_multiple_of(threads.count()).min(panels) };
        // Blocks are cut where tiles of any height end.
        let unit = if count >= 24 * blocks { 12 } else { 1 };

        threads.try_for_each(blocks * parts, |task| {
            let (block, part) =
                if by_rows { (task / parts, task % parts) } else { (task % blocks, task / blocks) };
            let (own, panels) = (share(count.div_ceil(unit), blocks, block), share(panels, parts, part));
            let mut starts = SmallVec::<[_; MAX_ROWS]>::new();
            rows.starts.list(own.start * unit..count.min(own.end * unit), &mut starts);
            let gathered = self.gathered(left.elements, rows, &starts)?;
            let codes =
                gathered.as_deref().unwrap_or_else(|| &left.elements[starts[0][0] as usize + rows.runs[0]..]);
            let converted = self.converted(codes, starts.len(), flip)?;
            let task = Task {
                left: converted.as_deref().map_or(codes, cast_slice),
                offsets: &starts.iter().map(|start| start[1] as usize).collect::<SmallVec<[_; MAX_ROWS]>>(),
                corrections,
                output,
                first_column,
            };
            let own = panels.start * self.isa.tile_width()..columns.min(panels.end * self.isa.tile_width());
            // SAFETY: the caller's promise, and no other task has these rows and columns.
            with_vector!(self.isa, V => unsafe { self.run::<V>(&task, own) })
        })
    }

    /// The codes that the micro-kernel reads for this many adjacent rows. It overruns each, where B is padded.
    fn reach(&self, rows: usize) -> usize {
        (rows - 1) * self.rows() + self.words() * self.dot.codes_per_word()
    }

    /// A copy that makes these rows adjacent, unless they are and may be overrun.
    fn gathered(&self, codes: &[u8], rows: &Rows, starts: &[[isize; 2]]) -> Result<Option<Scratch<u8>>> {
        let (reach, len) = (self.reach(starts.len()), rows.run_len);
        if let [run] = rows.runs[..]
            && starts.windows(2).all(|pair| pair[1][0] - pair[0][0] == len as isize)
            && starts[0][0] as usize + run + reach <= codes.len()
        {
            return Ok(None);
        }
        let mut copy = Scratch::new(reach + PIECE)?;
        let (all, mut at, whole) = (&mut *copy, 0, len.next_multiple_of(PIECE));
        for start in starts {
            for run in &rows.runs {
                let source = &codes[start[0] as usize + run..];
                if len <= 4 * PIECE && whole <= source.len() {
                    let (source, target) =
                        (source[..whole].as_chunks::<PIECE>().0, all[at..at + whole].as_chunks_mut().0);
                    crate::simd::unrolled!(piece < 4 => if let Some((target, source)) = target.get_mut(piece).zip(source.get(piece)) {
                        *target = *source;
                    });
                } else {
                    all[at..at + len].copy_from_slice(&source[..len]);
                }
                at += len;
            }
        }
        Ok(Some(copy))
    }

    /// A copy of adjacent rows in the micro-kernel's type, unless they have it.
    fn converted(&self, codes: &[u8], rows: usize, flip: u8) -> Result<Option<Scratch<u16>>> {
        let (codes, is_wide) = (&codes[..self.reach(rows)], self.dot == Dot::S16S16);
        if !is_wide && flip == 0 {
            return Ok(None);
        }
        let mut copy = Scratch::<u16>::new(if is_wide { codes.len() } else { codes.len().div_ceil(2) })?;
        let target = &mut *copy;
        vectorized!(
            self.isa,
            match is_wide {
                true => target.iter_mut().zip(codes).for_each(|(to, code)| *to = (code ^ flip).into()),
                false => bytemuck::cast_slice_mut::<_, u8>(target)
                    .iter_mut()
                    .zip(codes)
                    .for_each(|(to, code)| *to = code ^ flip),
            }
        );
        Ok(Some(copy))
    }

    /// # Safety
    /// As for [`multiply`](Self::multiply).
    #[inline(always)]
    unsafe fn run<V: Vector>(&self, task: &Task, columns: Range<usize>) -> Result<()> {
        let (rows, words, tile_width) = (task.offsets.len(), self.words(), V::TILE_VECTORS * V::LANES);
        let (code_size, blocks) = (4 / self.dot.codes_per_word(), words.div_ceil(KC).max(1));
        let piece = words.div_ceil(blocks).next_multiple_of(2);
        assert!(task.left.len() >= self.reach(rows) * code_size);
        let mut scratch = Scratch::<f32>::new(rows * CHUNK + piece * tile_width)?;
        let (sums, widened) = scratch.split_at_mut(rows * CHUNK);
        for first in columns.clone().step_by(CHUNK) {
            let chunk = first..columns.end.min(first + CHUNK);
            let sums_stride = chunk.len().next_multiple_of(V::LANES);
            check_cancelled(rows * self.rows() * CHUNK / MULTIPLICATIONS_PER_STEP)?;
            task.output.prefetch::<V>(task.offsets, task.first_column + first);
            for column in chunk.clone().step_by(tile_width) {
                for block in 0..blocks {
                    let (own, width) =
                        (words.min(block * piece)..words.min((block + 1) * piece), self.width(column));
                    let upcoming = self.panel(column, own.end);
                    let block = Block {
                        left: task.left[4 * own.start..].as_ptr(),
                        left_stride: self.rows() * code_size,
                        rows,
                        words: own.len(),
                        right: self.operand::<V>(column, own.clone(), widened),
                        width,
                        extras: self.extras::<V>(column, &own),
                        first_word: own.start,
                        sums: sums[column - first..].as_mut_ptr(),
                        sums_stride,
                        accumulates: block > 0,
                        upcoming: &upcoming[..upcoming.len().min(piece * width * self.dot.codes_per_word())],
                    };
                    // SAFETY: A, B and the sums have these sizes, and packing chose a dot product that the processor has.
                    unsafe { block.run::<V>(self.dot) };
                }
            }
            let (sums, corrections) = (&mut sums[..rows * sums_stride], &task.corrections[chunk]);
            // SAFETY: the caller's promise.
            unsafe {
                task.output.store(self.isa, sums, task.offsets, task.first_column + first, corrections)
            };
        }
        Ok(())
    }
}

/// One block of A, and where its products go.
struct Task<'a> {
    left: &'a [u8],
    offsets: &'a [usize],
    corrections: &'a [i32],
    output: &'a Output<'a>,
    first_column: usize,
}
