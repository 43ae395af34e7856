//! The two layouts of a batch of images, and copies of their parts with explicit padding.

use std::ops::Range;

use bytemuck::Pod;
use sardonyx_tensor::{Result, Shape, element_count};

use crate::copy::Region;
use crate::simd::MAX_LANES;
use crate::strided::{self, Strides};
use crate::{Cpu, Scratch};

/// Which sides of a convolution are planar (NCHW), and not channels-last (NHWC).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Planar {
    pub input: bool,
    pub output: bool,
}

/// The sizes and strides of a batch of images, in the order batch, spatial axes, channels.
pub struct Images {
    pub shape: Shape,
    pub strides: Strides,
}

impl Images {
    pub fn new(batch: usize, sizes: impl Iterator<Item = usize>, channels: usize, is_planar: bool) -> Self {
        let shape: Shape = [batch].into_iter().chain(sizes).chain([channels]).collect();
        let mut stored = shape.clone();
        stored[1..].rotate_right(is_planar.into());
        let mut strides = strided::contiguous(&stored);
        strides[1..].rotate_left(is_planar.into());
        Self { shape, strides }
    }

    /// Copies a box to channels-last order, with `filler` where it lies outside the images. One spare vector follows,
    /// so that loads may overrun.
    pub fn padded<T: Pod>(
        &self,
        cpu: Cpu,
        elements: &[T],
        ranges: &[Range<isize>],
        filler: T,
    ) -> Result<Scratch<T>> {
        let shape: Shape = ranges.iter().map(Range::len).collect();
        let (len, strides) = (element_count(&shape)?, strided::contiguous(&shape));
        let mut copy = Scratch::new(len + MAX_LANES * size_of::<f32>() / size_of::<T>())?;
        copy[len..].fill(T::zeroed());
        // Each axis's two borders are filled, and the box then shrinks to what lies between them.
        let (mut inside, mut starts, repeats) = (shape, [0; 2], Strides::from_elem(0, ranges.len()));
        for (axis, range) in ranges.iter().enumerate() {
            let [first, end] = [0, self.shape[axis] as isize].map(|edge| edge.clamp(range.start, range.end));
            for border in [range.start..first, end..range.end].into_iter().filter(|border| !border.is_empty())
            {
                inside[axis] = border.len();
                let start = starts[1] + ((border.start - range.start) * strides[axis]) as usize;
                Region::new(&inside, [0, start], [&repeats, &strides]).copy(cpu, &[filler], &mut copy)?;
            }
            inside[axis] = (first..end).len();
            starts[0] += (first.max(0) * self.strides[axis]) as usize;
            starts[1] += ((first - range.start) * strides[axis]) as usize;
        }
        Region::new(&inside, starts, [&self.strides, &strides]).copy(cpu, elements, &mut copy)?;
        Ok(copy)
    }
}
