//! Chooses an activation's range by the error that it is expected to cause on new samples.
//!
//! A narrow range clips and a wide one rounds coarsely. The greatest value that calibration saw is a poor guide to either:
//! a few samples understate the tail, and one freak overstates it. So a generalised Pareto tail is fitted to each channel's
//! greatest values in each sample (peaks over a threshold), which gives the expected error of clipping.

use itertools::Itertools;
use sardonyx_kernels::{Isa, vectorized};
use sardonyx_passes::quantize::Grid;

/// The most samples whose extremes are kept. Later ones replace them at random.
const MAX_SAMPLES: usize = 128;

/// A sample is a freak if its peak is this many times that of nine samples in ten.
const FREAK: f32 = 8.0;

/// How much more an error of clipping weighs than one of rounding. Clipped values all err the same way. In an image they
/// also come in clusters, and later layers average its rounding errors out.
const CLIPPING_WEIGHT: f32 = 1.5;
const IMAGE_CLIPPING_WEIGHT: f32 = 4.0;

/// The same for values that calibration has seen. The largest of a transformer's matter far beyond their size.
const SEEN_WEIGHT: f32 = 16.0;

/// The extremes of each channel of one activation, in some samples.
#[derive(Default)]
pub struct Extents {
    /// For each sample, how far each channel reaches below zero, and above.
    samples: Vec<[Vec<f32>; 2]>,
    /// For each channel, the elements that are not zero, which is exact on any grid.
    nonzero: Vec<f32>,
    seen: usize,
    elements: usize,
}

impl Extents {
    pub fn channels(&self) -> usize {
        self.nonzero.len()
    }

    /// The elements of one channel in one sample.
    pub fn positions(&self) -> f32 {
        self.elements as f32 / (self.seen * self.channels()) as f32
    }

    /// Adds a tensor of the shape `[outer, channels, inner]`.
    pub fn add(&mut self, isa: Isa, elements: &[f32], channels: usize, inner: usize) {
        if self.seen > 0 && channels != self.channels() {
            return;
        }
        self.nonzero.resize(channels, 0.0);
        let ([mut below, mut above], nonzero) =
            ([vec![0f32; channels], vec![0f32; channels]], &mut self.nonzero);
        vectorized!(
            isa,
            for outer in elements.chunks_exact(channels * inner) {
                if inner == 1 {
                    for (((below, above), nonzero), &x) in
                        below.iter_mut().zip(&mut above).zip(&mut *nonzero).zip(outer)
                    {
                        (*below, *above, *nonzero) =
                            (below.max(-x), above.max(x), *nonzero + f32::from(x != 0.0));
                    }
                    continue;
                }
                for (channel, plane) in outer.chunks_exact(inner).enumerate() {
                    // Positive floats sort as their bits do, and integers let the compiler vectorise.
                    let (mut low, mut high, mut count) = (0, 0, 0u32);
                    for x in plane {
                        (low, high) =
                            (low.max((-x).to_bits().cast_signed()), high.max(x.to_bits().cast_signed()));
                        count += u32::from(*x != 0.0);
                    }
                    below[channel] = below[channel].max(f32::from_bits(low.cast_unsigned()));
                    above[channel] = above[channel].max(f32::from_bits(high.cast_unsigned()));
                    nonzero[channel] += count as f32;
                }
            }
        );
        (self.seen, self.elements) = (self.seen + 1, self.elements + elements.len());
        if self.samples.len() < MAX_SAMPLES {
            self.samples.push([below, above]);
        } else if let Some(kept) =
            self.samples.get_mut(fastrand::Rng::with_seed(self.seen as u64).usize(..self.seen))
        {
            *kept = [below, above];
        }
    }

    pub fn tails(&self, is_image: bool) -> Tails {
        let peak = |sample: &[Vec<f32>; 2]| greatest(sample.iter().flatten().copied());
        let peaks = self.samples.iter().map(peak).sorted_by(f32::total_cmp).collect_vec();
        let usual = Some(peaks[(peaks.len() * 9).div_ceil(10) - 1])
            .filter(|&usual| usual > 0.0)
            .unwrap_or(f32::INFINITY);
        let samples = self.samples.iter().filter(|sample| peak(sample) <= FREAK * usual).collect_vec();
        let sides =
            [0, 1].map(|side| Side::fit(&samples.iter().map(|sample| &sample[side][..]).collect_vec()));
        Tails {
            sides,
            clipping_weight: if is_image { IMAGE_CLIPPING_WEIGHT } else { CLIPPING_WEIGHT },
            samples: samples.len() as f32,
            nonzero: self.nonzero.iter().map(|count| count / self.seen as f32).collect(),
        }
    }
}

pub fn greatest(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(0.0, f32::max)
}

/// The distribution of one channel's greatest magnitude in a sample, above a threshold, on one side of zero.
#[derive(Clone, Copy)]
struct Tail {
    threshold: f32,
    mean_excess: f32,
    greatest: f32,
}

struct Side {
    channels: Vec<Tail>,
    /// The share of the samples above the threshold, and the shape of all the tails. The greater that is, the heavier they are.
    share: f32,
    shape: f32,
    /// Whether several samples reach the very same peak, as pictures and clamped values do. No new one will pass it.
    is_bounded: bool,
}

