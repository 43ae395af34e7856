//! Exact int8 GEMM with zero points: VNNI, U8S8 (`pmaddubsw`) or S16S16 (`pmaddwd`).
//!
//! Without VNNI, x86's byte dot product saturates at 16 bits, so U8S8 is used only for weights too small to saturate
//! it. Otherwise S16S16 subtracts the zero points and widens A and B to 16 bits. B stays 8-bit in memory, and is
//! widened one K block at a time.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_tensor::{Buffer, Result};

use super::microkernel::{Arithmetic, StoreMode};
use super::{Epilogue, Matrix, multiply_rows};
use super::{PackedB, Rows};
use crate::simd::{Vector, with_vector};
use crate::{Cpu, Isa, Scratch};

/// The bits of `u8` or `i8` elements, with their zero points.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub matrix: Matrix<'a, u8>,
    pub signed: bool,
    /// The zero points: none, one for the matrix, or one for each row of A or column of B.
    pub zero_points: &'a [u8],
}

impl Bytes<'_> {
    /// Shifts unsigned values into the signed range. Zero points shift too, so `value - zero point` is unchanged.
    #[inline(always)]
    fn as_signed(&self, bits: u8) -> i8 {
        (bits ^ if self.signed { 0 } else { 0x80 }).cast_signed()
    }

    #[inline(always)]
    fn zero_point(&self, index: usize) -> i8 {
        self.as_signed(match self.zero_points {
            [] => 0,
            [only] => *only,
            each => each[index],
        })
    }
}

/// An int8 B, packed into panels. Each column interleaves the bytes of two (S16S16) or four consecutive rows.
pub struct PackedInt8 {
    bytes: Buffer,
    arithmetic: Arithmetic,
    /// S16S16 only: each column's zero point, stored twice to match the interleaved rows.
    zero_points: Vec<i8>,
    /// U8S8 and VNNI only: the column sums, which correct for A's zero point.
    totals: Vec<i32>,
    depth: usize,
    /// The rows of B that match one run of A. Each run is padded to whole 32-bit words.
    run_len: usize,
    columns: usize,
    isa: Isa,
}

/// The output of an integer GEMM.
pub enum Sums<'a> {
    Exact(&'a mut [i32]),
    /// The `i32` sums are converted to `f32` and go through an epilogue.
    Scaled(Epilogue<'a>, &'a mut [f32]),
}

impl PackedInt8 {
    pub fn new(isa: Isa, source: Bytes) -> Result<Self> {
        Self::gather(isa, source, source.matrix.rows, |row| row * source.matrix.strides[0])
    }

    /// Packs the B whose rows start at `row_start(row)`, for an A that is read in runs of `run_len`.
    pub(crate) fn gather(
        isa: Isa,
        source: Bytes,
        run_len: usize,
        row_start: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let Matrix { rows: depth, columns, .. } = source.matrix;
        let padded = columns.next_multiple_of(isa.lanes());
        let zero_points: Vec<i8> =
            (0..2 * padded).map(|at| if at / 2 < columns { source.zero_point(at / 2) } else { 0 }).collect();
        let packed = |bytes, arithmetic, totals, zero_points| Self {
            bytes,
            arithmetic,
            zero_points,
            totals,
            depth,
            run_len,
            columns,
            isa,
        };
        if with_vector!(isa, V => V::HAS_U8S8) && zero_points.iter().all(|&zero| zero == 0) {
            let bytes = interleave::<4>(isa, source, run_len, &row_start)?;
            let arithmetic = if isa.has_vnni() { Arithmetic::Vnni } else { Arithmetic::U8S8 };
            if isa.has_vnni() || never_saturates(bytes.as_slice()) {
                let totals = column_totals(isa, bytes.as_slice(), padded);
                return Ok(packed(bytes, arithmetic, totals, Vec::new()));
            }
        }
        Ok(packed(
            interleave::<2>(isa, source, run_len, &row_start)?,
            Arithmetic::S16S16,
            Vec::new(),
            zero_points,
        ))
    }

