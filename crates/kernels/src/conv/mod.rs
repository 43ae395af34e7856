//! Convolution and pooling of channels-last (NHWC) images, with any number of spatial axes.

mod depthwise;
mod filters;
mod float64;
mod int8;
mod layout;
mod padding;
mod pool;
#[cfg(test)]
mod tests;
mod winograd;

pub use filters::{ConvParams, Filters};
pub use float64::convolve_doubles;
pub use int8::Int8Filters;
pub use pool::{Pooling, max_pool_indices, pool};
use smallvec::SmallVec;

/// The geometry of a sliding window along one spatial axis. Tap `k` of output `o` reads input `o * stride + k *
/// dilation - padding[0]`. In a transposed convolution, input and output swap roles in that formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before and after the axis. Only a transposed convolution can have negative padding.
    pub padding: [isize; 2],
}

impl WindowAxis {
    /// The distance from the first tap to the last.
    fn span(&self) -> isize {
        ((self.kernel - 1) * self.dilation) as isize
    }

    /// The number of an output's taps that fall in the input or its padding.
    fn padded_taps(&self, output: usize) -> usize {
        self.covered(output, -self.padding[0]..self.input as isize + self.padding[1]).1
    }

    /// The first input inside `bounds` that an output's window reads, and the number of its taps inside `bounds`.
    fn covered(&self, output: usize, bounds: std::ops::Range<isize>) -> (isize, usize) {
        let start = (output * self.stride) as isize - self.padding[0];
        let taps_before = |bound: isize| {
            usize::try_from(bound - start).map_or(0, |gap| gap.div_ceil(self.dilation).min(self.kernel))
        };
        let (skipped, reached) = (taps_before(bounds.start), taps_before(bounds.end));
        (start + (skipped * self.dilation) as isize, reached.saturating_sub(skipped))
    }
}

/// The input pixels in the window of one output.
#[derive(Default)]
pub struct Window {
    /// The pixels' row-major indices within the image, in order. Padding is left out.
    pub pixels: Vec<usize>,
    /// The number of taps that fall in the image or its padding.
    pub padded_count: usize,
    spare: Vec<usize>,
}

impl Window {
    /// Moves the window to the output pixel with this row-major index.
    pub fn move_to(&mut self, window_axes: &[WindowAxis], mut output: usize) {
        let mut index = SmallVec::<[usize; 4]>::from_elem(0, window_axes.len());
        for (index, axis) in index.iter_mut().zip(window_axes).rev() {
            (output, *index) = (output / axis.output, output % axis.output);
        }
        self.pixels.clear();
        self.pixels.push(0);
        self.padded_count = 1;
        for (axis, &index) in window_axes.iter().zip(&index) {
            let (first, count) = axis.covered(index, 0..axis.input as isize);
            std::mem::swap(&mut self.pixels, &mut self.spare);
            self.pixels.clear();
            for outer in &self.spare {
                self.pixels
                    .extend((0..count).map(|tap| outer * axis.input + first as usize + tap * axis.dilation));
            }
            self.padded_count = self.padded_count.saturating_mul(axis.padded_taps(index));
        }
    }
}
