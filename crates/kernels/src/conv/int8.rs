//! Quantised (int8) convolution on the integer GEMM. Two or four channels are packed into each 32-bit word.

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, Shape, element_count};

use super::WindowAxis;
use super::layout::{Layout, taps_of};
use crate::gemm::{Bytes, PackedInt8, Sums};
use crate::{Cpu, Isa};

/// The packed weights of a convolution that has one group and is not transposed.
pub struct Int8Filters {
    weights: PackedInt8,
    taps: Vec<Shape>,
}

impl Int8Filters {
    /// Each row of `weights` is a filter, laid out `[channel, tap]`. Zero points may be per filter.
    pub fn new(isa: Isa, weights: Bytes, kernel: &[usize]) -> Result<Self> {
        ensure_memory(element_count(kernel)?, 2 * size_of::<Shape>())?;
        let taps: Vec<Shape> = taps_of(kernel).collect();
        let (source, channels) =
            (Bytes { matrix: weights.matrix.transposed(), ..weights }, weights.matrix.columns / taps.len());
        let weights =
            PackedInt8::gather(isa, source, channels, |row| row % channels * taps.len() + row / channels)?;
        Ok(Self { weights, taps })
    }

    /// Each row of `images` is one NHWC pixel. The input has a single zero point.
    pub fn apply(
        &self,
        cpu: Cpu,
        batch: usize,
        window_axes: &[WindowAxis],
        images: Bytes,
        sums: Sums,
    ) -> Result<()> {
        assert!(images.zero_points.len() <= 1);
        let ((words, zeros), run_len) = (self.weights.words_of(cpu, images)?, self.weights.run_words());
        let layout = Layout::new(batch, window_axes, false, [run_len, self.weights.columns()])?;
        let padded = layout.has_border().then(|| layout.pad(cpu, &words, zeros)).transpose()?;
        let Some((rows, _)) = layout.rows(&[], &self.taps, Some(run_len)) else { return Ok(()) };
        self.weights.multiply(cpu, padded.as_deref().unwrap_or(&words), zeros, &rows, sums)
    }
}
