use super::attributes::{WindowAttributes, tap_indices};
use crate::linear::MatMul;
use crate::movement::Transpose;
use crate::prelude::*;
use crate::sample::{Blend, linear_taps};

pub(crate) const OPERATORS: &[Operator] = &[composite("DeformConv", deform_conv)];

/// Deformable convolution. Inputs: the image, weights, offsets, and optionally a bias and a mask.
fn deform_conv(node: &mut NodeReader) -> Result<Lowering> {
    let (groups, offset_groups) = (node.int("group")?.unwrap_or(1), node.int("offset_group")?.unwrap_or(1));
    ensure!(groups > 0 && offset_groups > 0, "it has {groups} groups and {offset_groups} groups of offsets");
    let im2col = DeformedWindows { window: WindowAttributes::read(node)?, groups, offset_groups };
    lowering_in_f32(move |to, inputs| {
        let (image, weights) = (inputs.get(0)?, inputs.get(1)?);
        let image = to.add(Transpose::ChannelsLast, [image])?;
        let windows = to.add(im2col, [Some(image), Some(weights), inputs.optional(2), inputs.optional(4)])?;
        let (shape, depth) = (to.shape_of(windows)?, to.share_of(windows, -1, groups)?);
        let (pixels, filters) = (to.slice(shape, 0, 0, -1)?, to.share_of(weights, 0, groups)?);
        let (rows, channels) = (to.reduce(Reduction::Prod, pixels, [0])?, to.size_of(weights, 0)?);
        let (sizes, each) = (to.shape_of(weights)?, to.size_of(weights, 1)?);
        let kernel = to.slice(sizes, 0, 2, i64::MAX)?;
        let taps = to.reduce(Reduction::Prod, kernel, [0])?;
        let left = to.reshape(windows, sizes![rows, taps, groups, each])?;
        let right = to.reshape(weights, sizes![groups, filters, each, taps])?;
        let (left, right) = (to.permute(left, &[2, 0, 1, 3])?, to.permute(right, &[0, 3, 2, 1])?);
        let operands = [
            to.reshape(left, sizes![groups, rows, depth])?,
            to.reshape(right, sizes![groups, depth, filters])?,
        ];
        let product = to.add(MatMul, operands)?;
        let product = to.permute(product, &[1, 0, 2])?;
        let output = to.reshape(product, [pixels, channels])?;
        let output = to.add_bias(output, inputs.optional(3), Require::OnePerChannel("its bias"))?;
        to.add(Transpose::ChannelsFirst, [output])
    })
}

/// Deformable im2col. Inputs: an NHWC image, the weights (for their shape only), the offsets and optionally the mask.
/// Each pixel of its output holds all the channels of the first tap, then those of the second, and so on.
#[derive(Clone, Debug, PartialEq)]
struct DeformedWindows {
    window: WindowAttributes,
    groups: i64,
    offset_groups: i64,
}

impl DeformedWindows {
    fn gather<T: Arithmetic>(&self, cx: &Run, output: &mut Tensor) -> Result<()> {
        let (images, kernel, offsets) =
            (cx.input(0)?, &cx.input(1)?.shape()[2..], cx.input(2)?.as_slice::<T>()?);
        let mask = cx.optional(3).map(Tensor::as_slice::<T>).transpose()?;
        let window_axes = self.window.window_axes(images.shape(), kernel, output.shape());
        let (axes, taps, groups) =
            (kernel.len(), kernel.iter().product::<usize>(), self.offset_groups as usize);
        let (channels, image_len) = (images.shape()[axes + 1], images.len() / images.shape()[0]);
        let (pixels, images) =
            (window_axes.iter().map(|along| along.output).product::<usize>(), images.as_slice::<T>()?);
        cx.cpu.threads.for_rows(
            output.as_mut_slice::<T>()?,
            channels * taps,
            (64 + 4 * channels) * taps,
            |rows, output| {
                let (mut blend, each) = (Blend::default(), channels / groups);
                output.fill(T::default());
                ensure_memory(taps, size_of::<SmallVec<[isize; 4]>>())?;
                let reaches: Vec<_> = (0..taps).map(|tap| tap_indices(&window_axes, 0, tap)).collect();
                vectorized!(
                    cx.cpu.isa,
                    for (row, window) in rows.zip(output.chunks_exact_mut(channels * taps)) {
                        let (item, pixel) = (row / pixels, row % pixels);
                        let corner = tap_indices(&window_axes, pixel, 0);
                        for (group, tap) in
                            (0..groups).flat_map(|group| (0..taps).map(move |tap| (group, tap)))
                        {
                            let (plane, first) = ((item * groups + group) * taps + tap, group * each);
                            let weight = mask.map_or(1.0, |mask| mask[plane * pixels + pixel].to_f64());
                            let position = |axis: usize| {
                                let index = corner[axis] + reaches[tap][axis] + window_axes[axis].padding[0];
                                index as f64 + offsets[(plane * axes + axis) * pixels + pixel].to_f64()
                            };
                            if let [down, across] = window_axes[..] {
                                blend.bilinear(
                                    weight,
                                    [down.input, across.input],
                                    [linear_taps(position(0)), linear_taps(position(1))],
                                );
                            } else {
                                blend.restart(weight);
                                (0..axes).for_each(|axis| {
                                    blend.along(window_axes[axis].input, linear_taps(position(axis)))
                                });
                            }
                            let image = images.get(item * image_len + first..).unwrap_or_default();
                            blend.add_to(image, channels, &mut window[tap * channels + first..][..each]);
                        }
                    }
                );
                Ok(())
            },
        )
    }
}

impl Op for DeformedWindows {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (image, weights) = (cx.shape(0)?, cx.shape(1)?);
        let [_, each, kernel @ ..] = weights else {
            bail!(Invalid, "its weights have the shape {}", ShowDims(weights))
        };
        let (taken, taps) = (each * self.groups, Dim::product(kernel));
        let shape = self.window.output_shape(image, kernel, &taken * &taps)?;
        cx.set_shape(0, shape.clone())?;
        let channels = &image[image.len() - 1];
        ensure!(
            channels.equals(&taken) != Some(false),
            "its input has {channels} channels, but its weights take {taken}"
        );
        let divides = channels.known().is_none_or(|channels| channels % self.offset_groups == 0);
        ensure!(divides, "{channels} channels do not divide into {} groups of offsets", self.offset_groups);
        for (input, name, per_tap) in [(2, "its tensor of offsets", kernel.len() as i64), (3, "its mask", 1)]
        {
            let mut wanted = Dims::from(&shape[..shape.len() - 1]);
            wanted.insert(1, &taps * self.offset_groups * per_tap);
            if cx.has(input) {
                check_shape(cx.shape(input)?, &wanted, name)?;
            }
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64] => self.gather::<T>(cx, &mut output)?);
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}
