//! The accuracy guard of Winograd convolution: finds the filters and outputs that need direct convolution instead.
//!
//! The error of a direct sum is relative to its own terms. Winograd's error is relative to the tile's largest pixel
//! times the largest tap, and is never zero. The two are comparable only if the filter is dense and every window of the
//! tile holds a pixel about as large as the tile's largest.

use sardonyx_tensor::Result;

use super::Place;
use crate::conv::{Job, Pooling};
use crate::gemm::Panels;
use crate::simd::{Pair, with_vector};
use crate::{Cpu, Scratch};

/// The largest allowed ratio of a tile's largest pixel to the largest pixel in any one of its windows.
const MAX_RANGE: f32 = 16.0;

/// A filter whose weights are all multiples of `peak / GRID_STEPS` is in effect integer, so direct sums can be exact.
const GRID_STEPS: f32 = 4096.0;

/// Statistics of weights that are eligible for Winograd convolution.
pub struct Guard {
    /// The weight magnitude of each input channel, relative to each filter's peak and summed over the filters.
    channel_gains: Vec<f32>,
}

impl Guard {
    /// About what the guard costs for each pixel, in vector multiplications.
    pub const COST: f64 = 24.0;

    /// Returns `None` if any filter needs direct convolution: an integer one (counting or copying), or a sparse one.
    pub fn new(weights: Panels, taps: usize) -> Option<Self> {
        let channels = weights.depth / taps;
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
                for tap in 0..taps {
                    sum = sum + V::load(&elements[(tap * channels + channel) * stride..]).abs();
                }
                *gain += (sum * unit).sum();
            }
        });

        // Channels and filters that are all zeros give exact zeros by either method.
        let unused = channel_gains.iter().filter(|gain| **gain == 0.0).count();
        let is_sparse = |filter: usize| zeros[filter] as usize >= taps * unused + (channels - unused);
        let is_on_grid = |filter: usize| {
            let (elements, stride) = with_vector!(weights.isa, V => weights.column::<V>(filter));
            let step = peaks[filter].log2().ceil().exp2() / GRID_STEPS;
            (0..weights.depth).all(|row| elements[row * stride] % step == 0.0)
        };
        let mut filters = (0..weights.columns).filter(|&filter| peaks[filter] > 0.0);
        filters.all(|filter| !is_sparse(filter) && !is_on_grid(filter)).then_some(Self { channel_gains })
    }

    /// For each output, the magnitude of the largest pixel in its window. A pixel's magnitude is its L1 norm, weighted
    /// by the channel gains. `input` starts at the group's first channel.
    pub(super) fn window_peaks(&self, cpu: Cpu, job: &Job, input: &[f32]) -> Result<Scratch<f32>> {
        let (gains, pixel_len) = (&self.channel_gains[..], job.channels[0]);
        let mut sizes = Scratch::new(input.len().div_ceil(pixel_len))?;
        cpu.threads.for_rows(&mut sizes, 1, gains.len(), |pixels, sizes| {
            with_vector!(cpu.isa, V => for (size, pixel) in sizes.iter_mut().zip(pixels) {
                let (mut sum, pixel) = (Pair::<V>::zero(), &input[pixel * pixel_len..][..gains.len()]);
                for (values, gains) in pixel.chunks(2 * V::LANES).zip(gains.chunks(2 * V::LANES)) {
                    sum = Pair::<V>::load(values).abs().mul_add(Pair::load(gains), sum);
                }
                *size = sum.sum();
            });
            Ok(())
        })?;
        let mut peaks = Scratch::new(job.batch * job.pixels())?;
        Pooling::Max.of(cpu, job.axes, 1, &sizes, &mut peaks)?;
        Ok(peaks)
    }
}

/// Lists all the outputs of a tile, if any one's window holds only pixels that are small beside the tile's largest.
pub fn list_inexact(
    peaks: &[f32],
    place: &Place,
    [row_step, column_step]: [usize; 2],
    found: &mut Vec<usize>,
) {
    let each = |visit: &mut dyn FnMut(usize)| {
        for row in 0..place.counts[1] {
            (0..place.counts[2])
                .for_each(|column| visit(place.pixels[1] + row * row_step + column * column_step));
        }
    };
    let (mut lowest, mut highest) = (f32::INFINITY, 0.0);
    each(&mut |pixel| {
        let peak = peaks[pixel];
        (lowest, highest) =
            (if peak < lowest { peak } else { lowest }, if peak > highest { peak } else { highest });
    });
    if lowest < highest / MAX_RANGE {
        each(&mut |pixel| found.push(pixel));
    }
}
