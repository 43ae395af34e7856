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

    /// Starts a new sample point between four pixels of a plane. That is `restart` and `along` twice, without branches.
    #[inline(always)]
    pub fn bilinear(
        &mut self,
        weight: f64,
        [height, width]: [usize; 2],
        [down, across]: [[(i64, f64); 2]; 2],
    ) {
        let (taps, mut count) = (&mut self.taps[..4], 0);
        for (y, share) in down {
            for (x, part) in across {
                taps[count % 4] =
                    ((y as usize).wrapping_mul(width).wrapping_add(x as usize), weight * share * part);
                count += usize::from(((y as u64) < height as u64) & ((x as u64) < width as u64));
            }
        }
        self.count = count;
    }

    /// Row-major pixel indices, and their weights.
    #[inline(always)]
    pub fn taps(&self) -> &[(usize, f64)] {
        &self.taps[..self.count]
    }

    /// Adds `N` channels, from `first` on.
    #[inline(always)]
    fn add_few<T: Arithmetic, const N: usize>(
        &self,
        image: &[T],
        channels: usize,
        first: usize,
        sums: &mut [T],
    ) {
        let mut totals: [T; N] = std::array::from_fn(|lane| sums[lane]);
        for &(pixel, weight) in self.taps() {
            let values = &image[pixel * channels + first..][..N];
            totals = std::array::from_fn(|lane| totals[lane].plus(T::from_f64(weight).times(values[lane])));
        }
        sums[..N].copy_from_slice(&totals);
    }

    /// Adds the point's first `sums.len()` channels to `sums`. The image has `channels` channels per pixel.
    #[inline(always)]
    pub fn add_to<T: Arithmetic>(&self, image: &[T], channels: usize, sums: &mut [T]) {
        let (groups, rest) = sums.as_chunks_mut::<8>();
        for (group, sums) in groups.iter_mut().enumerate() {
            self.add_few::<T, 8>(image, channels, 8 * group, sums);
        }
        let first = 8 * groups.len();
        match rest.len() {
            0 => {}
            1 => self.add_few::<T, 1>(image, channels, first, rest),
            2 => self.add_few::<T, 2>(image, channels, first, rest),
            3 => self.add_few::<T, 3>(image, channels, first, rest),
            _ => (first..)
                .zip(rest.chunks_mut(1))
                .for_each(|(at, sum)| self.add_few::<T, 1>(image, channels, at, sum)),
        }
    }
}