impl Side {
    /// Each sample has the greatest magnitude of each channel.
    fn fit(samples: &[&[f32]]) -> Self {
        const POOLING: f32 = 0.35;
        const SHAPES: [f32; 2] = [-0.1, 0.25];
        let count = (samples.len() / 4).max(3).min(samples.len() - 1);
        // The first two L-moments of the excesses, summed over the channels.
        let (mut first, mut second) = (0.0, 0.0);
        let tail = |channel: usize| {
            let values =
                samples.iter().map(|sample| sample[channel]).sorted_by(|a, b| b.total_cmp(a)).collect_vec();
            let (threshold, excesses) =
                (values[count], values[..count].iter().map(|value| value - values[count]));
            // One sample shows no spread, so it is guessed.
            let mean_excess =
                if count == 0 { threshold / 3.0 } else { excesses.clone().sum::<f32>() / count as f32 };
            first += mean_excess;
            second += excesses
                .enumerate()
                .map(|(rank, x)| x * (1.0 - 2.0 * rank as f32 / (count as f32 - 1.0)))
                .sum::<f32>()
                / count as f32;
            Tail { threshold, mean_excess, greatest: values[0] }
        };
        let mut channels = (0..samples[0].len()).map(tail).collect_vec();
        // A few excesses are a noisy measure, so each channel also takes after the others, in proportion to its level.
        let usual = first
            / channels
                .iter()
                .map(|tail| tail.threshold + tail.mean_excess)
                .sum::<f32>()
                .max(f32::MIN_POSITIVE);
        for tail in &mut channels {
            tail.mean_excess += POOLING * (usual * (tail.threshold + tail.mean_excess) - tail.mean_excess);
        }
        let shape = Some(2.0 - first / second)
            .filter(|shape| shape.is_finite())
            .map_or(0.0, |shape| shape.clamp(SHAPES[0], SHAPES[1]));
        let peaks = samples.iter().map(|sample| greatest(sample.iter().copied())).collect_vec();
        let most = greatest(peaks.iter().copied());
        let is_bounded = peaks.iter().filter(|&&peak| peak == most).count() > 1;
        Self { channels, share: (count + 1) as f32 / (samples.len() + 1) as f32, shape, is_bounded }
    }

    /// The expected squared error in one sample of clipping a channel at `limit`, given how many samples were seen.
    fn clipping(&self, tail: Tail, limit: f32, samples: f32, weight: f32) -> f32 {
        let (shape, seen) = (self.shape, (tail.greatest - limit).max(0.0).powi(2) / samples);
        let (scale, short) = (tail.mean_excess * (1.0 - shape), (tail.threshold - limit).max(0.0));
        let beyond = (limit - tail.threshold).max(0.0) / scale.max(f32::MIN_POSITIVE);
        let decay = match shape.abs() < 0.01 {
            true => (-beyond).exp(),
            false => (1.0 + shape * beyond).max(0.0).powf(2.0 - 1.0 / shape),
        };
        let expected = self.share * 2.0 * tail.mean_excess * (scale / (1.0 - 2.0 * shape) * decay + short);
        if self.is_bounded && seen == 0.0 {
            0.0
        } else {
            (SEEN_WEIGHT * (seen + short * short)).max(weight * expected)
        }
    }
}

/// The model of one activation's extremes.
pub struct Tails {
    sides: [Side; 2],
    samples: f32,
    clipping_weight: f32,
    /// For each channel, in one sample.
    nonzero: Vec<f32>,
}

impl Tails {
    /// Whether each channel has been seen too seldom to tell it from the others.
    pub fn are_few(&self, positions: f32) -> bool {
        self.samples * positions < 16.0
    }

    /// The magnitude that each channel will seldom pass.
    pub fn reaches(&self) -> Vec<f32> {
        let reach = |tail: &Tail| tail.greatest.max(tail.threshold + 3.0 * tail.mean_excess);
        self.sides[0]
            .channels
            .iter()
            .zip(&self.sides[1].channels)
            .map(|(below, above)| reach(below).max(reach(above)))
            .collect()
    }

    /// The best grid for the activation with each channel divided by its factor, and that grid's expected squared error in
    /// one sample. Each channel's error is multiplied by its weight.
    pub fn best_grid(&self, factors: &[f32], weights: &[f32]) -> (Grid, f32) {
        let noise: f32 =
            (0..factors.len()).map(|at| self.nonzero[at] * weights[at] * factors[at].powi(2)).sum::<f32>()
                / 12.0;
        let candidates = self.sides.each_ref().map(|side| {
            let seen =
                greatest(side.channels.iter().zip(factors).map(|(tail, factor)| tail.greatest / factor));
            let limits = (-16..=if side.is_bounded { 0 } else { 24 })
                .map(move |step| seen * (step as f32 / 12.0).exp2());
            let error = |limit: f32| {
                let each = side.channels.iter().zip(factors).zip(weights);
                each.map(|((tail, factor), weight)| {
                    weight * side.clipping(*tail, limit * factor, self.samples, self.clipping_weight)
                })
                .sum::<f32>()
            };
            limits.dedup().map(|limit| (limit, error(limit))).collect_vec()
        });
        let pairs = candidates[0].iter().cartesian_product(&candidates[1]);
        let errors = pairs.map(|(low, high)| {
            ([low.0, high.0], low.1 + high.1 + noise * ((low.0 + high.0) / 255.0).powi(2))
        });
        let ([below, above], error) = errors.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let scale = Some((below + above) / 255.0).filter(|scale| scale.is_normal()).unwrap_or(1.0 / 128.0);
        (
            Grid { scale, zero_point: if below + above > 0.0 { (below / scale).round() as u8 } else { 128 } },
            error,
        )
    }
}
