//! GEMM with the processor's bfloat16 products. A word of A or B holds two neighbours along K, and sums are `f32`.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_tensor::{DType, Result, bf16};

use super::microkernel::Arithmetic;
use super::{Epilogue, Matrix, PackedB, PackedMatrix, multiply_rows};
use crate::cast::cast_slices;
use crate::simd::Vector;
use crate::{Cpu, Isa, Scratch};

pub struct PackedBFloat16 {
    pairs: PackedMatrix,
    depth: usize,
}

impl PackedBFloat16 {
    /// `elements` is row-major. Returns `None` unless all are bfloat16 exactly, and the processor has the product.
    pub fn new(cpu: Cpu, elements: &[f32], [depth, columns]: [usize; 2]) -> Result<Option<Self>> {
        let lower_bits = || elements.iter().fold(0, |bits, x| bits | x.to_bits() as u16);
        if !cpu.isa.has_bf16_dot() || elements.is_empty() || lower_bits() != 0 {
            return Ok(None);
        }
        let mut words = Scratch::<u32>::new(depth.div_ceil(2) * columns)?;
        for (words, rows) in words.chunks_exact_mut(columns).zip(elements.chunks(2 * columns)) {
            words.iter_mut().zip(rows).for_each(|(word, first)| *word = first.to_bits() >> 16);
            words.iter_mut().zip(&rows[columns..]).for_each(|(word, second)| *word |= second.to_bits());
        }
        let pairs = Matrix::row_major(cast_slice(&words), depth.div_ceil(2), columns);
        Ok(Some(Self { pairs: PackedMatrix::new(cpu, pairs)?, depth }))
    }

    pub fn size_in_bytes(&self) -> usize {
        self.pairs.size_in_bytes()
    }

    /// `output = epilogue(left * self)`, where `left` is first rounded to bfloat16. Both are row-major.
    pub fn multiply(&self, cpu: Cpu, left: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        let (rows, stride) = (left.len() / self.depth, self.depth.next_multiple_of(2));
        let mut words = Scratch::<f32>::new(rows * stride / 2)?;
        let halves: &mut [bf16] = cast_slice_mut(&mut words);
        cast_slices(
            cpu,
            DType::F32,
            cast_slice(left),
            DType::BF16,
            cast_slice_mut(&mut halves[..left.len()]),
        )?;
        // An odd row is padded with a zero, since any other number could be NaN.
        for row in (0..rows).rev().filter(|_| stride > self.depth) {
            halves.copy_within(row * self.depth..(row + 1) * self.depth, row * stride);
            halves[row * stride + self.depth] = bf16::ZERO;
        }
        multiply_rows(cpu, &words, &self.dense_rows(output), self, epilogue, output)
    }
}

impl PackedB for PackedBFloat16 {
    fn arithmetic(&self) -> Arithmetic {
        Arithmetic::BFloat16
    }

    fn layout(&self) -> (Isa, usize, usize) {
        self.pairs.panels().layout()
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        self.pairs.panels().address(column, row)
    }

    #[inline(always)]
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        _: usize,
        _: &'s mut [f32],
    ) -> &'s [f32] {
        self.pairs.panels().rows_from(column, width, row)
    }
}
