//! GEMV and GEMM for weights stored in fewer bits than `f32`, packed in strips (panels two vectors wide).
//!
//! With one row of A, as in decoding, each weight is used once and the GEMV is memory-bound, so it widens the weights
//! in registers. With more rows, B is unpacked to `f32` one K block at a time.

use std::ops::Range;

use sardonyx_tensor::Result;

use super::driver::PackedB;
use super::{Epilogue, EpilogueRegisters, multiply_rows};
use crate::simd::{Vector, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Isa};

/// The width of a strip in vectors. It is small so that small matrices split evenly among threads.
pub const STRIP: usize = 2;

/// The prefetch distance in bytes. Hardware prefetchers stop at page boundaries.
pub const AHEAD: usize = 4096;

pub trait Strips: Sync {
    /// The ISA that the weights were packed for, K and N.
    fn layout(&self) -> (Isa, usize, usize);

    /// Whether the GEMV path, `gemv`, may be called.
    fn has_gemv(&self) -> bool {
        true
    }

    /// As [`PackedB::address`].
    fn address(&self, _column: usize, _row: usize) -> Option<*const f32> {
        None
    }

    fn gemv<V: Vector>(&self, left: &[f32], strip: usize) -> [V; STRIP];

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
    let (isa, depth, columns) = right.layout();
    if output.len() != columns || !right.has_gemv() {
        let right = Unpacked(right);
        return multiply_rows(cpu, left, &right.dense_rows(output), &right, epilogue, output);
    }
    epilogue.check(columns, columns);
    let (width, left, output) = (STRIP * isa.lanes(), &left[..depth], Disjoint::new(output));
    let (threads, strips) = (cpu.threads.for_work(depth * columns / 4), columns.div_ceil(width));
    let parts = (2 * threads.task_count()).min(strips);
    threads.for_each(parts, |part| {
        let own = share(strips, parts, part);
        // SAFETY: the one row is the whole output, and no other task has these columns.
        with_vector!(isa, V => unsafe {
            for strip in own.clone() {
                let sums = right.gemv::<V>(left, strip);
                for (column, sums) in (strip * width..columns).step_by(V::LANES).zip(sums) {
                    EpilogueRegisters::<V>::new(&epilogue, output.as_ptr(), column, columns).write(sums, 0);
                }
            }
            if let Some(activation) = epilogue.late_activation() {
                activation.apply(isa, output.slice(own.start * width..columns.min(own.end * width)));
            }
        });
    });
    Ok(())
}

struct Unpacked<'a, S>(&'a S);

impl<S: Strips> PackedB for Unpacked<'_, S> {
    fn unpacks(&self) -> bool {
        true
    }

    fn layout(&self) -> (Isa, usize, usize) {
        self.0.layout()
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
