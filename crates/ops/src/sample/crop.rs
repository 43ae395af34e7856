use super::{check_bins, image_at, infer_regions};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("CropAndResize", crop_and_resize).in_domain(MICROSOFT)];

/// TensorFlow's `crop_and_resize`. Inputs: images, boxes, each box's batch index, and the crop size.
/// A box is its top, left, bottom and right, where 0 and 1 are the centres of the outermost pixels.
fn crop_and_resize(node: &mut NodeReader) -> Result<Lowering> {
    let op = SampleBoxes {
        interpolates: node.choice("mode", &[("bilinear", true), ("nearest", false)])?,
        outside: node.float("extrapolation_value")?.unwrap_or(0.0),
    };
    lowering(move |to, inputs| super::on_channels_last(to, op, inputs))
}

#[derive(Clone, Debug, PartialEq)]
struct SampleBoxes {
    interpolates: bool,
    /// The value of a sample that lies outside the image.
    outside: f32,
}

impl SampleBoxes {
    /// Along one axis: the pixels on either side of a sample, and the weight of the second. `None` if it is outside.
    fn neighbours(
        &self,
        edges: [f32; 2],
        pixels: usize,
        sample: usize,
        samples: usize,
    ) -> Option<([usize; 2], f32)> {
        let last = pixels.checked_sub(1)? as f32;
        let place = match sample {
            _ if samples == 1 => 0.5 * (edges[0] + edges[1]) * last,
            // Computed directly, so that rounding cannot push the last sample past the image's edge.
            _ if sample == samples - 1 => edges[1] * last,
            _ => edges[0] * last + sample as f32 * ((edges[1] - edges[0]) * last / (samples - 1) as f32),
        };
        let snapped = if self.interpolates { place } else { place.round() };
        let sides = [snapped.floor(), snapped.ceil()].map(|side| (side as usize).min(pixels - 1));
        (0.0..=last).contains(&place).then_some((sides, snapped.fract()))
    }

    fn sample<T: Number>(&self, cx: &Run, output: &mut [T]) -> Result<()> {
        let (images, boxes, indices) = (cx.input(0)?, cx.input(1)?.as_slice::<T>()?, cx.ints(2)?);
        let (&[_, height, width, _], &[_, rows, columns, channels]) = (images.shape(), cx.output_shape(0)?)
        else {
            bail!(Invalid, "its input needs rank 4")
        };
        cx.cpu.threads.for_rows(output, channels, 4 * channels, |samples, output| {
            for (at, pixel) in samples.zip(output.chunks_exact_mut(channels)) {
                let index = at / columns / rows;
                let image = image_at::<T>(images, indices[index])?;
                let [top, left, bottom, right] = [0, 1, 2, 3].map(|edge| boxes[4 * index + edge].cast());
                let down = self.neighbours([top, bottom], height, at / columns % rows, rows);
                let across = self.neighbours([left, right], width, at % columns, columns);
                let Some(((ys, dy), (xs, dx))) = down.zip(across) else {
                    pixel.fill(T::from_f32(self.outside));
                    continue;
                };
                let mix =
                    |[a, b]: [f64; 2], part: f32| if part == 0.0 { a } else { a + (b - a) * f64::from(part) };
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let line =
                        |y: usize| mix(xs.map(|x| image[(y * width + x) * channels + channel].to_f64()), dx);
                    *value = T::from_f64(mix(ys.map(line), dy));
                }
            }
            Ok(())
        })
    }
}

impl Op for SampleBoxes {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 4);
        check_shape(cx.shape(2)?, cx.shape(1)?.get(..1).unwrap_or_default(), "its batch_indices")?;
        infer_regions(cx, 4, check_bins(&cx.ints(3)?)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64] => self.sample::<T>(cx, output.as_mut_slice()?)?);
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}
