//! Exact products of 8-bit matrices.
//!
//! Both sides are widened to 16 bits, less their zero points, and summed in pairs into 32. The faster
//! instruction that multiplies bytes directly saturates at 16 bits, so it is not used. Weights stay
//! 8-bit in memory, and are widened a pass at a time.

use sardonyx_tensor::{Buffer, Result};

use super::driver::{Product, Right, Rows};
use super::tile::{Arithmetic, Ending};
use super::{Epilogue, Matrix};
use crate::simd::{Vector, with_vector};
use crate::threads::Disjoint;
use crate::{Cpu, Isa, Scratch};

/// The bits of `u8` or `i8` elements, with their zero points.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub matrix: Matrix<'a, u8>,
    pub signed: bool,
    /// None, one for all, or one for each row of a left side or each column of a right side.
    pub zero_points: &'a [u8],
}

impl Bytes<'_> {
    /// Shifts unsigned values into the signed range, which leaves differences as they were.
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

/// Panels in which each column has the bytes of two rows side by side.
pub struct PackedBytes {
    bytes: Buffer,
    /// Each column's, twice.
    zero_points: Vec<i8>,
    depth: usize,
    columns: usize,
    isa: Isa,
}

impl PackedBytes {
    pub fn new(isa: Isa, source: Bytes) -> Result<Self> {
        let Matrix { elements, rows: depth, columns, strides } = source.matrix;
        let (pairs, padded) = (depth.div_ceil(2), columns.next_multiple_of(isa.lanes()));
        let mut bytes = Buffer::zeroed_for::<[i8; 2]>(pairs.saturating_mul(padded))?;
        for first in (0..columns).step_by(isa.tile_width()) {
            let width = isa.tile_width().min(padded - first);
            let panel = &mut bytes.as_mut_slice::<[i8; 2]>()[first * pairs..][..width * pairs];
            for (pair, target) in panel.chunks_exact_mut(width).enumerate() {
                // Past an odd depth any row will do, because the left side is zero there.
                let rows = [2 * pair, (2 * pair + 1).min(depth - 1)].map(|row| &elements[row * strides[0]..]);
                for (target, column) in target.iter_mut().zip(first..columns) {
                    *target = rows.map(|row| source.as_signed(row[column * strides[1]]));
                }
            }
        }
        let zero_points =
            (0..2 * padded).map(|at| if at / 2 < columns { source.zero_point(at / 2) } else { 0 });
        Ok(Self { bytes, zero_points: zero_points.collect(), depth, columns, isa })
    }

    pub fn rows(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.columns
    }
}

/// Where the sums go.
pub enum Sums<'a> {
    Exact(&'a mut [i32]),
    /// Converted to floats, and put through an epilogue.
    Scaled(Epilogue<'a>, &'a mut [f32]),
}

struct Widened<'a>(&'a PackedBytes, Ending);

impl Right for Widened<'_> {
    const ARITHMETIC: Arithmetic = Arithmetic::Pairs;
    const UNPACKS: bool = true;

    fn layout(&self) -> (Isa, usize, usize) {
        (self.0.isa, self.0.depth.div_ceil(2), self.0.columns)
    }

    #[inline(always)]
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        count: usize,
        room: &'s mut [f32],
    ) -> &'s [f32] {
        let bytes = &self.0.bytes.as_slice::<i8>()[2 * (column * self.layout().1 + row * width)..]
            [..2 * count * width];
        let zero_points = &self.0.zero_points[2 * column..][..2 * width];
        for (target, source) in room.chunks_exact_mut(width).zip(bytes.chunks_exact(2 * width)) {
            let sources = source.chunks_exact(2 * V::LANES).zip(zero_points.chunks_exact(2 * V::LANES));
            for (target, (source, zero_points)) in target.chunks_exact_mut(V::LANES).zip(sources) {
                V::prefetch(source.as_ptr().wrapping_add(4096).cast());
                // SAFETY: both chunks have the bytes of one vector.
                unsafe { V::read_i8(source.as_ptr()).sub_i16(V::read_i8(zero_points.as_ptr())) }
                    .store(target);
            }
        }
        room
    }

    fn ending(&self) -> Ending {
        self.1
    }
}

/// Multiplies a row-major `left` by `right`, each less its zero points. Sums wrap at 32 bits.
pub fn multiply_bytes(cpu: Cpu, left: Bytes, right: &PackedBytes, sums: Sums) -> Result<()> {
    let Matrix { elements, rows: count, columns: depth, strides } = left.matrix;
    assert!(depth == right.depth && strides == [depth, 1]);
    let pairs = depth.div_ceil(2);
    let mut words = Scratch::<f32>::new(count * pairs)?;
    cpu.threads.for_rows(&mut words, pairs, pairs / 2, |rows, words| {
        with_vector!(cpu.isa, V => {
            for (row, words) in rows.zip(words.chunks_exact_mut(pairs)) {
                let (target, zero_point) = (bytemuck::cast_slice_mut::<f32, i16>(words), i16::from(left.zero_point(row)));
                target[2 * pairs - 1] = 0;
                for (target, &bits) in target.iter_mut().zip(&elements[row * depth..][..depth]) {
                    *target = i16::from(left.as_signed(bits)) - zero_point;
                }
            }
        });
        Ok(())
    })?;
    let (ending, epilogue, output) = match sums {
        Sums::Exact(output) => (Ending::Raw, Epilogue::default(), bytemuck::cast_slice_mut(output)),
        Sums::Scaled(epilogue, output) => (Ending::Epilogue, epilogue, output),
    };
    let (rows, right) = (Rows::dense(count, pairs, right.columns), Widened(right, ending));
    let product =
        Product { left: &words, rows: &rows, right: &right, epilogue, output: &Disjoint::new(output) };
    // SAFETY: dense rows do not overlap, and the output is borrowed exclusively.
    unsafe { product.run(cpu) }
}
