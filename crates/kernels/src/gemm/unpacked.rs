//! Products of operands that are used once, in any layout: the shape picks the kernel.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_tensor::{DType, Result};

use super::microkernel::{self, StoreMode};
use super::{Epilogue, Matrix, PackedB, Rows, dots, dots_cost, multiply_rows, streamed};
use crate::copy::Region;
use crate::simd::{Float, Vector};
use crate::{Arithmetic, Cpu, Isa, Scratch};

/// Up to this many multiplications, setting up any kernel costs more than scalar loops.
const TINY: usize = 256;

/// The longest K that [`streamed`] sums accurately enough, as it has no blocks.
const LONGEST_STREAMED: usize = 8192;

/// `output = left * right`, where `output` is row-major.
pub fn multiply<T: Arithmetic>(cpu: Cpu, left: Matrix<T>, right: Matrix<T>, output: &mut [T]) -> Result<()> {
    let (rows, depth, columns) = (left.rows, left.columns, right.columns);
    assert!(right.rows == depth && output.len() == rows * columns);
    if output.len().saturating_mul(depth) <= TINY {
        for (row, sums) in output.chunks_exact_mut(columns.max(1)).enumerate() {
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum =
                    (0..depth).fold(T::ZERO, |sum, k| sum.plus(left.at(row, k).times(right.at(k, column))));
            }
        }
        return Ok(());
    }
    let streams = |left: Matrix<T>, right: Matrix<T>| {
        left.rows.min(depth) <= streamed::HEIGHT
            && right.columns >= 32
            && (right.has_dense_rows() || depth == 1)
            && depth <= LONGEST_STREAMED
    };
    // The transpose of a column is the same elements.
    if columns == 1 && streams(right.transposed(), left.transposed()) {
        return multiply(cpu, right.transposed(), left.transposed(), output);
    }
    match T::DTYPE {
        DType::F32 if !streams(left, right) => {
            of_floats::<f32>(cpu, left.cast(), right.cast(), cast_slice_mut(output))
        }
        DType::F64 if !streams(left, right) => {
            of_floats::<f64>(cpu, left.cast(), right.cast(), cast_slice_mut(output))
        }
        _ => right.with_row_major(cpu, |right| streamed::multiply(cpu, left, right, columns, output)),
    }
}

fn of_floats<T: Float>(cpu: Cpu, left: Matrix<T>, right: Matrix<T>, output: &mut [T]) -> Result<()> {
    let (rows, depth, columns, words) = (left.rows, left.columns, right.columns, size_of::<T>() / 4);
    let (lanes, by_columns) = (cpu.isa.lanes() / words, right.transposed());
    // Rearranging the result is less work than rearranging a transposed A, if B has few columns.
    if !left.has_dense_rows() && rows > columns && 2 * columns <= depth && columns <= 16 {
        let mut transposed = Scratch::new(output.len())?;
        of_floats(cpu, by_columns, left.transposed(), &mut transposed)?;
        return Region::transposing([1, columns, rows]).copy(cpu, &transposed, output);
    }
    left.with_row_major(cpu, |left| {
        // Beside its products, a column costs about one vector multiplication for each element that is transposed.
        if by_columns.has_dense_rows()
            && rows <= columns.min(16)
            && dots_cost(lanes, rows, 1, depth) < depth + rows * depth / lanes
        {
            return dots::multiply(
                cpu,
                right.elements,
                &Rows::strided(columns, depth, right.strides[1], 1),
                left,
                columns,
                output,
            );
        } else if columns < lanes && dots_cost(lanes, columns, 1, depth) < depth {
            let rows = Rows::dense(rows, depth, columns);
            return by_columns.with_row_major(cpu, |few| dots::multiply(cpu, left, &rows, few, 1, output));
        }
        let rows = Rows { are_all: true, ..Rows::strided(rows, depth, depth * words, columns * words) };
        multiply_rows(
            cpu,
            cast_slice(left),
            &rows,
            &Unpacked { matrix: right, isa: cpu.isa },
            Epilogue::default(),
            cast_slice_mut(output),
        )
    })
}

/// A B that is packed one K block at a time, straight into the cache that the micro-kernel reads it from.
pub struct Unpacked<'a, T> {
    pub matrix: Matrix<'a, T>,
    pub isa: Isa,
}

impl<T: Float> Unpacked<'_, T> {
    const WORDS: usize = size_of::<T>() / 4;
}

impl<T: Float> PackedB for Unpacked<'_, T> {
    fn arithmetic(&self) -> microkernel::Arithmetic {
        if Self::WORDS == 1 { microkernel::Arithmetic::Float } else { microkernel::Arithmetic::Double }
    }

    fn unpacks(&self) -> bool {
        true
    }

    fn layout(&self) -> (Isa, usize, usize) {
        (self.isa, self.matrix.rows, self.matrix.columns * Self::WORDS)
    }

    /// Only a panel that is one stretch of memory, as that of a short transposed B is, can be prefetched.
    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        let Matrix { elements, rows, strides, .. } = self.matrix;
        (strides == [1, rows] && row == 0)
            .then(|| elements.as_ptr().wrapping_add(column / Self::WORDS * rows).cast())
    }

    fn is_narrow(&self) -> bool {
        false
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
        count: usize,
        scratch: &'s mut [f32],
    ) -> &'s [f32] {
        let (Matrix { elements, columns, strides, .. }, [first, width]) =
            (self.matrix, [column, width].map(|words| words / Self::WORDS));
        if strides == [width, 1] && columns == width {
            return cast_slice(&elements[row * width..]);
        }
        self.matrix.pack_panel::<T::Lanes<V>>(row..row + count, first, width, cast_slice_mut(scratch));
        scratch
    }
}
