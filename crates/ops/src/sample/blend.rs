//! Interpolation taps for sampling an image between its pixels.

use sardonyx_kernels::Arithmetic;

/// The interpolation taps of one sample point: a weighted sum of the pixels around it.
pub struct Blend {
    /// The first `count` are in use.
    taps: Vec<(usize, f64)>,
    count: usize,
}

impl Default for Blend {
    fn default() -> Self {
        Self { taps: vec![(0, 0.0); 16], count: 0 }
    }
}

/// The two indices around a position, and their weights. They may be outside the image.
#[inline(always)]
pub fn linear_taps(position: f64) -> [(i64, f64); 2] {
    // The bound leaves room for the arithmetic on indices, and no image reaches it.
    let position = position.clamp(-1e15, 1e15);
    let below = position.floor();
    [(below as i64, 1.0 - (position - below)), (below as i64 + 1, position - below)]
}

impl Blend {
    /// Starts a new sample point. Call [`along`](Self::along) next for each axis, in order.
    #[inline(always)]
    pub fn restart(&mut self, weight: f64) {
        (self.taps[0], self.count) = ((0, weight), 1);
    }

    /// Combines the taps so far with up to four along one more axis. Indices outside the axis read as zero.
    #[inline(always)]
    pub fn along(&mut self, size: usize, taps: impl IntoIterator<Item = (i64, f64)>) {
        // Merging duplicate indices bounds the number of taps by the number of pixels, whatever the rank.
        let (mut inside, mut count) = ([(0, 0.0); 4], 0);
        for (index, weight) in taps.into_iter().filter(|(index, _)| (*index as u64) < size as u64) {
            match inside[..count].iter_mut().find(|(known, _)| *known == index as usize) {
                Some((_, total)) => *total += weight,
                None => (inside[count], count) = ((index as usize, weight), count + 1),
            }
        }
        if self.taps.len() < self.count * count {
            self.taps.resize(self.count * count, (0, 0.0));
        }
        for old in (0..self.count).rev() {
            let (outer, share) = self.taps[old];
            for (to, &(index, weight)) in self.taps[old * count..].iter_mut().zip(&inside[..count]) {
                *to = (outer * size + index, share * weight);
            }
        }
        self.count *= count;
    }

    /// Row-major pixel indices, and their weights.
    #[inline(always)]
    pub fn taps(&self) -> &[(usize, f64)] {
        &self.taps[..self.count]
    }

    /// Adds the point's first `sums.len()` channels to `sums`. The image has `channels` channels per pixel.
    #[inline(always)]
    pub fn add_to<T: Arithmetic>(&self, image: &[T], channels: usize, sums: &mut [T]) {
        let (groups, rest) = sums.as_chunks_mut::<8>();
        for (group, sums) in groups.iter_mut().enumerate() {
            *sums = self.taps().iter().fold(*sums, |sums, &(pixel, weight)| {
                let values = &image[pixel * channels + 8 * group..][..8];
                std::array::from_fn(|lane| sums[lane].plus(T::from_f64(weight).times(values[lane])))
            });
        }
        for (channel, sum) in (8 * groups.len()..).zip(rest) {
            let term = |&(pixel, weight): &(usize, f64)| {
                T::from_f64(weight).times(image[pixel * channels + channel])
            };
            *sum = self.taps().iter().map(term).fold(*sum, T::plus);
        }
    }
}
