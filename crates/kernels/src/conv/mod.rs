//! Convolution and pooling of channels-last images, with any number of spatial axes.

mod bytes;
mod depthwise;
mod doubles;
mod filters;
mod layout;
mod padding;
mod pool;
#[cfg(test)]
mod tests;
mod winograd;

pub use bytes::ByteFilters;
pub use doubles::convolve_doubles;
pub use filters::{ConvParams, Filters};
pub use pool::{Pooling, places_of_maxima, pool};
use smallvec::SmallVec;

/// How a window slides along one spatial axis.
///
/// Tap `k` of output `o` is input `o * stride + k * dilation - padding[0]`. In a transposed
/// convolution, input and output trade places in that formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after. Only in a transposed convolution can it be negative.
    pub padding: [isize; 2],
}

impl WindowAxis {
    /// The first input that an output's window covers, and how many of its taps are inside `bounds`.
    fn covered(&self, output: usize, bounds: std::ops::Range<isize>) -> (isize, usize) {
        let start = (output * self.stride) as isize - self.padding[0];
        let taps_before = |bound: isize| {
            usize::try_from(bound - start).map_or(0, |gap| gap.div_ceil(self.dilation).min(self.kernel))
        };
        let (skipped, reached) = (taps_before(bounds.start), taps_before(bounds.end));
        (start + (skipped * self.dilation) as isize, reached.saturating_sub(skipped))
    }
}

/// The pixels under one output's window.
#[derive(Default)]
pub struct Window {
    /// Their row-major numbers within the image, in order. Padding is left out.
    pub pixels: Vec<usize>,
    /// The taps that lie in the image or its padding.
    pub padded_count: usize,
    spare: Vec<usize>,
}

impl Window {
    /// Moves to the output pixel with this row-major number.
    pub fn move_to(&mut self, slides: &[WindowAxis], mut output: usize) {
        let mut index = SmallVec::<[usize; 4]>::from_elem(0, slides.len());
        for (index, slide) in index.iter_mut().zip(slides).rev() {
            (output, *index) = (output / slide.output, output % slide.output);
        }
        self.pixels.clear();
        self.pixels.push(0);
        self.padded_count = 1;
        for (slide, &index) in slides.iter().zip(&index) {
            let (first, count) = slide.covered(index, 0..slide.input as isize);
            std::mem::swap(&mut self.pixels, &mut self.spare);
            self.pixels.clear();
            for outer in &self.spare {
                self.pixels.extend(
                    (0..count).map(|tap| outer * slide.input + first as usize + tap * slide.dilation),
                );
            }
            let padded = slide.covered(index, -slide.padding[0]..slide.input as isize + slide.padding[1]).1;
            self.padded_count = self.padded_count.saturating_mul(padded);
        }
    }
}
