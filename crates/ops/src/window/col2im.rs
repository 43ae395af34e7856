//! Col2Im, which is PyTorch's `fold`.

use bytemuck::Pod;
use sardonyx_tensor::Shape;

use super::attributes::{WindowAttributes, tap_indices};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Col2Im>("Col2Im")];

/// Inputs: one column per window, the image shape and the block shape. Overlapping windows are summed.
#[derive(Clone, Debug, PartialEq)]
pub struct Col2Im(WindowAttributes);

impl Read for Col2Im {
    fn read(node: &mut NodeReader) -> Result<Self> {
        WindowAttributes::read(node).map(Self)
    }
}

impl Col2Im {
    /// The number of windows along each axis, as an NHWC shape with one image and one channel.
    fn windows(&self, image: &[Dim], kernel: &[Dim]) -> Result<Dims> {
        let image: Dims = [&Dim::ONE].into_iter().chain(image).chain([&Dim::ONE]).cloned().collect();
        self.0.output_shape(&image, kernel, Dim::ONE)
    }

    fn fold<T: Pod + Send + Sync>(
        &self,
        cx: &Run,
        output: &mut Tensor,
        add: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        let (image, count, input) =
            (&cx.output_shape(0)?[1..], cx.input(0)?.shape()[2], cx.input(0)?.bits::<T>()?);
        let kernel: Shape = cx.ints(2)?.iter().map(|&size| size as usize).collect();
        let windows = self.windows(&dims_of(&image[1..]), &dims_of(&kernel))?;
        let windows: Shape = windows.iter().map(|size| size.size().unwrap_or(0)).collect();
        let axes = self.0.window_axes(image, &kernel, &windows);
        let (len, terms) = (image[1..].iter().product::<usize>(), kernel.iter().product::<usize>() * count);
        let (width, stride) = axes.last().map_or((1, 1), |last| (last.output.max(1), last.stride));

        // For each row of windows of each tap: the first term and the first pixel that are not padding, and their count.
        let mut lines = Scratch::<[usize; 3]>::new(terms / width)?;
        for (first, line) in (0..).step_by(width).zip(lines.iter_mut()) {
            let mut indices = tap_indices(&axes, first % count, first / count);
            let (start, size) = (indices.pop().unwrap_or(0), axes.last().map_or(1, |last| last.input));
            let row = axes.iter().zip(indices).try_fold(0, |outer, (axis, index)| {
                ((index as usize) < axis.input).then(|| outer * axis.input + index as usize)
            });
            let [skipped, end] = [0, size as isize]
                .map(|edge| usize::try_from(edge - start).map_or(0, |gap| gap.div_ceil(stride).min(width)));
            *line = match row.filter(|_| skipped < end) {
                Some(row) => [
                    first + skipped,
                    row * size + (skipped * stride).wrapping_add_signed(start),
                    end - skipped,
                ],
                None => [0; 3],
            };
        }
        let (lines, isa) = (&lines[..], cx.cpu.isa);
        cx.cpu.threads.for_rows(output.bits_mut::<T>()?, len, len + terms, |planes, output| {
            output.fill(T::zeroed());
            vectorized!(
                isa,
                for (plane, sums) in planes.zip(output.chunks_exact_mut(len)) {
                    for &[term, pixel, count] in lines {
                        let (terms, sums) = (&input[plane * terms + term..][..count], &mut sums[pixel..]);
                        match stride {
                            1 => sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = add(*sum, term)),
                            _ => terms
                                .iter()
                                .enumerate()
                                .for_each(|(at, &term)| sums[at * stride] = add(sums[at * stride], term)),
                        }
                    }
                }
            );
            Ok(())
        })
    }
}

impl Op for Col2Im {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        ensure!(cx.dtype(0)? != DType::String, "strings cannot be added up");
        let (input, image, kernel) = (cx.shape(0)?, cx.dims(1)?, cx.dims(2)?);
        let (taps, windows) = (Dim::product(&kernel), Dim::product(&self.windows(&image, &kernel)?));
        let rank = input.len();
        ensure!(rank == 3, "its input has rank {rank}, but needs rank 3");
        let channels = input[1].div_floor(&taps);
        check_shape(input, &[Dim::Unknown, &channels * &taps, windows.clone()], "its input")?;
        let is_known = image.iter().chain(&kernel).all(|size| size.known().is_some());
        ensure!(
            !is_known || !(windows.is_unknown() || taps.is_unknown()),
            "its image or its block is too large"
        );
        cx.set_shape(0, [input[0].clone(), channels].into_iter().chain(image).collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        // Signed integers use the unsigned kernels, as wrapping arithmetic gives the same bits.
        match (output.dtype(), output.dtype().size()) {
            (DType::F32, _) => self.fold(cx, &mut output, |a: f32, b| a + b),
            (DType::F64, _) => self.fold(cx, &mut output, |a: f64, b| a + b),
            (DType::Complex64, _) => self.fold(cx, &mut output, |a: [f32; 2], b| [a[0] + b[0], a[1] + b[1]]),
            (DType::Complex128, _) => self.fold(cx, &mut output, |a: [f64; 2], b| [a[0] + b[0], a[1] + b[1]]),
            (DType::Bool, _) => self.fold(cx, &mut output, u8::max),
            (_, 1) => self.fold(cx, &mut output, u8::wrapping_add),
            (_, 2) => self.fold(cx, &mut output, u16::wrapping_add),
            (_, 4) => self.fold(cx, &mut output, u32::wrapping_add),
            _ => self.fold(cx, &mut output, u64::wrapping_add),
        }?;
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}
