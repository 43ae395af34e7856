//! The accuracy guard of Winograd convolution: finds the filters and tiles that need direct convolution instead.
//!
//! The error of a direct sum is relative to its own terms. Winograd's error is relative to the tile's largest pixel
//! times the largest tap, and is never zero. The two are comparable only if the filter is dense and every window of the
//! tile holds a pixel about as large as the tile's largest.

use sardonyx_tensor::Result;

use super::{POINTS, TILE, Winograd};
use crate::gemm::Panels;
use crate::simd::{Vector, with_vector};
use crate::{Cpu, Scratch};

/// The largest allowed ratio of a tile's largest pixel to the largest pixel in any one of its windows.
const MAX_RANGE: f32 = 16.0;

/// A filter whose weights are all multiples of `peak / GRID_STEPS` is in effect integer, so direct sums can be exact.
const GRID_STEPS: f32 = 4096.0;

/// Statistics of 3x3 weights that are eligible for Winograd convolution.
pub struct Guard {
    /// The weight magnitude of each input channel, relative to each filter's peak and summed over the filters.
    channel_gains: Vec<f32>,
}

impl Guard {
    /// Returns `None` if any filter needs direct convolution: an integer one (counting or copying), or a sparse one.
    pub fn new(weights: Panels, channels: usize) -> Option<Self> {
        let (mut channel_gains, mut zeros) = (vec![0.0; channels], vec![0.0; weights.columns]);
        let mut peaks = vec![0.0; weights.columns];
        with_vector!(weights.isa, V => for first in (0..weights.columns).step_by(V::LANES) {
            let (elements, stride) = weights.column::<V>(first);
            let (mut peak, mut zero_count) = (V::zero(), V::zero());
            for row in 0..weights.depth {
                let size = V::load(&elements[row * stride..]).abs();
                peak = size.max(peak);
                zero_count = zero_count + V::select(size.equals(V::zero()), V::splat(1.0), V::zero());
            }
            peak.store(&mut peaks[first..]);
            zero_count.store(&mut zeros[first..]);
            let unit = V::splat(1.0) / V::load(&peaks[first..]).max(V::splat(f32::MIN_POSITIVE));
            for (channel, gain) in channel_gains.iter_mut().enumerate() {
                let mut sum = V::zero();
                for tap in 0..9 {
                    sum = sum + V::load(&elements[(tap * channels + channel) * stride..]).abs();
                }
                *gain += (sum * unit).sum();
            }
        });

        // Channels and filters that are all zeros give exact zeros by either method.
        let unused = channel_gains.iter().filter(|gain| **gain == 0.0).count();
        let is_sparse = |filter: usize| zeros[filter] as usize >= 9 * unused + (channels - unused);
        let is_on_grid = |filter: usize| {
            let (elements, stride) = with_vector!(weights.isa, V => weights.column::<V>(filter));
            let step = peaks[filter].log2().ceil().exp2() / GRID_STEPS;
            (0..weights.depth).all(|row| elements[row * stride] % step == 0.0)
        };
        let mut filters = (0..weights.columns).filter(|&filter| peaks[filter] > 0.0);
        filters.all(|filter| !is_sparse(filter) && !is_on_grid(filter)).then_some(Self { channel_gains })
    }

    /// The magnitude of each pixel: its L1 norm, weighted by the channel gains.
    fn measure(&self, cpu: Cpu, input: &[f32]) -> Result<Scratch<f32>> {
        let channels = self.channel_gains.len();
        let mut sizes = Scratch::new(input.len() / channels)?;
        cpu.threads.for_rows(&mut sizes, 1, channels, |pixels, sizes| {
            let pixels = input[pixels.start * channels..].chunks_exact(channels);
            with_vector!(cpu.isa, V => for (size, pixel) in sizes.iter_mut().zip(pixels) {
                let mut sum = V::zero();
                for (values, gains) in pixel.chunks(V::LANES).zip(self.channel_gains.chunks(V::LANES)) {
                    sum = V::load(values).abs().mul_add(V::load(gains), sum);
                }
                *size = sum.sum();
            });
            Ok(())
        })?;
        Ok(sizes)
    }
}

/// A rectangle of output pixels.
pub struct Patch {
    /// The image index, first row and first column.
    pub corner: [usize; 3],
    pub size: [usize; 2],
}

impl Winograd<'_> {
    /// Finds the outputs that need direct convolution. Adjacent tiles in a row are merged into one patch.
    pub fn inexact_patches(&self, cpu: Cpu, guard: &Guard, input: &[f32]) -> Result<Vec<Patch>> {
        let (sizes, mut patches) = (guard.measure(cpu, input)?, Vec::<Patch>::new());
        let [down, across] = self.window_axes;
        for tile in 0..self.tiles {
            let corner @ [image, top, left] = self.place(tile);
            let size = [TILE.min(down.output - top), TILE.min(across.output - left)];
            if self.has_narrow_range(&sizes, corner, size) {
                continue;
            }
            match patches.last_mut() {
                Some(last) if left > 0 && last.corner == [image, top, left.wrapping_sub(last.size[1])] => {
                    last.size[1] += size[1];
                }
                _ => patches.push(Patch { corner, size }),
            }
        }
        Ok(patches)
    }

    fn has_narrow_range(&self, sizes: &[f32], [image, top, left]: [usize; 3], size: [usize; 2]) -> bool {
        let [down, across] = self.window_axes;
        let (mut pixels, mut peak) = ([[0.0; POINTS]; POINTS], 0.0);
        for (row, line) in pixels.iter_mut().enumerate() {
            let row = (top + row).wrapping_sub(down.padding[0] as usize);
            for (column, pixel) in line.iter_mut().enumerate() {
                let column = (left + column).wrapping_sub(across.padding[0] as usize);
                if row < down.input && column < across.input {
                    *pixel = sizes[(image * down.input + row) * across.input + column];
                    peak = if *pixel > peak { *pixel } else { peak };
                }
            }
        }
        let least = peak / MAX_RANGE;
        let holds_large_pixel = |row: usize, column: usize| {
            pixels[row + 1][column + 1] >= least
                || pixels[row..][..3]
                    .iter()
                    .flat_map(|line| &line[column..][..3])
                    .any(|pixel| *pixel >= least)
        };
        (0..size[0]).all(|row| (0..size[1]).all(|column| holds_large_pixel(row, column)))
    }
}
