use sardonyx_tensor::Result;

use super::{Slide, Window};
use crate::Cpu;
use crate::simd::{Vector, with_vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// A NaN in the window gives NaN.
    Max,
    Sum,
    Average {
        counts_padding: bool,
    },
}

/// Pools each channel of a batch of images.
pub fn pool(
    cpu: Cpu,
    pooling: Pooling,
    slides: &[Slide],
    channels: usize,
    input: &[f32],
    output: &mut [f32],
) -> Result<()> {
    let image_len = slides.iter().map(|slide| slide.input).product::<usize>() * channels;
    let outputs: usize = slides.iter().map(|slide| slide.output).product();
    let taps = slides.iter().fold(1usize, |taps, slide| taps.saturating_mul(slide.kernel));
    cpu.threads.for_rows(output, channels, taps.saturating_mul(channels), |pixels, output| {
        let mut window = Window::default();
        with_vector!(cpu.isa, V => {
            for (pixel, output) in pixels.zip(output.chunks_exact_mut(channels)) {
                window.move_to(slides, pixel % outputs);
                let image = &input[pixel / outputs * image_len..][..image_len];
                for (vector, output) in output.chunks_mut(V::LANES).enumerate() {
                    combine::<V>(pooling, &window, &image[(vector * V::LANES).min(image_len)..], channels).store(output);
                }
            }
        });
        Ok(())
    })
}

/// Lanes past the last channel read the next pixel, and are not stored.
#[inline(always)]
fn combine<V: Vector>(pooling: Pooling, window: &Window, image: &[f32], channels: usize) -> V {
    let mut result = V::splat(if pooling == Pooling::Max { f32::NEG_INFINITY } else { 0.0 });
    for pixel in &window.pixels {
        let value = V::load(&image[pixel * channels..]);
        result = match pooling {
            Pooling::Max => V::select(value.equals(value), value.max(result), value),
            Pooling::Sum | Pooling::Average { .. } => result + value,
        };
    }
    match pooling {
        Pooling::Max | Pooling::Sum => result,
        Pooling::Average { counts_padding: true } => result / V::splat(window.padded_count as f32),
        Pooling::Average { counts_padding: false } => result / V::splat(window.pixels.len() as f32),
    }
}
