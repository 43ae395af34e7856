//! Strided iteration.

use smallvec::SmallVec;

/// The stride of each axis, in elements.
pub type Strides = SmallVec<[isize; 6]>;

/// The strides of a contiguous, row-major array.
pub fn contiguous(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

/// The strides that broadcast a contiguous array of `shape` to `rank` axes.
pub fn broadcast(shape: &[usize], rank: usize) -> Strides {
    let own =
        contiguous(shape).into_iter().zip(shape).map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// One axis of a walk over `N` arrays at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [isize; N],
}

/// A row-major loop over a shape, which yields each index's offset in `N` strided arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk<const N: usize> {
    pub(crate) axes: SmallVec<[Axis<N>; 5]>,
}

impl<const N: usize> Walk<N> {
    /// Drops axes of size 1, and coalesces adjacent axes that are contiguous in every array.
    pub fn new(shape: &[usize], strides: [&[isize]; N]) -> Self {
        let mut axes = SmallVec::<[Axis<N>; 5]>::new();
        for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
            let strides = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.strides == strides.map(|stride| stride.wrapping_mul(size as isize)) => {
                    *outer = Axis { size: outer.size * size, strides };
                }
                _ => axes.push(Axis { size, strides }),
            }
        }
        Self { axes }
    }

    /// The number of indexes.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Removes the innermost axis, for the caller to loop over.
    pub fn pop(&mut self) -> Axis<N> {
        self.axes.pop().unwrap_or(Axis { size: 1, strides: [0; N] })
    }

    /// Iterates over the offsets, starting at index `first`. The iterator wraps around and never ends.
    #[inline]
    pub fn from(&self, mut first: usize) -> Offsets<'_, N> {
        let mut index = SmallVec::from_elem(0, self.axes.len());
        let mut offsets = [0; N];
        for (index, axis) in index.iter_mut().zip(&self.axes).rev() {
            if first == 0 {
                break;
            }
            (first, *index) = (first / axis.size, first % axis.size);
            offsets = std::array::from_fn(|n| offsets[n] + *index as isize * axis.strides[n]);
        }
        Offsets { axes: &self.axes, index, offsets }
    }

    /// Appends the offsets of a range of indexes. For a long range this is faster than [`from`](Self::from).
    #[inline]
    pub fn list(&self, mut range: std::ops::Range<usize>, list: &mut impl Extend<[isize; N]>) {
        let inner = self.axes.last().copied().unwrap_or(Axis { size: 1, strides: [0; N] });
        while !range.is_empty() {
            let first = self.from(range.start).offsets;
            let count = range.len().min(inner.size - range.start % inner.size);
            list.extend(
                (0..count as isize).map(|step| std::array::from_fn(|n| first[n] + step * inner.strides[n])),
            );
            range.start += count;
        }
    }

    /// The highest offset in each array, or zero.
    pub fn reach(&self) -> [usize; N] {
        let reach = |axis: &Axis<N>, n: usize| axis.size.saturating_sub(1) * axis.strides[n].max(0) as usize;
        std::array::from_fn(|n| self.axes.iter().map(|axis| reach(axis, n)).sum())
    }
}

pub struct Offsets<'a, const N: usize> {
    axes: &'a [Axis<N>],
    index: SmallVec<[usize; 5]>,
    offsets: [isize; N],
}

impl<const N: usize> Iterator for Offsets<'_, N> {
    type Item = [isize; N];

    #[inline]
    fn next(&mut self) -> Option<[isize; N]> {
        let current = self.offsets;
        for (index, axis) in self.index.iter_mut().zip(self.axes).rev() {
            *index += 1;
            let steps = if *index < axis.size { 1 } else { 1 - *index as isize };
            self.offsets = std::array::from_fn(|n| self.offsets[n] + steps * axis.strides[n]);
            if *index < axis.size {
                break;
            }
            *index = 0;
        }
        Some(current)
    }
}
