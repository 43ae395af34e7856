//! Packs 8-bit weights, for the fastest instructions that multiply them exactly.

use std::ops::Range;

use sardonyx_tensor::{Buffer, Result};

use super::Bytes;
use super::microkernel::{Dot, ExtraRows, MAX_VECTORS, NO_EXTRA_ROWS};
use super::saturation::{Extras, choose_dot};
use crate::gemm::Matrix;
use crate::simd::{Vector, with_vector};
use crate::{Isa, Scratch};

/// An 8-bit B, packed into panels. Each column interleaves the bytes of two (S16S16) or four consecutive rows.
pub struct PackedInt8 {
    bytes: Buffer,
    pub(crate) dot: Dot,
    /// Each column's zero point, stored twice to match the interleaved rows. Only S16S16 has any but zero.
    zero_points: Vec<i8>,
    /// The sum of each column, less its zero points.
    totals: Vec<i32>,
    /// For each vector of columns, if the dot product is a `pmaddubsw`.
    extras: Vec<Extras>,
    depth: usize,
    columns: usize,
    pub(crate) isa: Isa,
}

impl PackedInt8 {
    pub fn new(isa: Isa, source: Bytes) -> Result<Self> {
        Self::gather(isa, source, false, |row| row * source.matrix.strides[0])
    }

    /// Packs the B whose rows start at `row_start(row)`. `in_pairs` asks for S16S16's layout in any case.
    pub(crate) fn gather(
        isa: Isa,
        source: Bytes,
        in_pairs: bool,
        row_start: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let Matrix { rows: depth, columns, .. } = source.matrix;
        let zero_point =
            |at: usize| if at / 2 < columns { source.as_signed(source.zero_point(at / 2)) } else { 0 };
        let zero_points = (0..2 * columns.next_multiple_of(isa.lanes())).map(zero_point).collect();
        let (bytes, totals) = (Buffer::zeroed(0)?, Vec::new());
        let mut packed =
            Self { bytes, dot: Dot::Bytes, zero_points, totals, extras: Vec::new(), depth, columns, isa };
        let has_instruction = isa.byte_dot().is_some() || with_vector!(isa, V => V::HAS_PAIR_PRODUCTS);
        if !in_pairs && has_instruction && packed.is_symmetric() {
            packed.interleave::<4>(source, &row_start)?;
            if isa.byte_dot().is_some() || packed.avoid_saturation() {
                return Ok(packed);
            }
        }
        packed.dot = Dot::S16S16;
        packed.interleave::<2>(source, &row_start)?;
        Ok(packed)
    }

