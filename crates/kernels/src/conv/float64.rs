//! Direct (naive) convolution in `f64`.

use sardonyx_tensor::{Result, Shape};

use super::{ConvParams, WindowAxis};
use crate::Threads;

/// Convolves NHWC images. The weights are in ONNX's layout.
pub fn convolve_doubles(
    threads: Threads,
    params: ConvParams,
    window_axes: &[WindowAxis],
    input: &[f64],
    weights: &[f64],
    shape: &[usize],
    output: &mut [f64],
) -> Result<()> {
    let (taps, major, minor) = (shape[2..].iter().product::<usize>(), shape[0] / params.groups, shape[1]);
    let (inputs, outputs) = if params.transposed { (major, minor) } else { (minor, major) };
    threads.for_rows(output, outputs * params.groups, weights.len(), |pixels, output| {
        output.fill(0.0);
        for (pixel, sums) in pixels.zip(output.chunks_exact_mut(outputs * params.groups)) {
            for tap in 0..if weights.is_empty() { 0 } else { taps } {
                let Some(source) = source_pixel(window_axes, params.transposed, pixel, tap) else { continue };
                for (channel, sum) in sums.iter_mut().enumerate() {
                    let (group, to) = (channel / outputs, channel % outputs);
                    for (from, value) in
                        input[(source * params.groups + group) * inputs..][..inputs].iter().enumerate()
                    {
                        let filter = if params.transposed {
                            (group * inputs + from) * outputs + to
                        } else {
                            channel * inputs + from
                        };
                        *sum += value * weights[filter * taps + tap];
                    }
                }
            }
        }
        Ok(())
    })
}

/// The batch-wide index of the input pixel that a tap of an output pixel reads. `None` if it is padding.
fn source_pixel(
    window_axes: &[WindowAxis],
    transposed: bool,
    mut pixel: usize,
    mut tap: usize,
) -> Option<usize> {
    let mut positions = Shape::new();
    for axis in window_axes.iter().rev() {
        let (at, stride) = ((pixel % axis.output) as isize, axis.stride as isize);
        let reach = (tap % axis.kernel * axis.dilation) as isize - axis.padding[0];
        let position = match transposed {
            true => Some((at - reach) / stride).filter(|position| position * stride == at - reach)?,
            false => at * stride + reach,
        };
        positions.push(usize::try_from(position).ok().filter(|position| *position < axis.input)?);
        (pixel, tap) = (pixel / axis.output, tap / axis.kernel);
    }
    Some(
        window_axes
            .iter()
            .zip(positions.iter().rev())
            .fold(pixel, |outer, (axis, position)| outer * axis.input + position),
    )
}
