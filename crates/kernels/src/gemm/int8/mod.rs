//! Exact 8-bit GEMM with zero points.
//!
//! The micro-kernel multiplies A's codes as they are, and sums them in a tile of `i32` that stays in cache. The store of
//! that tile corrects for A's zero point, and scales, activates and requantises.

mod driver;
pub(crate) mod microkernel;
mod pack;
mod requantize;
mod saturation;
#[cfg(test)]
mod tests;

pub use pack::PackedInt8;
pub(crate) use requantize::Output;
pub use requantize::{Grid, Requantization, Residual, Sums};
use sardonyx_tensor::Result;

use super::{Matrix, Rows, Starts};
use crate::Cpu;

/// The bits of `u8` or `i8` elements, with their zero points.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub matrix: Matrix<'a, u8>,
    pub signed: bool,
    /// The zero points: none, one for the matrix, or one for each row of A or column of B.
    pub zero_points: &'a [u8],
}

impl<'a> Bytes<'a> {
    /// Shifts unsigned values into the signed range. Zero points shift too, so `value - zero point` is unchanged.
    #[inline(always)]
    pub(crate) fn as_signed(&self, bits: u8) -> i8 {
        (bits ^ if self.signed { 0 } else { 0x80 }).cast_signed()
    }

    /// The bits of the zero point of a row of A or a column of B.
    pub(crate) fn zero_point(&self, line: usize) -> u8 {
        match self.zero_points {
            [] => 0,
            [only] => *only,
            each => each[line],
        }
    }

    pub(crate) fn codes(&self, line: usize) -> Codes<'a> {
        Codes { elements: self.matrix.elements, signed: self.signed, zero_point: self.zero_point(line) }
    }
}

/// An A or an image with one zero point.
#[derive(Clone, Copy)]
pub(crate) struct Codes<'a> {
    pub elements: &'a [u8],
    pub signed: bool,
    pub zero_point: u8,
}

impl Codes<'_> {
    /// The bits to flip for a kernel that reads signed or unsigned codes, and the zero point that they then have.
    pub fn read_as(&self, signed: bool) -> (u8, i32) {
        let flip = if self.signed == signed { 0 } else { 0x80 };
        let bits = self.zero_point ^ flip;
        (flip, if signed { bits.cast_signed().into() } else { bits.into() })
    }
}

/// Multiplies a row-major `left` by `right`, after subtracting their zero points. Sums wrap at 32 bits.
pub fn gemm_int8(
    cpu: Cpu,
    left: Bytes,
    right: &PackedInt8,
    stages: Requantization,
    sums: Sums,
) -> Result<()> {
    let (Matrix { rows: count, columns: depth, strides, .. }, columns) = (left.matrix, right.columns());
    assert!(depth == right.rows() && strides == [depth, 1]);
    let output = Output::new(stages, sums, columns);
    // SAFETY: the rows do not overlap.
    let multiply = |cpu, codes, rows: &Rows| unsafe { right.multiply(cpu, codes, rows, &output, 0) };
    if left.zero_points.len() <= 1 {
        return multiply(cpu, left.codes(0), &Rows::dense(count, depth, columns));
    }
    // The rows that share a zero point are one product.
    let mut alike = vec![Vec::new(); 256];
    (0..count).for_each(|row| alike[usize::from(left.zero_point(row))].push(row));
    alike.iter().filter(|rows| !rows.is_empty()).try_for_each(|rows| {
        let starts = rows.iter().map(|row| [depth, columns].map(|stride| (row * stride) as isize)).collect();
        multiply(
            cpu,
            left.codes(rows[0]),
            &Rows { starts: Starts::List(starts), ..Rows::dense(0, depth, columns) },
        )
    })
}
