//! Copies between strided arrays, which implement transposing, slicing, broadcasting, joining and padding.
//!
//! The loops follow the shape. Elements that are adjacent on both sides become one unit, the two axes along which the
//! two sides are densest become a plane, and the plane's shape picks a [kernel](plane).

mod plane;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use sardonyx_tensor::{DType, Result, Tensor};

use crate::strided::{self, Axis, Walk};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Isa, check_cancelled};

/// A box of elements, with its place in a source and in a target.
pub struct Region {
    walk: Walk<2>,
    starts: [usize; 2],
}

impl Region {
    /// `starts` and `strides` are the source's and then the target's. The target's strides must be those of a row-major
    /// array or of a part of one, in any order.
    pub fn new(shape: &[usize], starts: [usize; 2], strides: [&[isize]; 2]) -> Self {
        let mut walk = Walk::new(shape, strides);
        walk.axes.sort_by_key(|axis| -axis.strides[1]);
        Self { walk, starts }
    }

    /// The region that fills a whole target of `shape`.
    pub fn gathering(shape: &[usize], start: usize, strides: &[isize]) -> Self {
        Self::new(shape, [start, 0], [strides, &strided::contiguous(shape)])
    }

    /// The region that transposes each of `count` matrices of `rows` by `columns`.
    pub fn transposing([count, rows, columns]: [usize; 3]) -> Self {
        Self::gathering(&[count, columns, rows], 0, &[(rows * columns) as isize, 1, columns as isize])
    }

    pub fn copy_tensor(&self, cpu: Cpu, source: &Tensor, target: &mut Tensor) -> Result<()> {
        if source.dtype() != DType::String {
            return self.copy_untyped(cpu, source.dtype().size(), source.bytes(), target.bytes_mut()?);
        }
        let (source, target) = (source.as_strings()?, target.as_mut_strings()?);
        for offsets in self.walk.from(0).take(self.walk.count()) {
            let [from, to] = [0, 1].map(|side| self.starts[side].wrapping_add_signed(offsets[side]));
            target[to].clone_from(&source[from]);
        }
        Ok(())
    }

    pub fn copy<T: Pod>(&self, cpu: Cpu, source: &[T], target: &mut [T]) -> Result<()> {
        self.copy_untyped(cpu, size_of::<T>(), cast_slice(source), cast_slice_mut(target))
    }

    /// Copies elements of `size` bytes.
    pub fn copy_untyped(&self, cpu: Cpu, size: usize, source: &[u8], target: &mut [u8]) -> Result<()> {
        self.copy_bytes(cpu, size, source, &Disjoint::new(target))
    }

    /// # Safety
    /// No other thread may use the region of the target.
    pub(crate) unsafe fn copy_shared<T: Pod>(
        &self,
        cpu: Cpu,
        source: &[T],
        target: &Disjoint<T>,
    ) -> Result<()> {
        self.copy_bytes(cpu, size_of::<T>(), cast_slice(source), &target.cast())
    }

    fn copy_bytes(&self, cpu: Cpu, size: usize, source: &[u8], target: &Disjoint<u8>) -> Result<()> {
        let count = self.walk.count();
        if count == 0 {
            return Ok(());
        }
        self.check([source.len() / size, target.len() / size]);
        let threads = cpu.threads.for_work(count * size.max(2) / 8);
        let copy = |walk: Walk<2>, skipped: [isize; 2]| {
            let [from, to] = [0, 1].map(|side| self.starts[side].wrapping_add_signed(skipped[side]) * size);
            // SAFETY: `check` found the region in bounds and free of overlaps, and each task has its own part of it.
            unsafe { copy_walk(cpu.isa, size, walk, source.as_ptr().add(from), target.as_ptr().add(to)) };
        };
        // Tasks split the axis that leaves each the longest stretches of both arrays.
        let stretch = |&axis: &usize| {
            let Axis { size, strides: [from, to] } = self.walk.axes[axis];
            let stride = if from == 0 { to } else { from.abs().min(to) };
            (size >= threads.task_count(), size * stride as usize)
        };
        let Some(axis) = (0..self.walk.axes.len()).max_by_key(stretch).filter(|_| threads.count() > 1) else {
            copy(self.walk.clone(), [0; 2]);
            return Ok(());
        };
        let Axis { size, strides } = self.walk.axes[axis];
        let parts = threads.task_count().min(size);
        threads.try_for_each(parts, |part| {
            check_cancelled(count / parts)?;
            let (own, mut walk) = (share(size, parts, part), self.walk.clone());
            walk.axes[axis].size = own.len();
            copy(walk, strides.map(|stride| stride * own.start as isize));
            Ok(())
        })
    }

    fn check(&self, lens: [usize; 2]) {
        let (mut lowest, mut extent) = (self.starts[0] as isize, 1);
        for &Axis { size, strides: [from, to] } in self.walk.axes.iter().rev() {
            assert!(to >= extent, "the target's elements overlap");
            (lowest, extent) =
                (lowest + from.min(0) * (size as isize - 1), extent + to * (size as isize - 1));
        }
        let reach = self.walk.reach();
        assert!(lowest >= 0 && (0..2).all(|side| self.starts[side] + reach[side] < lens[side]));
    }
}

/// # Safety
/// The walk's elements of `size` bytes must be valid on both sides, and the target's this thread's own.
unsafe fn copy_walk(isa: Isa, size: usize, mut walk: Walk<2>, source: *const u8, target: *mut u8) {
    let is_contiguous = walk.axes.last().is_some_and(|axis| axis.strides == [1, 1]);
    let unit = size * if is_contiguous { walk.pop().size } else { 1 };
    walk.axes.iter_mut().for_each(|axis| axis.strides = axis.strides.map(|stride| stride * size as isize));
    let columns = walk.pop();
    // In a transpose, the rows run along the source's densest axis.
    let density = |axis: &Axis<2>| axis.strides[0].unsigned_abs().wrapping_sub(1);
    let densest = (0..walk.axes.len()).min_by_key(|&axis| density(&walk.axes[axis]));
    let rows = match densest.filter(|&axis| unit < 64 && density(&walk.axes[axis]) < density(&columns)) {
        Some(axis) if columns.strides[0] != 0 => walk.axes.remove(axis),
        _ => walk.pop(),
    };
    let (plane, kernel) = (plane::Plane { unit, rows, columns }, plane::kernel(unit));
    for [from, to] in walk.from(0).take(walk.count()) {
        // SAFETY: the caller's promise.
        unsafe { kernel(isa, &plane, source.offset(from), target.offset(to)) };
    }
}
