//! Weight packing for R, the recurrent weights that multiply the hidden state.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_kernels::gemm::{
    Bytes, Matrix, PackedInt8, PackedMatrix, Requantization, Sums, gemm_int8, multiply, multiply_recurrent,
};
use sardonyx_kernels::quantize::quantize_dynamically;

use super::cell::{Kind, Real};
use crate::prelude::*;

pub enum Weights {
    Floats(PackedMatrix),
    /// A row-major matrix, and its number of columns.
    Doubles(Vec<f64>, usize),
    /// With each column's scale.
    Bytes(PackedInt8, Vec<f32>),
}

/// Packs, for each direction, the weights of the direct gates and then those of the other gates.
/// `all` is `[direction, column, row]`. The scales and zero points are per direction, or per direction and column.
pub fn pack(
    cpu: Cpu,
    kind: Kind,
    all: &Tensor,
    quantization: Option<[Tensor; 2]>,
) -> Result<Vec<[Weights; 2]>> {
    let &[directions, columns, size] = all.shape() else { return Err(undetermined()) };
    for given in quantization.iter().flatten() {
        let fits = [directions, directions * columns].contains(&given.len());
        ensure!(
            fits,
            "R has {} scales or zero points for {directions} directions of {columns} columns",
            given.len()
        );
    }
    let part = |direction: usize, range: Range<usize>| {
        let own = all.window((direction * columns + range.start) * size, &[range.len(), size])?;
        if let Some([scales, zero_points]) = &quantization {
            let at = |given: &Tensor, column: usize| {
                (direction * columns + column) / (directions * columns / given.len())
            };
            let (factors, zeros) = (scales.as_slice::<f32>()?, zero_points.bytes());
            let zeros: Vec<u8> = range.clone().map(|column| zeros[at(zero_points, column)]).collect();
            let matrix = Matrix::row_major(own.bytes(), range.len(), size).transposed();
            let packed = PackedInt8::new(
                cpu.isa,
                Bytes { matrix, signed: all.dtype() == DType::I8, zero_points: &zeros },
            )?;
            return Ok(Weights::Bytes(packed, range.map(|column| factors[at(scales, column)]).collect()));
        }
        if all.dtype() == DType::F32 {
            return PackedMatrix::new(
                cpu,
                Matrix::row_major(own.as_slice()?, range.len(), size).transposed(),
            )
            .map(Weights::Floats);
        }
        let mut transposed = vec![0.0; own.len()];
        Region::transposing([1, range.len(), size]).copy(cpu, own.as_slice()?, &mut transposed)?;
        Ok(Weights::Doubles(transposed, range.len()))
    };
    let direct = kind.direct_gates() * size;
    (0..directions)
        .map(|direction| Ok([part(direction, 0..direct)?, part(direction, direct..columns)?]))
        .collect()
}

impl Weights {
    /// `T` must be `f64` for doubles, and otherwise `f32`.
    pub fn multiply<T: Real>(&self, cpu: Cpu, time: usize, states: &[T], sums: &mut [T]) -> Result<()> {
        match self {
            Self::Floats(packed) => {
                multiply_recurrent(cpu, time, cast_slice(states), packed, cast_slice_mut(sums))
            }
            Self::Doubles(rows, columns) => {
                let depth = rows.len() / columns;
                let left = Matrix::row_major(cast_slice(states), states.len() / depth, depth);
                multiply(cpu, left, Matrix::row_major(rows, depth, *columns), cast_slice_mut(sums))
            }
            Self::Bytes(packed, scales) => {
                let mut codes = Scratch::new(states.len())?;
                let (step, zero_point) = quantize_dynamically(cpu, cast_slice(states), &mut codes)?;
                let scales: Vec<f32> = scales.iter().map(|scale| scale * step).collect();
                let matrix = Matrix::row_major(&codes, states.len() / packed.rows(), packed.rows());
                let stages = Requantization { scale: Some(&scales), ..Requantization::default() };
                gemm_int8(
                    cpu,
                    Bytes { matrix, signed: false, zero_points: &[zero_point] },
                    packed,
                    stages,
                    Sums::Floats(cast_slice_mut(sums)),
                )
            }
        }
    }

    pub fn size_in_bytes(&self) -> usize {
        match self {
            Self::Floats(packed) => packed.size_in_bytes(),
            Self::Doubles(rows, _) => size_of_val(&rows[..]),
            Self::Bytes(packed, _) => packed.rows() * packed.columns(),
        }
    }
}
