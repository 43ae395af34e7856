//! RoiAlign.

use super::{Blend, linear_taps};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("RoiAlign", roi_align).adapters(ADAPTERS)];

/// The limit on samples along one side of a bin, which bounds the running time.
const MAX_SAMPLES: f64 = 4096.0;

/// Pools evenly spaced samples in each bin of each RoI. Inputs: images, RoIs, and each RoI's batch index.
fn roi_align(node: &mut NodeReader) -> Result<Lowering> {
    let bins = [node.int("output_height")?.unwrap_or(1), node.int("output_width")?.unwrap_or(1)];
    let origins = [("half_pixel", true), ("output_half_pixel", false)];
    let op = RoiAlign {
        bins: super::check_bins(&bins)?,
        samples: node.int("sampling_ratio")?.unwrap_or(0),
        scale: node.float("spatial_scale")?.unwrap_or(1.0),
        is_half_pixel: node.version() >= 16 && node.choice("coordinate_transformation_mode", &origins)?,
        takes_max: node.choice("mode", &[("avg", false), ("max", true)])?,
    };
    lowering(move |to, inputs| super::on_channels_last(to, op, inputs))
}

#[derive(Clone, Debug, PartialEq)]
struct RoiAlign {
    bins: [usize; 2],
    /// `sampling_ratio`: the samples along one side of a bin. Zero means one per pixel.
    samples: i64,
    scale: f32,
    /// Whether coordinates are shifted by half a pixel. Without the shift, a RoI is at least one pixel in size.
    is_half_pixel: bool,
    takes_max: bool,
}

/// A sample within one pixel of the image moves to its edge, and one further out is zero.
#[inline(always)]
fn taps(position: f64, size: usize) -> impl Iterator<Item = (i64, f64)> {
    let is_near = (-1.0..=size as f64).contains(&position);
    linear_taps(position.min(size as f64 - 1.0).max(0.0)).into_iter().filter(move |_| is_near)
}

impl RoiAlign {
    /// The positions of the samples along one side of a bin, for a region from `start` to `end`.
    fn positions<T: Arithmetic>(
        &self,
        [start, end]: [T; 2],
        bin: usize,
        bins: usize,
    ) -> Result<impl ExactSizeIterator<Item = f64> + Clone + use<T>> {
        let shift = T::from_f32(if self.is_half_pixel { 0.5 } else { 0.0 });
        let [start, end] = [start, end].map(|edge| edge.times(T::from_f32(self.scale)).minus(shift));
        let span = end.minus(start).to_f64();
        let side = if self.is_half_pixel { span } else { span.max(1.0) } / bins as f64;
        let count = if self.samples > 0 { self.samples as f64 } else { side.ceil() };
        ensure!(
            count <= MAX_SAMPLES,
            "a bin would have {count} samples to a side, but at most {MAX_SAMPLES} can be"
        );
        let position = move |sample| start.to_f64() + side * (bin as f64 + (sample as f64 + 0.5) / count);
        Ok((0..count as usize).map(position))
    }

    fn pool<T: Arithmetic>(&self, cx: &Run, output: &mut [T]) -> Result<()> {
        let (images, owners) = (cx.input(0)?, cx.input(2)?.as_slice::<i64>()?);
        let (regions, _) = cx.input(1)?.as_slice::<T>()?.as_chunks::<4>();
        let ([height, width, channels], [rows, columns]) =
            ([1, 2, 3].map(|axis| images.shape()[axis]), self.bins);
        cx.cpu.threads.for_rows(output, channels, 256 + 16 * channels, |bins, output| {
            let mut blend = Blend::default();
            for (bin, output) in bins.zip(output.chunks_exact_mut(channels)) {
                let region = bin / columns / rows;
                let ([left, top, right, bottom], image) =
                    (regions[region], super::image_at(images, owners[region])?);
                let ys = self.positions([top, bottom], bin / columns % rows, rows)?;
                let xs = self.positions([left, right], bin % columns, columns)?;
                let count = ys.len() * xs.len();
                output.fill(T::from_f32(if self.takes_max && count > 0 { f32::NEG_INFINITY } else { 0.0 }));
                for y in ys {
                    check_cancelled(xs.len() * (64 + 4 * channels))?;
                    vectorized!(
                        cx.cpu.isa,
                        for x in xs.clone() {
                            blend.restart(if self.takes_max { 1.0 } else { 1.0 / count as f64 });
                            blend.along(height, taps(y, height));
                            blend.along(width, taps(x, width));
                            if self.takes_max {
                                raise_to_terms(&blend, image, output);
                            } else {
                                blend.add_to(image, channels, output);
                            }
                        }
                    );
                }
            }
            Ok(())
        })
    }
}

/// Max mode: the standard takes the maximum of each sample's four weighted terms, not of their sum.
fn raise_to_terms<T: Arithmetic>(blend: &Blend, image: &[T], highest: &mut [T]) {
    let channels = highest.len();
    for (channel, highest) in highest.iter_mut().enumerate() {
        let terms = blend
            .taps()
            .iter()
            .map(|&(pixel, weight)| T::from_f64(weight).times(image[pixel * channels + channel]));
        for term in terms.chain((blend.taps().len() < 4).then(T::default)) {
            if term > *highest || term.to_f64().is_nan() {
                *highest = term;
            }
        }
    }
}

impl Op for RoiAlign {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        super::infer_regions(cx, 4, self.bins)?;
        check_shape(cx.shape(2)?, &cx.shape(1)?[..1], "its list of batch indices")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64] => self.pool::<T>(cx, output.as_mut_slice()?)?);
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}

const ADAPTERS: &[Adapter] = &[
    up(16, |cx| {
        cx.set("coordinate_transformation_mode", "output_half_pixel");
        Ok(())
    }),
    down(16, |cx| {
        if cx.text("coordinate_transformation_mode")? != "output_half_pixel" {
            return cx.lacks("coordinates of \"half_pixel\"");
        }
        cx.discard("coordinate_transformation_mode")
    }),
];
