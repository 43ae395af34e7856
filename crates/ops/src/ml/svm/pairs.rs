//! One-vs-one voting and pairwise coupling, which turn pairwise decision values into a score per class.

use crate::ml::rows::{infer_rows, map_rows};
use crate::prelude::*;

/// The pairs of classes, in the order of their decision values.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// Counts the pairs that each class wins. A positive decision value is a vote for the pair's first class.
#[derive(Clone, Debug, PartialEq)]
pub struct Votes {
    pub classes: usize,
}

impl Op for Votes {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_rows(cx, self.classes)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        map_rows(cx, self.classes.pow(2), |decisions, votes, _| {
            votes.fill(0.0);
            for ((first, second), &decision) in pairs(self.classes).zip(decisions) {
                votes[if decision > 0.0 { first } else { second }] += 1.0;
            }
        })
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}

/// Turns each decision into a probability by Platt's sigmoid, and then finds the distribution that fits
/// them best, by the second method of Wu, Lin and Weng (2004).
#[derive(Clone, Debug, PartialEq)]
pub struct Probabilities {
    pub classes: usize,
    pub slopes: Vec<f32>,
    pub shifts: Vec<f32>,
}

impl Op for Probabilities {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_rows(cx, self.classes)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        const LEAST: f64 = 1e-7;
        let classes = self.classes;
        map_rows(cx, 64 * classes.pow(2), |decisions, probabilities, misfit| {
            misfit.clear();
            misfit.resize(classes * classes, 0.0);
            for (pair, (a, b)) in pairs(classes).enumerate() {
                let logit = decisions[pair] * f64::from(self.slopes[pair]) + f64::from(self.shifts[pair]);
                let win = (1.0 / (1.0 + logit.exp())).clamp(LEAST, 1.0 - LEAST);
                let loss = 1.0 - win;
                misfit[a * classes + a] += loss * loss;
                misfit[b * classes + b] += win * win;
                misfit[a * classes + b] = -win * loss;
                misfit[b * classes + a] = -win * loss;
            }
            minimize(misfit, probabilities);
        })
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}

/// Finds the distribution `p` with the least `p' Q p`, one coordinate at a time.
/// The iteration stops where libsvm's does, well short of the optimum, so that results match the trained model's.
fn minimize(q: &[f64], p: &mut [f64]) {
    let count = p.len();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    p.fill(1.0 / count as f64);
    for _ in 0..count.max(100) {
        let mut level: f64 = q.chunks_exact(count).zip(&*p).map(|(row, share)| share * dot(row, p)).sum();
        if q.chunks_exact(count).all(|row| (dot(row, p) - level).abs() < 0.005 / count as f64) {
            return;
        }
        for (class, row) in q.chunks_exact(count).enumerate() {
            let slope = dot(row, p);
            let step = (level - slope) / row[class];
            p[class] += step;
            p.iter_mut().for_each(|share| *share /= 1.0 + step);
            level = (level + step * (step * row[class] + 2.0 * slope)) / (1.0 + step).powi(2);
        }
    }
}