    pub fn rows(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of 32-bit words in a run.
    pub(crate) fn run_words(&self) -> usize {
        self.run_len.div_ceil(if self.arithmetic == Arithmetic::S16S16 { 2 } else { 4 })
    }

    /// Converts A, one run to a row, into the micro-kernel's 32-bit words. Also returns the word for zero padding.
    pub(crate) fn words_of(&self, cpu: Cpu, left: Bytes) -> Result<(Scratch<f32>, f32)> {
        let Matrix { elements, rows: count, columns: len, strides } = left.matrix;
        assert!(len == self.run_len && strides == [len, 1]);
        let (run_words, is_wide) = (self.run_words(), self.arithmetic == Arithmetic::S16S16);
        let mut words = Scratch::<f32>::new(count * run_words)?;
        cpu.threads.for_rows(&mut words, run_words, run_words / 2, |rows, words| {
            with_vector!(cpu.isa, V => {
                for (row, words) in rows.zip(words.chunks_exact_mut(run_words)) {
                    let (source, zero_point) = (&elements[row * len..][..len], i16::from(left.zero_point(row)));
                    words[run_words - 1] = 0.0;
                    if is_wide {
                        for (target, &bits) in cast_slice_mut::<_, i16>(words).iter_mut().zip(source) {
                            *target = i16::from(left.as_signed(bits)) - zero_point;
                        }
                    } else {
                        for (target, &bits) in cast_slice_mut::<_, u8>(words).iter_mut().zip(source) {
                            *target = unsigned(left.as_signed(bits));
                        }
                    }
                }
            });
            Ok(())
        })?;
        Ok((words, if is_wide { 0.0 } else { f32::from_ne_bytes([unsigned(left.zero_point(0)); 4]) }))
    }

    /// Multiplies an A that [`Self::words_of`] converted. `zeros` is the padding word, which holds A's zero point.
    pub(crate) fn multiply(
        &self,
        cpu: Cpu,
        words: &[f32],
        zeros: f32,
        rows: &Rows,
        sums: Sums,
    ) -> Result<()> {
        let mut initial_accumulators = Scratch::<i32>::new(self.totals.len())?;
        let zero_point = i32::from(zeros.to_ne_bytes()[0]);
        initial_accumulators
            .iter_mut()
            .zip(&self.totals)
            .for_each(|(sum, total)| *sum = total.wrapping_mul(-zero_point));
        let (store_mode, epilogue, output) = match sums {
            Sums::Exact(output) => (StoreMode::Raw, Epilogue::default(), cast_slice_mut(output)),
            Sums::Scaled(epilogue, output) => (StoreMode::Epilogue, epilogue, output),
        };
        let right =
            Operand { packed: self, store_mode, initial_accumulators: cast_slice(&initial_accumulators) };
        multiply_rows(cpu, words, rows, &right, epilogue, output)
    }
}

#[inline(always)]
fn unsigned(value: i8) -> u8 {
    value.cast_unsigned() ^ 0x80
}

/// Packs signed bytes into panels, interleaving `N` rows. The end of each run is padded with zeros.
fn interleave<const N: usize>(
    isa: Isa,
    source: Bytes,
    run_len: usize,
    row_start: impl Fn(usize) -> usize,
) -> Result<Buffer> {
    let Matrix { elements, rows: depth, columns, strides } = source.matrix;
    let (run_words, padded) = (run_len.div_ceil(N), columns.next_multiple_of(isa.lanes()));
    let words = depth / run_len.max(1) * run_words;
    let mut bytes = Buffer::zeroed(words.saturating_mul(padded).saturating_mul(N))?;
    let (all, _) = bytes.as_mut_slice::<i8>().as_chunks_mut::<N>();
    for first in (0..columns).step_by(isa.tile_width()) {
        let width = isa.tile_width().min(padded - first);
        let used = width.min(columns - first);
        for (word, target) in all[first * words..][..width * words].chunks_exact_mut(width).enumerate() {
            let (run, within) = (word / run_words, word % run_words * N);
            for place in 0..N.min(run_len - within) {
                let row = &elements[row_start(run * run_len + within + place) + first * strides[1]..];
                for (column, target) in target[..used].iter_mut().enumerate() {
                    target[place] = source.as_signed(row[column * strides[1]]);
                }
            }
        }
    }
    Ok(bytes)
}

/// Whether each pair's dot product with any two `u8` fits an `i16`, so that `pmaddubsw` cannot saturate.
fn never_saturates(pairs: &[[i8; 2]]) -> bool {
    let reach = |&[a, b]: &[i8; 2]| (i16::from(a) + i16::from(b)).abs();
    pairs.iter().map(reach).max() <= Some(i16::MAX / i16::from(u8::MAX))
}

fn column_totals(isa: Isa, quads: &[[i8; 4]], padded: usize) -> Vec<i32> {
    let (mut totals, words) = (vec![0i32; padded], quads.len() / padded.max(1));
    for (totals, panel) in
        totals.chunks_mut(isa.tile_width()).zip(quads.chunks((isa.tile_width() * words).max(1)))
    {
        for row in panel.chunks_exact(totals.len()) {
            for (total, quad) in totals.iter_mut().zip(row) {
                *total = total.wrapping_add(quad.iter().copied().map(i32::from).sum());
            }
        }
    }
    totals
}

struct Operand<'a> {
    packed: &'a PackedInt8,
    store_mode: StoreMode,
    initial_accumulators: &'a [f32],
}

