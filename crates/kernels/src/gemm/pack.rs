//! Weight packing: lays out the B matrix of a GEMM in panels, in the order in which the micro-kernel reads it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;
use sardonyx_tensor::{Buffer, Result};

use super::driver::PackedB;
use crate::copy::Region;
use crate::simd::{Float, Lanes, Vector, unrolled, with_vector};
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

impl<T: Float> Matrix<'_, T> {
    /// Packs some rows of the panel that starts at `column` and is `width` wide, with zeros beyond the last column.
    #[inline(always)]
    pub(crate) fn pack_panel<V: Lanes<Element = T>>(
        &self,
        rows: Range<usize>,
        column: usize,
        width: usize,
        target: &mut [T],
    ) {
        let (Self { strides: [down, across], .. }, used) = (*self, width.min(self.columns - column));
        let (count, target) = (rows.len(), &mut target[..rows.len() * width]);
        let Some(last) = count.checked_sub(1) else { return };
        let source =
            &self.elements[rows.start * down + column * across..][..=last * down + (used - 1) * across];
        assert!(width == used.next_multiple_of(V::LANES));
        // SAFETY: `source` and `target` span these rows and columns.
        unsafe {
            if self.has_dense_rows() {
                for (row, target) in target.chunks_exact_mut(width).enumerate() {
                    for at in (0..used).step_by(V::LANES) {
                        V::read_up_to(source.as_ptr().add(row * down + at), used - at)
                            .write(target.as_mut_ptr().add(at));
                    }
                }
                return;
            }
            let whole = if down == 1 && count >= 4 { used - used % V::LANES } else { 0 };
            for at in (0..whole).step_by(V::LANES) {
                // The last four rows may overlap those before them.
                for row in (0..count).step_by(4).map(|row| row.min(count - 4)) {
                    let (four, to) =
                        (V::read_columns(source.as_ptr().add(at * across + row), across), row * width + at);
                    unrolled!(step < 4 => four[step].write(target.as_mut_ptr().add(to + step * width)));
                }
            }
            for (row, target) in
                target.chunks_exact_mut(width).enumerate().take(if whole < used { count } else { 0 })
            {
                V::zero().store(&mut target[width - V::LANES..]);
                (whole..used).for_each(|at| target[at] = *source.get_unchecked(row * down + at * across));
            }
        }
    }
}

impl Matrix<'_, f32> {
    /// Packs a matrix that is used at once, on the calling thread.
    pub(crate) fn pack_into<'t>(&self, isa: Isa, target: &'t mut [f32]) -> Panels<'t> {
        with_vector!(isa, V => for column in (0..self.columns).step_by(V::TILE_VECTORS * V::LANES) {
            let width = (self.columns - column).next_multiple_of(V::LANES).min(V::TILE_VECTORS * V::LANES);
            self.pack_panel::<V>(0..self.rows, column, width, &mut target[column * self.rows..]);
        });
        Panels { elements: target, depth: self.rows, columns: self.columns, isa, is_finite: false }
    }
}

/// A packed B: row-major panels of one tile's width (NR in BLIS). The last panel is padded to whole vectors.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    pub elements: &'a [f32],
    pub depth: usize,
    pub columns: usize,
    pub isa: Isa,
    /// Whether all elements are known to be finite.
    pub is_finite: bool,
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

    /// The elements from `row` on, of the panel of `width` columns that starts at `column`.
    #[inline(always)]
    pub fn rows_from(&self, column: usize, width: usize, row: usize) -> &'a [f32] {
        &self.elements[column * self.depth + row * width..]
    }

    pub fn len(isa: Isa, depth: usize, columns: usize) -> usize {
        depth.saturating_mul(columns.next_multiple_of(isa.lanes()))
    }
}

impl PackedB for Panels<'_> {
    fn layout(&self) -> (Isa, usize, usize) {
        (self.isa, self.depth, self.columns)
    }

    fn is_finite(&self) -> bool {
        self.is_finite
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
        self.rows_from(column, width, row)
    }
}

/// Packs copies of a matrix one below another, each taken from one of the `offsets` in its elements. Returns whether all
/// that it packed is finite. The target must hold zeros.
fn pack(cpu: Cpu, matrix: Matrix<f32>, offsets: &[usize], target: &mut [f32]) -> Result<bool> {
    let (Matrix { rows, columns, strides, .. }, panel_width) = (matrix, cpu.isa.tile_width());
    let (depth, panels, is_finite) = (offsets.len() * rows, Disjoint::new(target), AtomicBool::new(true));
    let abreast =
        if offsets.windows(2).all(|pair| pair[0] + 1 == pair[1]) { offsets.len().max(1) } else { 1 };
    cpu.threads.for_work(depth * columns).try_for_each(columns.div_ceil(panel_width), |panel| {
        let first = panel * panel_width;
        let used = panel_width.min(columns - first);
        let width = used.next_multiple_of(cpu.isa.lanes());
        // SAFETY: each panel has a range of its own.
        let panel = unsafe { panels.slice(first * depth..(first + width) * depth) };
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
        is_finite.fetch_and(
            crate::vectorized!(cpu.isa, panel.iter().fold(true, |all, x| all & x.is_finite())),
            Relaxed,
        );
        Ok(())
    })?;
    Ok(is_finite.into_inner())
}

/// A prepacked B that owns its panels. It is valid only for the ISA that it was packed for.
pub struct PackedMatrix {
    buffer: Buffer,
    depth: usize,
    columns: usize,
    isa: Isa,
    is_finite: bool,
}

impl PackedMatrix {
    pub fn new(cpu: Cpu, matrix: Matrix<f32>) -> Result<Self> {
        Self::stacked(cpu, matrix, &[0])
    }

    /// Packs copies of a matrix one below another, as the taps of a convolution are.
    pub(crate) fn stacked(cpu: Cpu, matrix: Matrix<f32>, offsets: &[usize]) -> Result<Self> {
        let (depth, columns) = (offsets.len() * matrix.rows, matrix.columns);
        let mut buffer = Buffer::zeroed_for::<f32>(Panels::len(cpu.isa, depth, columns))?;
        let is_finite = pack(cpu, matrix, offsets, buffer.as_mut_slice())?;
        Ok(Self { buffer, depth, columns, isa: cpu.isa, is_finite })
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
        let Self { depth, columns, isa, is_finite, .. } = *self;
        Panels { elements: self.buffer.as_slice(), depth, columns, isa, is_finite }
    }
}
