//! Max, sum and average pooling of NHWC images, and the indices output of MaxPool.

use sardonyx_tensor::Result;

use super::{Window, WindowAxis};
use crate::simd::{Vector, with_vector};
use crate::{Cpu, Scratch, check_cancelled};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// A NaN in the window gives NaN.
    Max,
    Sum,
    Average {
        counts_padding: bool,
    },
}

pub fn pool(
    cpu: Cpu,
    pooling: Pooling,
    window_axes: &[WindowAxis],
    channels: usize,
    input: &[f32],
    output: &mut [f32],
) -> Result<()> {
    let image_len = window_axes.iter().map(|window_axis| window_axis.input).product::<usize>() * channels;
    let Some((across, outer)) = window_axes.split_last() else { return Ok(()) };
    let rows: usize = outer.iter().map(|window_axis| window_axis.output).product();
    let taps = window_axes.iter().fold(1usize, |taps, window_axis| taps.saturating_mul(window_axis.kernel));
    // For each output of a row: its first input, and its tap counts without and with padding.
    let mut reaches = Scratch::<[usize; 3]>::new(across.output)?;
    for (at, reach) in reaches.iter_mut().enumerate() {
        let (first, count) = across.covered(at, 0..across.input as isize);
        *reach = [first.max(0) as usize, count, across.padded_taps(at)];
    }
    // Above this many taps one row can take long, so cancellation is checked at each pixel.
    const MANY_TAPS: usize = 256;
    let block_len = taps.isqrt().max(64);
    let (row_len, reaches) = (across.output * channels, &reaches[..]);
    cpu.threads.for_rows(output, row_len, taps.saturating_mul(row_len), |own, output| {
        let mut lines = Window::default();
        with_vector!(cpu.isa, V => {
            for (row, output) in own.zip(output.chunks_exact_mut(row_len)) {
                lines.move_to(outer, row % rows);
                let image = &input[row / rows * image_len..][..image_len];
                for (&[first, count, padded], output) in reaches.iter().zip(output.chunks_exact_mut(channels)) {
                    if taps > MANY_TAPS {
                        check_cancelled(taps.saturating_mul(channels))?;
                    }
                    for (vector, output) in output.chunks_mut(V::LANES).enumerate() {
                        let mut result = V::splat(if pooling == Pooling::Max { f32::NEG_INFINITY } else { 0.0 });
                        // A large window uses blocked summation, to keep the rounding error small.
                        let (mut earlier, mut summed) = (V::zero(), 0);
                        for line in &lines.pixels {
                            for tap in 0..count {
                                // Lanes past the last channel read the next pixel, and are not stored.
                                let pixel = line * across.input + first + tap * across.dilation;
                                let value = V::load(&image[pixel * channels + vector * V::LANES..]);
                                if pooling == Pooling::Max {
                                    result = V::select(value.equals(value), value.max(result), value);
                                } else if summed < block_len {
                                    (result, summed) = (result + value, summed + 1);
                                } else {
                                    (earlier, result, summed) = (earlier + result, value, 1);
                                }
                            }
                        }
                        if pooling != Pooling::Max {
                            result = earlier + result;
                        }
                        if let Pooling::Average { counts_padding } = pooling {
                            let counts = if counts_padding { [lines.padded_count, padded] } else { [lines.pixels.len(), count] };
                            result = result / V::splat(counts[0].saturating_mul(counts[1]) as f32);
                        }
                        result.store(output);
                    }
                }
            }
            Ok(())
        })
    })
}

/// Finds the argmax of each pooling window: the first element equal to its entry in `maxima`, or -1 if none is.
///
/// The indices are flat offsets into the NCHW layout. Each image must have fewer than 2^32 pixels.
pub fn max_pool_indices(
    cpu: Cpu,
    window_axes: &[WindowAxis],
    channels: usize,
    input: &[f32],
    maxima: &[f32],
    places: &mut [i64],
) -> Result<()> {
    let inputs: usize = window_axes.iter().map(|window_axis| window_axis.input).product();
    let outputs: usize = window_axes.iter().map(|window_axis| window_axis.output).product();
    cpu.threads.for_rows(places, channels, 8 * channels, |pixels, places| {
        let mut window = Window::default();
        with_vector!(cpu.isa, V => {
            for (pixel, places) in pixels.zip(places.chunks_exact_mut(channels)) {
                window.move_to(window_axes, pixel % outputs);
                let image = pixel / outputs;
                for (first, places) in (0..).step_by(V::LANES).zip(places.chunks_mut(V::LANES)) {
                    let (best, mut found) = (V::load(&maxima[pixel * channels + first..]), V::zero());
                    for &own in window.pixels.iter().rev() {
                        let (value, number) = (V::load(&input[(image * inputs + own) * channels + first..]), V::splat(f32::from_bits(own as u32)));
                        found = V::select(value.equals(best), number, V::select(value.equals(value), found, number));
                    }
                    for ((channel, place), found) in (first..).zip(places).zip(found.to_array()) {
                        let number = (image * channels + channel) * inputs + found.to_bits() as usize;
                        *place = if window.pixels.is_empty() { -1 } else { number as i64 };
                    }
                }
            }
        });
        Ok(())
    })
}
