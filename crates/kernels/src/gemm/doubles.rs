//! GEMM with prepacked `f64` weights. Their panels are those of a matrix with two words in place of each element.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_tensor::Result;

use super::microkernel::{Arithmetic, StoreMode};
use super::{Epilogue, Matrix, PackedB, PackedMatrix, Rows, multiply_rows};
use crate::simd::Vector;
use crate::{Cpu, Isa};

pub struct PackedDoubles(PackedMatrix);

impl PackedDoubles {
    /// `elements` is row-major.
    pub fn new(cpu: Cpu, elements: &[f64], [depth, columns]: [usize; 2]) -> Result<Self> {
        PackedMatrix::new(cpu, Matrix::row_major(cast_slice(elements), depth, 2 * columns)).map(Self)
    }

    pub fn size_in_bytes(&self) -> usize {
        self.0.size_in_bytes()
    }

    /// `output = left * self`, where `left` and `output` are row-major.
    pub fn multiply(&self, cpu: Cpu, left: &[f64], output: &mut [f64]) -> Result<()> {
        let ((_, depth, words), output) = (self.layout(), cast_slice_mut(output));
        let rows = Rows::strided(output.len() / words, depth, 2 * depth, words);
        multiply_rows(cpu, cast_slice(left), &rows, self, Epilogue::default(), output)
    }
}

impl PackedB for PackedDoubles {
    fn arithmetic(&self) -> Arithmetic {
        Arithmetic::Double
    }

    fn layout(&self) -> (Isa, usize, usize) {
        self.0.panels().layout()
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        self.0.panels().address(column, row)
    }

    fn store_mode(&self) -> StoreMode {
        StoreMode::Raw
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
        self.0.panels().rows_from(column, width, row)
    }
}
