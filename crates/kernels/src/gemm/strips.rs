//! Products with weights stored in fewer bits than `f32`, packed in strips (panels two vectors wide).
//!
//! With one row of A, as in decoding, the [GEMV](super::gemv) widens the weights in registers.
//! With more rows, B is unpacked to `f32` one K block at a time.

use std::ops::Range;

use sardonyx_tensor::Result;

use super::driver::PackedB;
use super::gemv::{self, Gemv};
use super::{Epilogue, Sweep, multiply_rows};
use crate::simd::Vector;
use crate::{Cpu, Isa};

/// The width of a strip in vectors. It is small so that small matrices split evenly among threads.
pub const STRIP: usize = 2;

/// The prefetch distance in bytes. Hardware prefetchers stop at page boundaries.
pub const AHEAD: usize = 4096;

pub trait Strips: Gemv {
    /// Whether the GEMV may be used.
    fn has_gemv(&self) -> bool {
        true
    }

    /// As [`PackedB::is_finite`]. If so, [`unpack`](Self::unpack) must take any rows.
    fn is_finite(&self) -> bool {
        false
    }

    /// As [`PackedB::address`].
    fn address(&self, _column: usize, _row: usize) -> Option<*const f32> {
        None
    }

    /// Unpacks the first `vectors` vectors of a strip's `rows` to `f32`, with a row stride of `stride`.
    fn unpack<V: Vector>(
        &self,
        strip: usize,
        vectors: usize,
        rows: Range<usize>,
        scratch: &mut [f32],
        stride: usize,
    );
}

/// `output = epilogue(left * right)`, where `left` and `output` are row-major.
pub fn multiply(
    cpu: Cpu,
    left: &[f32],
    right: &impl Strips,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let (_, _, columns, _) = right.strips();
    if output.len() != columns || !right.has_gemv() {
        let right = Unpacked(right);
        return multiply_rows(cpu, left, &right.dense_rows(output), &right, epilogue, output);
    }
    gemv::multiply(cpu, left, right, Sweep::Once, epilogue, output);
    Ok(())
}

struct Unpacked<'a, S>(&'a S);

impl<S: Strips> PackedB for Unpacked<'_, S> {
    fn unpacks(&self) -> bool {
        true
    }

    #[inline]
    fn is_finite(&self) -> bool {
        self.0.is_finite()
    }

    fn layout(&self) -> (Isa, usize, usize) {
        let (isa, depth, columns, _) = self.0.strips();
        (isa, depth, columns)
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        self.0.address(column, row)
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
        for at in (0..width).step_by(STRIP * V::LANES) {
            let (strip, vectors) = ((column + at) / (STRIP * V::LANES), STRIP.min((width - at) / V::LANES));
            self.0.unpack::<V>(strip, vectors, row..row + count, &mut scratch[at..], width);
        }
        scratch
    }
}
