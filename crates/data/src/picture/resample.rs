//! Resizes a picture to the same values as Pillow 13: one axis after the other, in fixed point, rounding after each.
//!
//! The `image` crate's own resizing differs from that by a level or so, which changes close scores.

use std::f64::consts::PI;
use std::ops::Range;

use image::Primitive;

use crate::Filter;

/// The fractional bits of a weight.
const PRECISION: u32 = 22;

/// Interleaved values, row by row.
pub(super) struct Raster<T> {
    pub values: Vec<T>,
    pub channels: usize,
    pub width: usize,
    pub height: usize,
}

/// An 8-bit or 16-bit value.
pub(super) trait Level: Primitive + Into<i64> + TryFrom<i64> + Default {
    fn clamped(value: i64) -> Self {
        Self::try_from(value.clamp(0, Self::DEFAULT_MAX_VALUE.into())).unwrap_or_default()
    }
}

impl Level for u8 {}
impl Level for u16 {}

/// The pixels that one new pixel is made of.
struct Taps {
    first: usize,
    weights: Vec<i64>,
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match (self, distance.abs()) {
            (_, x) if x >= self.radius() => 0.0,
            (Self::Nearest | Self::Bilinear, x) => 1.0 - x,
            (Self::Bicubic, x @ ..1.0) => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x) => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            (Self::Lanczos, x) => sinc(x) * sinc(x / 3.0),
        }
    }

    /// The taps of the `wanted` pixels of an axis that goes from `old` to `new`.
    fn taps(self, old: usize, new: usize, wanted: Range<usize>) -> Vec<Taps> {
        let (scale, only) = (old as f64 / new as f64, |first| Taps { first, weights: vec![1 << PRECISION] });
        if old == new {
            return wanted.map(only).collect();
        } else if self == Self::Nearest {
            // The position is summed step by step, and its rounding decides ties.
            let positions = std::iter::successors(Some(scale / 2.0), |position| Some(position + scale));
            return positions
                .skip(wanted.start)
                .take(wanted.len())
                .map(|at| only((at as usize).min(old - 1)))
                .collect();
        }
        let (reach, narrowing) = (self.radius() * scale.max(1.0), 1.0 / scale.max(1.0));
        let taps = wanted.map(|index| {
            let centre = (index as f64 + 0.5) * scale;
            let sources = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(old);
            let weights: Vec<f64> =
                sources.clone().map(|at| self.weight((at as f64 - centre + 0.5) * narrowing)).collect();
            let total: f64 = weights.iter().sum();
            let fixed = |weight: &f64| (weight / total * f64::from(1 << PRECISION)).round() as i64;
            Taps { first: sources.start, weights: weights.iter().map(fixed).collect() }
        });
        taps.collect()
    }
}

impl<T: Level> Raster<T> {
    /// The `window` of columns and rows of this picture at another width and height.
    pub fn resized(
        &self,
        (width, height): (usize, usize),
        window: [Range<usize>; 2],
        filter: Filter,
    ) -> Self {
        let [columns, rows] = window;
        let (across, down) =
            (filter.taps(self.width, width, columns), filter.taps(self.height, height, rows));
        // The rounding depends on the order. Pillow goes down first if that drops far more rows than it drops columns.
        if self.height.saturating_sub(height) > 2 * self.width.saturating_sub(width) {
            return self.resize_down(&down, 0).resize_across(&across, 0..down.len());
        }
        let top = down.first().map_or(0, |taps| taps.first);
        let bottom = down.last().map_or(0, |taps| taps.first + taps.weights.len());
        self.resize_across(&across, top..bottom).resize_down(&down, top)
    }

    fn resize_across(&self, across: &[Taps], rows: Range<usize>) -> Self {
        let mut values = Vec::with_capacity(rows.len() * across.len() * self.channels);
        for row in self.values.chunks(self.width * self.channels).take(rows.end).skip(rows.start) {
            match self.channels {
                1 => resize_row::<T, 1>(row, across, &mut values),
                3 => resize_row::<T, 3>(row, across, &mut values),
                _ => resize_row::<T, 4>(row, across, &mut values),
            }
        }
        Self { values, channels: self.channels, width: across.len(), height: rows.len() }
    }

    /// The first of these rows is the one that the taps know as `top`.
    fn resize_down(&self, down: &[Taps], top: usize) -> Self {
        let len = self.width * self.channels;
        let (mut values, mut sums) = (Vec::with_capacity(down.len() * len), vec![0; len]);
        for taps in down {
            sums.fill(0);
            for (row, &weight) in self.values[(taps.first - top) * len..].chunks(len).zip(&taps.weights) {
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into() * weight);
            }
            values.extend(sums.iter().map(|&sum| rounded::<T>(sum)));
        }
        Self { values, channels: self.channels, width: self.width, height: down.len() }
    }
}

fn resize_row<T: Level, const CHANNELS: usize>(row: &[T], across: &[Taps], to: &mut Vec<T>) {
    let pixels = row.as_chunks::<CHANNELS>().0;
    for taps in across {
        let mut sums = [0; CHANNELS];
        for (pixel, &weight) in pixels[taps.first..].iter().zip(&taps.weights) {
            sums.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += value.into() * weight);
        }
        to.extend(sums.map(rounded::<T>));
    }
}

fn rounded<T: Level>(sum: i64) -> T {
    T::clamped((sum + (1 << (PRECISION - 1))) >> PRECISION)
}