impl PackedB for Operand<'_> {
    fn arithmetic(&self) -> Arithmetic {
        self.packed.arithmetic
    }

    fn unpacks(&self) -> bool {
        self.packed.arithmetic == Arithmetic::S16S16
    }

    fn layout(&self) -> (Isa, usize, usize) {
        let PackedInt8 { isa, depth, run_len, columns, .. } = *self.packed;
        (isa, depth / run_len.max(1) * self.packed.run_words(), columns)
    }

    #[inline(always)]
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        count: usize,
        scratch: &'s mut [f32],
    ) -> &'s [f32] {
        let first = column * self.layout().1 + row * width;
        if !self.unpacks() {
            return &self.packed.bytes.as_slice()[first..];
        }
        let bytes = &self.packed.bytes.as_slice::<i8>()[2 * first..][..2 * count * width];
        let zero_points = &self.packed.zero_points[2 * column..][..2 * width];
        for (target, source) in scratch.chunks_exact_mut(width).zip(bytes.chunks_exact(2 * width)) {
            let sources = source.chunks_exact(2 * V::LANES).zip(zero_points.chunks_exact(2 * V::LANES));
            for (target, (source, zero_points)) in target.chunks_exact_mut(V::LANES).zip(sources) {
                // SAFETY: both chunks have the bytes of one vector.
                unsafe { V::read_i8(source.as_ptr()).sub_i16(V::read_i8(zero_points.as_ptr())) }
                    .store(target);
            }
        }
        scratch
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        let first = column * self.layout().1 + row * self.packed.isa.tile_width();
        let bytes_per_word = if self.unpacks() { 2 } else { 4 };
        Some(self.packed.bytes.bytes().as_ptr().wrapping_add(first * bytes_per_word).cast())
    }

    fn store_mode(&self) -> StoreMode {
        self.store_mode
    }

    fn initial_accumulators(&self) -> Option<&[f32]> {
        (!self.unpacks()).then_some(self.initial_accumulators)
    }
}

/// Multiplies a row-major `left` by `right`, after subtracting their zero points. Sums wrap at 32 bits.
pub fn gemm_int8(cpu: Cpu, left: Bytes, right: &PackedInt8, mut sums: Sums) -> Result<()> {
    let ((words, zeros), run_words, columns) = (right.words_of(cpu, left)?, right.run_words(), right.columns);
    if left.zero_points.len() <= 1 || right.arithmetic == Arithmetic::S16S16 {
        return right.multiply(cpu, &words, zeros, &Rows::dense(left.matrix.rows, run_words, columns), sums);
    }
    (0..left.matrix.rows).try_for_each(|row| {
        let own = match &mut sums {
            Sums::Exact(output) => Sums::Exact(&mut output[row * columns..]),
            Sums::Scaled(epilogue, output) => {
                Sums::Scaled(epilogue.from(0, row * columns), &mut output[row * columns..])
            }
        };
        let zeros = f32::from_ne_bytes([unsigned(left.zero_point(row)); 4]);
        right.multiply(cpu, &words[row * run_words..], zeros, &Rows::dense(1, run_words, columns), own)
    })
}