    pub fn rows(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn is_symmetric(&self) -> bool {
        self.zero_points.iter().all(|&zero| zero == 0)
    }

    /// K in the micro-kernel's 32-bit words. Words of four bytes come in pairs.
    pub(crate) fn words(&self) -> usize {
        if self.dot == Dot::S16S16 { self.depth.div_ceil(2) } else { 2 * self.depth.div_ceil(8) }
    }

    /// The width of the panel that starts at `column`.
    pub(crate) fn width(&self, column: usize) -> usize {
        self.isa.tile_width().min(self.columns - column).next_multiple_of(self.isa.lanes())
    }

    /// The stored bytes of the panel that starts at `column`, from this word of K on.
    pub(crate) fn panel(&self, column: usize, word: usize) -> &[i8] {
        &self.bytes.as_slice()
            [(column * self.words() + word * self.width(column)) * self.dot.codes_per_word()..]
    }

    /// Some words of a panel, as the micro-kernel reads them. S16S16 widens them into `scratch`.
    #[inline(always)]
    pub(super) fn operand<V: Vector>(
        &self,
        column: usize,
        words: Range<usize>,
        scratch: &mut [f32],
    ) -> *const f32 {
        let width = self.width(column);
        let bytes = &self.panel(column, words.start)[..words.len() * width * self.dot.codes_per_word()];
        if self.dot != Dot::S16S16 {
            return bytes.as_ptr().cast();
        }
        let scratch = scratch[..words.len() * width].as_mut_ptr();
        for at in (0..width).step_by(V::LANES) {
            // SAFETY: the zero points, the bytes and the scratch all have these columns in each row.
            unsafe {
                let zero_points = V::read_i8(self.zero_points[2 * (column + at)..][..2 * V::LANES].as_ptr());
                for word in 0..words.len() {
                    let at = word * width + at;
                    V::read_i8(bytes.as_ptr().add(2 * at)).sub_i16(zero_points).write(scratch.add(at));
                }
            }
        }
        scratch
    }

    /// For each vector of a panel, the extra rows that belong to some words.
    #[inline(always)]
    pub(super) fn extras<V: Vector>(
        &self,
        column: usize,
        words: &Range<usize>,
    ) -> [ExtraRows<'_>; MAX_VECTORS] {
        let mut found = NO_EXTRA_ROWS;
        for (found, own) in
            found.iter_mut().zip(self.extras.iter().skip(column / V::LANES)).take(V::TILE_VECTORS)
        {
            let [first, end] = [words.start, words.end]
                .map(|bound| own.words.partition_point(|&word| (word as usize) < bound));
            *found = (&own.words[first..end], own.rows[2 * first * V::LANES..].as_ptr().cast());
        }
        found
    }

    /// What each column's sum needs added if A has this zero point.
    pub(crate) fn corrections(&self, zero_point: i32) -> Result<Scratch<i32>> {
        let mut corrections = Scratch::<i32>::new(self.columns)?;
        for (correction, total) in corrections.iter_mut().zip(&self.totals) {
            *correction = total.wrapping_mul(-zero_point);
        }
        Ok(corrections)
    }

    /// Fills the panels and the totals. K is padded with each column's zero point.
    fn interleave<const N: usize>(
        &mut self,
        source: Bytes,
        row_start: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (Matrix { elements, strides, .. }, words) = (source.matrix, self.words());
        let mut bytes = Buffer::zeroed(words.saturating_mul(self.zero_points.len() / 2).saturating_mul(N))?;
        let (all, _) = bytes.as_mut_slice::<i8>().as_chunks_mut::<N>();
        self.totals = vec![0; self.columns];
        for first in (0..self.columns).step_by(self.isa.tile_width()) {
            let width = self.width(first);
            let used = width.min(self.columns - first);
            let (zero_points, totals) = (&self.zero_points[2 * first..], &mut self.totals[first..][..used]);
            for (word, target) in all[first * words..][..width * words].chunks_exact_mut(width).enumerate() {
                let starts: [_; N] = std::array::from_fn(|place| {
                    Some(word * N + place).filter(|&row| row < self.depth).map(&row_start)
                });
                for (column, (target, total)) in target.iter_mut().zip(&mut *totals).enumerate() {
                    let (at, zero) = ((first + column) * strides[1], zero_points[2 * column]);
                    *target = starts
                        .map(|start| start.map_or(zero, |start| source.as_signed(elements[start + at])));
                    *total = total
                        .wrapping_add(target.iter().map(|&code| i32::from(code) - i32::from(zero)).sum());
                }
            }
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Chooses a use of `pmaddubsw`, and makes it exact. Returns false if S16S16 would be faster.
    fn avoid_saturation(&mut self) -> bool {
        let (words, tile_width) = (self.words(), self.isa.tile_width());
        let (pairs, _) = self.bytes.as_mut_slice::<i8>().as_chunks_mut::<2>();
        let panel_len = (2 * words * tile_width).max(1);
        with_vector!(self.isa, V => {
            let vector_len = 2 * V::LANES;
            self.dot = choose_dot(pairs.chunks(panel_len).map(|panel| (panel, panel.len() / words)), vector_len);
            for panel in pairs.chunks_mut(panel_len).filter(|_| self.dot != Dot::S16S16) {
                let row_len = panel.len() / words;
                for first in (0..row_len).step_by(vector_len) {
                    self.extras.push(Extras::take(panel, row_len, first..first + vector_len, self.dot));
                }
            }
        });
        self.dot != Dot::S16S16
    }
}
