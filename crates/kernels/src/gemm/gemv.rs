//! GEMV, the product of one row with packed weights. Each weight is used once, so memory bounds it.
//!
//! A thread reads several far-apart strips of B at once, and leaves them to the hardware prefetcher. One stream, with or
//! without software prefetches, gets about 70% of that bandwidth.

use std::convert::identity;

use super::{Epilogue, EpilogueRegisters, Panels, Sweep};
use crate::simd::{Vector, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Isa};

pub const STREAMS: usize = 4;

/// The most vectors in a strip.
const MAX_VECTORS: usize = 4;

/// The sums of the columns of each stream's strip.
pub type Sums<V> = [[V; MAX_VECTORS]; STREAMS];

/// Weights whose columns are packed in strips, each of which is one stretch of memory.
pub trait Gemv: Sync {
    /// The ISA that the weights were packed for, K, N, and the columns in a strip.
    fn strips(&self) -> (Isa, usize, usize, usize);

    /// Multiplies by one to [`STREAMS`] strips. No sum may depend on the other strips.
    fn sums<V: Vector>(&self, left: &[f32], strips: &[usize]) -> Sums<V>;
}

/// `output = epilogue(left * right)`.
pub fn multiply(
    cpu: Cpu,
    left: &[f32],
    right: &impl Gemv,
    sweep: Sweep,
    epilogue: Epilogue,
    output: &mut [f32],
) {
    let (isa, depth, columns, width) = right.strips();
    epilogue.check(columns, columns);
    let (left, output) = (&left[..depth], Disjoint::new(&mut output[..columns]));
    let (threads, strips) = (cpu.threads.for_work(depth * columns / 4), columns.div_ceil(width));
    let each = if sweep == Sweep::Once { (strips / (4 * STREAMS * threads.count())).clamp(1, 4) } else { 1 };
    let parts = if threads.count() == 1 { 1 } else { strips.min(each * threads.count()) };
    threads.for_each(parts, |part| {
        let own = share(strips, parts, part);
        let turns = own.len().div_ceil(STREAMS);
        // SAFETY: the one row is the whole output, and no other task has these columns.
        with_vector!(isa, V => unsafe {
            for turn in 0..turns {
                let first = own.start + if sweep == Sweep::Backwards { turns - 1 - turn } else { turn };
                let strips: [usize; STREAMS] = std::array::from_fn(|stream| first + stream * turns);
                let strips = &strips[..strips.partition_point(|&strip| strip < own.end)];
                for (strip, sums) in strips.iter().zip(&right.sums::<V>(left, strips)) {
                    for (column, &sums) in (strip * width..columns.min((strip + 1) * width)).step_by(V::LANES).zip(sums) {
                        EpilogueRegisters::<V>::new(&epilogue, output.as_ptr(), column, columns).write(sums, 0);
                    }
                }
            }
            if let Some(activation) = epilogue.late_activation() {
                activation.apply(isa, output.slice(own.start * width..columns.min(own.end * width)));
            }
        });
    });
}

/// Sums `left[k] * read(stream, k, vector)` for the first `vectors` of each stream, which must be a constant.
#[inline(always)]
pub fn sum_streams<V: Vector>(
    left: &[f32],
    vectors: usize,
    read: impl Fn(usize, usize, usize) -> V,
) -> Sums<V> {
    /// A long sum goes in blocks, to keep the rounding error small.
    const BLOCK: usize = 128;
    let mut totals = [[V::zero(); MAX_VECTORS]; STREAMS];
    for first in (0..left.len()).step_by(BLOCK) {
        let mut sums = [[V::zero(); MAX_VECTORS]; STREAMS];
        for (k, &factor) in (first..).zip(&left[first..left.len().min(first + BLOCK)]) {
            unrolled!(stream < STREAMS => unrolled!(vector < MAX_VECTORS => if vector < vectors {
                sums[stream][vector] = read(stream, k, vector).mul_add(V::splat(factor), sums[stream][vector]);
            }));
        }
        unrolled!(stream < STREAMS => unrolled!(vector < MAX_VECTORS => if vector < vectors {
            totals[stream][vector] = totals[stream][vector] + sums[stream][vector];
        }));
    }
    totals
}

impl Gemv for Panels<'_> {
    fn strips(&self) -> (Isa, usize, usize, usize) {
        (self.isa, self.depth, self.columns, self.isa.tile_width())
    }

    #[inline(always)]
    fn sums<V: Vector>(&self, left: &[f32], strips: &[usize]) -> Sums<V> {
        let (width, mut panels) = (V::TILE_VECTORS * V::LANES, [(self.elements.as_ptr(), 0); STREAMS]);
        // Spare streams repeat the last strip.
        unrolled!(stream < STREAMS => {
            let (elements, stride) = self.column::<V>(strips[stream.min(strips.len() - 1)] * width);
            panels[stream] = (elements[..left.len() * stride].as_ptr(), stride);
        });
        // SAFETY: each panel has these rows. A narrower one repeats its last vector.
        unsafe {
            if panels[STREAMS - 1].1 == width {
                let read = identity(
                    #[inline(always)]
                    |stream: usize, k: usize, vector: usize| {
                        V::read(panels[stream].0.add(k * width + vector * V::LANES))
                    },
                );
                return sum_streams(left, V::TILE_VECTORS, read);
            }
            let read = identity(
                #[inline(always)]
                |stream: usize, k: usize, vector: usize| {
                    let (start, stride) = panels[stream];
                    V::read(start.add(k * stride + (vector * V::LANES).min(stride - V::LANES)))
                },
            );
            sum_streams(left, V::TILE_VECTORS, read)
        }
    }
}
