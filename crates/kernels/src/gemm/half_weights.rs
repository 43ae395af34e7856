//! GEMM with B stored in half precision, for `f32` weights that are all exactly bfloat16 or float16, as those of a
//! model trained in that type are. This losslessly halves their memory and bandwidth.

use std::convert::identity;
use std::ops::Range;

use sardonyx_tensor::{Buffer, Result};

use super::gemv::{Gemv, STREAMS, Sums, sum_streams};
use super::strips::{self, AHEAD, STRIP, Strips};
use super::{Epilogue, Matrix};
use crate::simd::{F16_BIAS, Vector, unrolled, with_vector};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
enum Format {
    BF16,
    F16,
}

impl Format {
    /// Encodes `x` in 16 bits. If the format cannot represent `x`, the bits decode to a different number.
    #[inline(always)]
    fn encode(self, x: f32) -> u16 {
        const LARGEST_F16: f32 = 65504.0;
        let upper = (x.to_bits() >> 16) as u16;
        match self {
            Self::BF16 => upper,
            Self::F16 => {
                upper & 0x8000 | ((x.abs().min(LARGEST_F16) * F16_BIAS.recip()).to_bits() >> 13) as u16
            }
        }
    }

    #[inline(always)]
    fn decode(self, bits: u16) -> f32 {
        let bits = u32::from(bits);
        f32::from_bits(match self {
            Self::BF16 => bits << 16,
            Self::F16 => (f32::from_bits((bits & 0x7fff) << 13) * F16_BIAS).to_bits() | (bits & 0x8000) << 16,
        })
    }

    #[inline(always)]
    fn holds(self, x: f32) -> bool {
        x.to_bits() == self.decode(self.encode(x)).to_bits()
    }

    /// # Safety
    /// A vector's worth of elements must be readable.
    #[inline(always)]
    unsafe fn read<V: Vector>(self, from: *const u16) -> V {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::BF16 => V::read_bf16(from),
                Self::F16 => V::read_f16(from),
            }
        }
    }
}

pub struct PackedHalf {
    words: Buffer,
    format: Format,
    is_finite: bool,
    depth: usize,
    columns: usize,
    isa: Isa,
}

impl PackedHalf {
    /// Returns `None` unless one 16-bit format holds every element exactly. The matrix must be row-major.
    pub fn new(cpu: Cpu, matrix: Matrix<f32>) -> Result<Option<Self>> {
        /// The rows packed at once, so that reads and writes are both long and sequential.
        const BAND: usize = 16;
        let (Matrix { elements, rows: depth, columns, strides }, isa) = (matrix, cpu.isa);
        assert!(strides == [columns, 1]);
        let holds = |format: &Format| {
            let holds_all = |some: &[f32]| with_vector!(isa, V => some.iter().fold(true, |all, &x| all & format.holds(x)));
            elements.chunks(4096).all(holds_all)
        };
        let Some(format) = [Format::BF16, Format::F16].into_iter().find(holds) else { return Ok(None) };
        let width = STRIP * isa.lanes();
        let mut words = Buffer::zeroed_for::<u16>(depth * columns.next_multiple_of(width))?;
        let all = words.as_mut_slice::<u16>();
        with_vector!(isa, V => {
            for band in (0..depth).step_by(BAND) {
                for first in (0..columns).step_by(width) {
                    for row in band..depth.min(band + BAND) {
                        let source = &elements[row * columns..][first..columns.min(first + width)];
                        for (target, &x) in all[first * depth + row * width..].iter_mut().zip(source) {
                            *target = format.encode(x);
                        }
                    }
                }
            }
        });
        // Only bfloat16 can hold other numbers, and it has the exponent of `f32`.
        let is_finite = matches!(format, Format::F16)
            || with_vector!(isa, V => all.iter().fold(true, |all, bits| all & (bits & 0x7f80 != 0x7f80)));
        Ok(Some(Self { words, format, is_finite, depth, columns, isa }))
    }

    pub fn size_in_bytes(&self) -> usize {
        self.words.len()
    }

    /// Reads one column back.
    pub fn column(&self, column: usize, values: &mut [f32]) {
        let width = STRIP * self.isa.lanes();
        let words = self.words.as_slice()[column / width * width * self.depth + column % width..]
            .iter()
            .step_by(width);
        values.iter_mut().zip(words).for_each(|(value, &bits)| *value = self.format.decode(bits));
    }

    /// `output = epilogue(left * self)`, where `left` and `output` are row-major.
    pub fn multiply(&self, cpu: Cpu, left: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        strips::multiply(cpu, left, self, epilogue, output)
    }

    #[inline(always)]
    fn strip<V: Vector>(&self, strip: usize) -> &[u16] {
        let len = self.depth * STRIP * V::LANES;
        &self.words.as_slice()[strip * len..][..len]
    }
}

impl Gemv for PackedHalf {
    fn strips(&self) -> (Isa, usize, usize, usize) {
        (self.isa, self.depth, self.columns, STRIP * self.isa.lanes())
    }

    #[inline(always)]
    fn sums<V: Vector>(&self, left: &[f32], strips: &[usize]) -> Sums<V> {
        assert!(left.len() == self.depth);
        let mut starts = [std::ptr::null(); STREAMS];
        unrolled!(stream < STREAMS => starts[stream] = self.strip::<V>(strips[stream.min(strips.len() - 1)]).as_ptr());
        let sums = identity(
            #[inline(always)]
            |format: Format| {
                // SAFETY: each strip has these rows and vectors.
                sum_streams(
                    left,
                    STRIP,
                    #[inline(always)]
                    |stream, k, vector| unsafe {
                        format.read::<V>(starts[stream].add((k * STRIP + vector) * V::LANES))
                    },
                )
            },
        );
        match self.format {
            Format::BF16 => sums(Format::BF16),
            Format::F16 => sums(Format::F16),
        }
    }
}

impl Strips for PackedHalf {
    fn is_finite(&self) -> bool {
        self.is_finite
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        let first = column * self.depth + row * STRIP * self.isa.lanes();
        Some(self.words.as_slice::<u16>().as_ptr().wrapping_add(first).cast())
    }

    #[inline(always)]
    fn unpack<V: Vector>(
        &self,
        strip: usize,
        vectors: usize,
        rows: Range<usize>,
        scratch: &mut [f32],
        stride: usize,
    ) {
        let width = STRIP * V::LANES;
        let source = self.strip::<V>(strip)[rows.start * width..rows.end * width].chunks_exact(width);
        for (words, target) in source.zip(scratch.chunks_mut(stride)) {
            if V::TILE_VECTORS > STRIP {
                V::prefetch(words.as_ptr().wrapping_byte_add(AHEAD).cast());
            }
            for (words, target) in
                words.chunks_exact(V::LANES).zip(target.chunks_exact_mut(V::LANES)).take(vectors)
            {
                // SAFETY: the chunk is one vector's worth.
                unsafe { self.format.read::<V>(words.as_ptr()) }.store(target);
            }
        }
    }
}
