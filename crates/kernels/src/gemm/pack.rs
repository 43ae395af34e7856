//! Weight packing: lays out the B matrix of a GEMM in panels, in the order in which the micro-kernel reads it.

use std::ops::Range;

use bytemuck::Pod;
use sardonyx_tensor::{Buffer, Result};

use super::driver::PackedB;
use crate::copy::Region;
use crate::simd::{Vector, with_vector};
use crate::threads::Disjoint;
use crate::{Cpu, Isa, Scratch};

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

impl<'a, T: Pod> Matrix<'a, T> {
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> T {
        self.elements[row * self.strides[0] + column * self.strides[1]]
    }

    /// The same matrix, as a type of the same size.
    pub(crate) fn cast<U: Pod>(self) -> Matrix<'a, U> {
        let Self { elements, rows, columns, strides } = self;
        Matrix { elements: bytemuck::cast_slice(elements), rows, columns, strides }
    }

    /// Copies a part to `target`, whose rows are `stride` apart.
    pub(crate) fn copy_part(
        &self,
        cpu: Cpu,
        rows: Range<usize>,
        columns: Range<usize>,
        target: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let start = rows.start * self.strides[0] + columns.start * self.strides[1];
        let strides = [self.strides, [stride, 1]].map(|strides| strides.map(|stride| stride as isize));
        Region::new(&[rows.len(), columns.len()], [start, 0], [&strides[0], &strides[1]]).copy(
            cpu,
            self.elements,
            target,
        )
    }

    /// Calls `body` with the elements in row-major order, which it copies only if they are not.
    pub(crate) fn with_row_major<R>(&self, cpu: Cpu, body: impl FnOnce(&[T]) -> Result<R>) -> Result<R> {
        if self.has_dense_rows() && (self.rows == 1 || self.strides[0] == self.columns) {
            return body(&self.elements[..self.rows * self.columns]);
        }
        let mut copy = Scratch::new(self.rows * self.columns)?;
        self.copy_part(cpu, 0..self.rows, 0..self.columns, &mut copy, self.columns)?;
        body(&copy)
    }

    pub(crate) fn has_dense_rows(&self) -> bool {
        self.strides[1] == 1 || self.columns == 1
    }
}

impl Matrix<'_, f32> {
    pub(crate) fn pack_into<'t>(&self, cpu: Cpu, target: &'t mut [f32]) -> Result<Panels<'t>> {
        pack(cpu, *self, &[0], target)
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

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        Some(self.elements.as_ptr().wrapping_add(column * self.depth + row * self.isa.tile_width()))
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

/// Packs copies of a matrix one below another, each taken from one of the `offsets` in its elements.
fn pack<'t>(cpu: Cpu, matrix: Matrix<f32>, offsets: &[usize], target: &'t mut [f32]) -> Result<Panels<'t>> {
    let (Matrix { rows, columns, strides, .. }, panel_width) = (matrix, cpu.isa.tile_width());
    let (depth, panels) = (offsets.len() * rows, Disjoint::new(target));
    let abreast =
        if offsets.windows(2).all(|pair| pair[0] + 1 == pair[1]) { offsets.len().max(1) } else { 1 };
    cpu.threads.for_work(depth * columns).try_for_each(columns.div_ceil(panel_width), |panel| {
        let first = panel * panel_width;
        let used = panel_width.min(columns - first);
        let width = used.next_multiple_of(cpu.isa.lanes());
        // SAFETY: each panel has a range of its own.
        let panel = unsafe { panels.slice(first * depth..(first + width) * depth) };
        if used < width {
            panel.fill(0.0);
        }
        let strides = [[1, strides[0], strides[1]], [rows * width, width, 1]]
            .map(|all| all.map(|stride| stride as isize));
        for (copy, offset) in offsets.iter().enumerate().step_by(abreast) {
            let starts = [offset + first * matrix.strides[1], copy * rows * width];
            Region::new(&[abreast, rows, used], starts, [&strides[0], &strides[1]]).copy(
                cpu.serial(),
                matrix.elements,
                panel,
            )?;
        }
        Ok(())
    })?;
    Ok(Panels { elements: target, depth, columns, isa: cpu.isa })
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
        Self::stacked(cpu, matrix, &[0])
    }

    /// Packs copies of a matrix one below another, as the taps of a convolution are.
    pub(crate) fn stacked(cpu: Cpu, matrix: Matrix<f32>, offsets: &[usize]) -> Result<Self> {
        let (depth, columns) = (offsets.len() * matrix.rows, matrix.columns);
        let mut buffer = Buffer::zeroed_for::<f32>(Panels::len(cpu.isa, depth, columns))?;
        pack(cpu, matrix, offsets, buffer.as_mut_slice())?;
        Ok(Self { buffer, depth, columns, isa: cpu.isa })
    }

    pub fn size_in_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Reads one column back.
    pub fn column(&self, column: usize, values: &mut [f32]) {
        let (elements, stride) = with_vector!(self.isa, V => self.panels().column::<V>(column));
        values.iter_mut().zip(elements.iter().step_by(stride)).for_each(|(value, element)| *value = *element);
    }

    pub(crate) fn panels(&self) -> Panels<'_> {
        Panels { elements: self.buffer.as_slice(), depth: self.depth, columns: self.columns, isa: self.isa }
    }
}
