//! MaxRoiPool (RoI pooling).

use std::ops::Range;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("MaxRoiPool", max_roi_pool)];

/// Inputs: images, and RoIs that each start with a batch index. Outputs each bin's maximum, or zero for an empty bin.
fn max_roi_pool(node: &mut NodeReader) -> Result<Lowering> {
    let bins = super::check_bins(node.required("pooled_shape", NodeReader::ints)?)?;
    let op = MaxRoiPool { bins, scale: node.float("spatial_scale")?.unwrap_or(1.0) };
    lowering(move |to, inputs| super::on_channels_last(to, op, inputs))
}

#[derive(Clone, Debug, PartialEq)]
struct MaxRoiPool {
    bins: [usize; 2],
    scale: f32,
}

impl MaxRoiPool {
    /// The pixel range along one side of a bin. It is computed in `f32`, as when networks with this op were trained.
    fn pixels<T: Number>(&self, edges: [T; 2], bin: usize, bins: usize, size: usize) -> Range<usize> {
        let [first, last] = edges.map(|edge| (edge.cast::<f32>() * self.scale).round());
        let side = (last - first + 1.0).max(1.0) / bins as f32;
        let [start, end] = [(side * bin as f32).floor(), (side * (bin + 1) as f32).ceil()];
        (start + first) as usize..size.min((end + first) as usize)
    }

    fn pool<T: Number>(&self, cx: &Run, output: &mut [T]) -> Result<()> {
        let (images, (regions, _)) = (cx.input(0)?, cx.input(1)?.as_slice::<T>()?.as_chunks::<5>());
        let ([height, width, channels], [rows, columns]) =
            ([1, 2, 3].map(|axis| images.shape()[axis]), self.bins);
        cx.cpu.threads.for_rows(output, channels, 16 * channels, |bins, output| {
            for (bin, output) in bins.zip(output.chunks_exact_mut(channels)) {
                let [owner, left, top, right, bottom] = regions[bin / columns / rows];
                let image = super::image_at::<T>(images, owner.to_i64())?;
                let ys = self.pixels([top, bottom], bin / columns % rows, rows, height);
                let xs = self.pixels([left, right], bin % columns, columns, width);
                output.fill(T::from_f32(if ys.is_empty() || xs.is_empty() {
                    0.0
                } else {
                    f32::NEG_INFINITY
                }));
                check_cancelled(ys.len() * xs.len() * channels)?;
                for pixel in ys.flat_map(|y| xs.clone().map(move |x| y * width + x)) {
                    for (highest, &next) in output.iter_mut().zip(&image[pixel * channels..]) {
                        *highest = if next > *highest || next.to_f64().is_nan() { next } else { *highest };
                    }
                }
            }
            Ok(())
        })
    }
}

impl Op for MaxRoiPool {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        super::infer_regions(cx, 5, self.bins)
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
