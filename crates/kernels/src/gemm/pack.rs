//! Weight packing: lays out the B matrix of a GEMM in panels, in the order in which the micro-kernel reads it.

use bytemuck::cast_slice;
use sardonyx_tensor::{Buffer, Result};

use super::driver::PackedB;
use crate::simd::{Vector, with_vector};
use crate::threads::Disjoint;
use crate::transpose::transpose_4x4;
use crate::{Cpu, Isa};

/// A strided view of a matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub elements: &'a [T],
    pub rows: usize,
    pub columns: usize,
    /// The row stride and the column stride.
    pub strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    pub fn row_major(elements: &'a [T], rows: usize, columns: usize) -> Self {
        Self { elements, rows, columns, strides: [columns, 1] }
    }

    #[must_use]
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, strides: [self.strides[1], self.strides[0]], ..self }
    }
}

impl Matrix<'_, f32> {
    pub(crate) fn pack_into<'t>(&self, cpu: Cpu, target: &'t mut [f32]) -> Panels<'t> {
        let Self { elements, rows, columns, strides } = *self;
        pack(cpu, elements, rows, |row| row * strides[0], columns, strides[1], target)
    }
}

/// A packed B: row-major panels of one tile's width (NR in BLIS). The last panel is padded to whole vectors.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    pub elements: &'a [f32],
    pub depth: usize,
    pub columns: usize,
    pub isa: Isa,
}

impl<'a> Panels<'a> {
    /// The elements starting at the top of `column`, and the row stride of its panel.
    #[inline(always)]
    pub fn column<V: Vector>(&self, column: usize) -> (&'a [f32], usize) {
        let most = V::TILE_VECTORS * V::LANES;
        let first = column - column % most;
        (
            &self.elements[first * self.depth + column % most..],
            most.min(self.columns - first).next_multiple_of(V::LANES),
        )
    }

    pub fn len(isa: Isa, depth: usize, columns: usize) -> usize {
        depth.saturating_mul(columns.next_multiple_of(isa.lanes()))
    }
}

impl PackedB for Panels<'_> {
    fn layout(&self) -> (Isa, usize, usize) {
        (self.isa, self.depth, self.columns)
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
        &self.elements[column * self.depth + row * width..]
    }
}

/// Packs the matrix whose rows start at `row_start(row)` in `source`.
fn pack<'t>(
    cpu: Cpu,
    source: &[f32],
    depth: usize,
    row_start: impl Fn(usize) -> usize + Sync,
    columns: usize,
    column_stride: usize,
    target: &'t mut [f32],
) -> Panels<'t> {
    /// The rows packed at once, so that each cache line of a transposed source is read once.
    const BAND: usize = 16;
    let (lanes, panel_width) = (cpu.isa.lanes(), cpu.isa.tile_width());
    let panels = Disjoint::new(target);
    cpu.threads.for_work(depth * columns).for_each(columns.div_ceil(panel_width), |panel| {
        let first = panel * panel_width;
        let used = panel_width.min(columns - first);
        let width = used.next_multiple_of(lanes);
        // SAFETY: each panel has a range of its own.
        let panel = unsafe { panels.slice(first * depth..(first + width) * depth) };
        if column_stride == 1 {
            return with_vector!(cpu.isa, V => {
                for (row, target) in panel.chunks_exact_mut(width).enumerate() {
                    let source = &source[row_start(row) + first..][..used];
                    for (target, source) in target.chunks_exact_mut(V::LANES).zip(source.chunks(V::LANES)) {
                        V::load(source).store(target);
                    }
                }
            });
        }
        for (band, target) in panel.chunks_mut(BAND * width).enumerate() {
            let starts: [usize; BAND] =
                std::array::from_fn(|row| row_start((band * BAND + row).min(depth - 1)));
            // Contiguous columns, such as those of attention's K', are transposed in 4x4 blocks.
            let is_contiguous = starts.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            let blocked_columns = if is_contiguous { used - used % 4 } else { 0 };
            for column in (0..blocked_columns).step_by(4) {
                let lines: [&[[u32; 4]]; 4] = std::array::from_fn(|line| {
                    cast_slice(&source[(first + column + line) * column_stride + starts[0]..][..BAND])
                });
                for part in 0..BAND / 4 {
                    for (row, four) in transpose_4x4(lines.map(|line| line[part])).iter().enumerate() {
                        target[(4 * part + row) * width + column..][..4].copy_from_slice(cast_slice(four));
                    }
                }
            }
            for column in blocked_columns..used {
                let source = &source[(first + column) * column_stride..];
                target
                    .chunks_exact_mut(width)
                    .zip(starts)
                    .for_each(|(row, start)| row[column] = source[start]);
            }
            target.chunks_exact_mut(width).for_each(|row| row[used..].fill(0.0));
        }
    });
    Panels { elements: target, depth, columns, isa: cpu.isa }
}

/// A prepacked B that owns its panels. It is valid only for the ISA that it was packed for.
pub struct PackedMatrix {
    buffer: Buffer,
    depth: usize,
    columns: usize,
    isa: Isa,
}

impl PackedMatrix {
    pub fn new(cpu: Cpu, matrix: Matrix<f32>) -> Result<Self> {
        let Matrix { elements, rows, columns, strides } = matrix;
        Self::gather(cpu, elements, rows, |row| row * strides[0], columns, strides[1])
    }

    pub(crate) fn gather(
        cpu: Cpu,
        source: &[f32],
        depth: usize,
        row_start: impl Fn(usize) -> usize + Sync,
        columns: usize,
        column_stride: usize,
    ) -> Result<Self> {
        let mut buffer = Buffer::zeroed_for::<f32>(Panels::len(cpu.isa, depth, columns))?;
        pack(cpu, source, depth, row_start, columns, column_stride, buffer.as_mut_slice());
        Ok(Self { buffer, depth, columns, isa: cpu.isa })
    }

    pub fn size_in_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub(crate) fn panels(&self) -> Panels<'_> {
        Panels { elements: self.buffer.as_slice(), depth: self.depth, columns: self.columns, isa: self.isa }
    }
}
