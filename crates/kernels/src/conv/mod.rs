//! Convolution and pooling of images, with any number of spatial axes.

mod argmax;
mod bottleneck;
mod depthwise;
mod direct;
mod filters;
mod float64;
mod images;
mod int8;
mod layout;
mod overlap_add;
mod planar;
mod pool;
#[cfg(test)]
mod tests;
mod winograd;

use std::ops::Range;

pub use argmax::max_pool_with_indices;
pub use bottleneck::{Bottleneck, Stage};
pub use filters::{ConvParams, Filters, Geometry};
pub use float64::convolve_doubles;
use images::Images;
pub use images::Planar;
pub use int8::{Int8Filters, max_pool_bytes};
pub use pool::{Pooling, pool};
use sardonyx_tensor::Result;

use crate::copy::Region;
use crate::{Cpu, Scratch};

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
    /// An axis of one pixel, which changes nothing.
    pub const FLAT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, padding: [0; 2] };

    /// At stride 1, a transposed convolution is a forward one on this axis, with flipped taps, which is how they are packed.
    fn as_forward(&self) -> Self {
        Self { padding: self.padding.map(|padding| self.span() - padding), ..*self }
    }

    /// The positions from the first window's first tap to the last window's last.
    fn reach(&self) -> Range<isize> {
        -self.padding[0]..((self.output - 1) * self.stride) as isize + self.span() + 1 - self.padding[0]
    }

    /// The taps, less those at both ends that read padding in every window. There is always at least one.
    fn live_taps(&self) -> Range<usize> {
        let before = |gap: isize| usize::try_from(gap).map_or(0, |gap| gap.div_ceil(self.dilation));
        let first = before(self.span() + 1 - self.reach().end).min(self.kernel - 1);
        first..before(self.input as isize + self.padding[0]).clamp(first + 1, self.kernel)
    }

    /// Whether an output's window lies wholly in the input.
    #[inline(always)]
    fn is_inside(&self, output: usize) -> bool {
        let start = (output * self.stride) as isize - self.padding[0];
        start >= 0 && start + self.span() < self.input as isize
    }

    /// The distance from the first tap to the last.
    fn span(&self) -> isize {
        ((self.kernel - 1) * self.dilation) as isize
    }

    /// The number of an output's taps that fall in the input or its padding.
    fn padded_taps(&self, output: usize) -> usize {
        self.covered(output, -self.padding[0]..self.input as isize + self.padding[1]).1
    }

    /// The first input inside `bounds` that an output's window reads, and the number of its taps inside `bounds`.
    fn covered(&self, output: usize, bounds: Range<isize>) -> (isize, usize) {
        let start = (output * self.stride) as isize - self.padding[0];
        let taps_before = |bound: isize| {
            usize::try_from(bound - start).map_or(0, |gap| gap.div_ceil(self.dilation).min(self.kernel))
        };
        let (skipped, reached) = (taps_before(bounds.start), taps_before(bounds.end));
        (start + (skipped * self.dilation) as isize, reached.saturating_sub(skipped))
    }
}

/// The geometry of one run of a convolution.
#[derive(Clone, Copy)]
struct Job<'a> {
    batch: usize,
    axes: &'a [WindowAxis],
    /// Those of the input, and those of the output.
    channels: [usize; 2],
    planar: Planar,
    /// As in [`Geometry`].
    pitch: usize,
}

impl Job<'_> {
    fn taps(&self) -> usize {
        self.axes.iter().fold(1, |taps, axis| taps.saturating_mul(axis.kernel))
    }

    /// The pixels of one output image.
    fn pixels(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// The input and the output.
    fn images(&self) -> [Images; 2] {
        let Self { batch, axes, channels, planar, pitch } = *self;
        [
            Images::new(batch, axes.iter().map(|axis| axis.input), channels[0], planar.input),
            Images::new(batch, axes.iter().map(|axis| axis.output), pitch, planar.output),
        ]
    }

    /// Runs a kernel that needs channels-last images, with transposes around it as the job needs.
    fn on_channels_last(
        &self,
        cpu: Cpu,
        input: &[f32],
        output: &mut [f32],
        kernel: impl FnOnce(&Job, &[f32], &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let (Self { batch, channels, planar, .. }, job) =
            (*self, &Job { planar: Planar::default(), ..*self });
        let mut copy = planar.input.then(|| Scratch::new(input.len())).transpose()?;
        if let Some(copy) = &mut copy {
            Region::transposing([batch, channels[0], input.len() / batch / channels[0]])
                .copy(cpu, input, copy)?;
        }
        let input = copy.as_deref().unwrap_or(input);
        if !planar.output {
            return kernel(job, input, output);
        }
        let mut sums = Scratch::new(output.len())?;
        kernel(job, input, &mut sums)?;
        Region::transposing([batch, self.pixels(), channels[1]]).copy(cpu, &sums, output)
    }
}
