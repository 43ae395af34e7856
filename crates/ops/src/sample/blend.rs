//! Interpolation taps for sampling an image between its pixels.

use smallvec::SmallVec;

use crate::arithmetic::Arithmetic;

/// The interpolation taps of one sample point: a weighted sum of the pixels around it.
#[derive(Default)]
pub struct Blend {
    /// Row-major pixel indices, and their weights.
    pub taps: Vec<(usize, f64)>,
    spare: Vec<(usize, f64)>,
}

/// The two indices around a position, and their weights. They may be outside the image.
#[inline]
pub fn linear_taps(position: f64) -> [(i64, f64); 2] {
    // The bound leaves room for the arithmetic on indices, and no image reaches it.
    let position = position.clamp(-1e15, 1e15);
    let below = position.floor();
    [(below as i64, 1.0 - (position - below)), (below as i64 + 1, position - below)]
}

impl Blend {
    /// Starts a new sample point. Call [`along`](Self::along) next for each axis, in order.
    pub fn restart(&mut self, weight: f64) {
        self.taps.clear();
        self.taps.push((0, weight));
    }

    /// Combines the taps so far with those along one more axis. Indices outside the axis read as zero.
    #[inline]
    pub fn along(&mut self, size: usize, taps: impl IntoIterator<Item = (i64, f64)>) {
        // Merging duplicate indices bounds the number of taps by the number of pixels, whatever the rank.
        let mut inside = SmallVec::<[(usize, f64); 4]>::new();
        for (index, weight) in taps.into_iter().filter(|(index, _)| (*index as u64) < size as u64) {
            match inside.iter_mut().find(|(known, _)| *known == index as usize) {
                Some((_, total)) => *total += weight,
                None => inside.push((index as usize, weight)),
            }
        }
        std::mem::swap(&mut self.taps, &mut self.spare);
        self.taps.clear();
        for &(outer, share) in &self.spare {
            self.taps.extend(inside.iter().map(|&(index, weight)| (outer * size + index, share * weight)));
        }
    }

    /// Adds the point's first `sums.len()` channels to `sums`. The image has `channels` channels per pixel.
    #[inline]
    pub fn add_to<T: Arithmetic>(&self, image: &[T], channels: usize, sums: &mut [T]) {
        for &(pixel, weight) in &self.taps {
            let weight = T::from_f64(weight);
            for (sum, element) in sums.iter_mut().zip(&image[pixel * channels..]) {
                *sum = sum.plus(weight.times(*element));
            }
        }
    }
}
