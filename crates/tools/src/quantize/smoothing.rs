//! Smoothing: divides each channel of an activation by a factor, and multiplies the weights that read it by the same.
//!
//! One scale serves a whole activation, so its few loud channels drown the rest. Evening them out moves that trouble into
//! the weights. SmoothQuant and cross-layer equalisation fix how far to go; here each group of activations takes the
//! factors with the least expected error on both sides.

use itertools::Itertools;
use sardonyx_passes::quantize::Grid;

use super::ranges::{Tails, greatest};

/// The powers of a channel's reach, and of the norm of its weights, that are tried as factors.
const POWERS: [[f32; 2]; 8] =
    [[0.25, 0.0], [0.5, 0.0], [0.75, 0.0], [1.0, 0.0], [0.25, 0.25], [0.5, 0.25], [0.5, 0.5], [0.75, 0.25]];

/// Factors must lower the error to this share, since they can cost a pass over the activation.
const LEAST_GAIN: f32 = 0.85;

/// The steps from zero to a channel's largest weight, after the limit on their sums, and the share of their rounding
/// error that is not compensated.
const WEIGHT_STEPS: f32 = 96.0;
const UNCOMPENSATED: f32 = 0.5;

/// What smoothing needs to know of a layer that reads the activations.
pub struct Consumer {
    /// For each input channel: the sum of its squared weights, and its mean square in the layer's windows.
    pub norms: Vec<f32>,
    pub powers: Vec<f32>,
    /// For each input channel, the largest magnitude among its weights for each output of its group.
    pub peaks: Vec<f32>,
    pub groups: usize,
}

impl Consumer {
    /// The expected square of the output, summed over its channels.
    fn signal(&self) -> f32 {
        self.norms
            .iter()
            .zip(&self.powers)
            .map(|(norm, power)| norm * power)
            .sum::<f32>()
            .max(f32::MIN_POSITIVE)
    }

    /// The relative squared error that rounding the weights adds.
    fn error(&self, factors: &[f32], taps: f32) -> f32 {
        let (inputs, outputs) = (factors.len() / self.groups, self.peaks.len() / factors.len());
        let of_group = |group: usize| {
            let (mut peaks, mut power) = (vec![0f32; outputs], 0.0);
            for (channel, factor) in factors.iter().enumerate().skip(group * inputs).take(inputs) {
                let own = &self.peaks[channel * outputs..][..outputs];
                peaks.iter_mut().zip(own).for_each(|(peak, own)| *peak = peak.max(own * factor));
                power += self.powers[channel] / factor.powi(2);
            }
            power * peaks.iter().map(|peak| (peak / WEIGHT_STEPS).powi(2)).sum::<f32>()
        };
        UNCOMPENSATED * taps * (0..self.groups).map(of_group).sum::<f32>() / 12.0 / self.signal()
    }
}

/// An activation of a group, and the elements that each of its channels has in one sample.
pub struct Activation {
    pub tails: Tails,
    pub positions: f32,
}

/// The factors for a group, unless they are best all one, and the grid of each of its activations. Each consumer comes with
/// its number of taps.
pub fn choose(
    activations: &[Activation],
    consumers: &[(&Consumer, usize)],
    is_fixed: bool,
) -> (Option<Vec<f32>>, Vec<Grid>) {
    let reaches = activations.iter().map(|each| each.tails.reaches()).collect_vec();
    let grid_alone = |(each, reaches): (&Activation, &Vec<f32>)| {
        each.tails.best_grid(&vec![1.0; reaches.len()], &vec![1.0; reaches.len()]).0
    };
    let counts =
        reaches.iter().map(Vec::len).chain(consumers.iter().map(|(consumer, _)| consumer.norms.len()));
    let Ok(channels) = counts.into_iter().all_equal_value() else {
        return (None, activations.iter().zip(&reaches).map(grid_alone).collect());
    };
    // An error in a channel matters as much as the layers amplify it.
    let mut weights = vec![f32::from(consumers.is_empty()); channels];
    for (consumer, _) in consumers {
        let signal = consumer.signal();
        weights.iter_mut().zip(&consumer.norms).for_each(|(weight, norm)| *weight += norm / signal);
    }
    // Other nodes may read a channel that the layers ignore.
    let floor = weights.iter().sum::<f32>() / channels as f32 / 16.0;
    weights.iter_mut().for_each(|weight| *weight += floor);
    let evaluate = |factors: &[f32]| {
        let (grids, errors): (Vec<_>, Vec<_>) =
            activations.iter().map(|each| each.tails.best_grid(factors, &weights)).unzip();
        let of_activations: f32 =
            errors.iter().zip(activations).map(|(error, each)| error / each.positions).sum();
        (
            grids,
            of_activations
                + consumers.iter().map(|(consumer, taps)| consumer.error(factors, *taps as f32)).sum::<f32>(),
        )
    };
    let (mut grids, plain) = evaluate(&vec![1.0; channels]);
    let (mut best, mut least) = (None, LEAST_GAIN * plain);

    let peaks =
        reaches.iter().map(|each| greatest(each.iter().copied()).max(f32::MIN_POSITIVE)).collect_vec();
    let reach =
        |channel: usize| greatest(reaches.iter().zip(&peaks).map(|(each, peak)| each[channel] / peak));
    let [reaches, norms] =
        [(0..channels).map(reach).collect_vec(), weights.iter().map(|x| x.sqrt()).collect()]
            .map(around_median);
    let is_fixed = is_fixed || activations.iter().any(|each| each.tails.are_few(each.positions));
    for [a, b] in POWERS.into_iter().filter(|_| !is_fixed) {
        let factors =
            reaches.iter().zip(&norms).map(|(reach, norm)| reach.powf(a) / norm.powf(b)).collect_vec();
        let (own, error) = evaluate(&factors);
        if error < least && factors.iter().all(|factor| factor.is_normal()) {
            (best, grids, least) = (Some(factors), own, error);
        }
    }
    (best, grids)
}

/// Values over their median. None is under a quarter, as a channel that was quiet in calibration may not stay so.
fn around_median(values: Vec<f32>) -> Vec<f32> {
    let positive = values.iter().copied().filter(|&x| x > 0.0).sorted_by(f32::total_cmp).collect_vec();
    let median = positive.get(positive.len() / 2).map_or(1.0, |&median| median);
    values.iter().map(|&value| if value > 0.0 { (value / median).max(0.25) } else { 1.0 }).collect()
}
