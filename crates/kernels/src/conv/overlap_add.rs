//! Transposed convolution to few channels, as one GEMM whose columns are all the taps, and then an overlap-add.

use std::iter::zip;

use sardonyx_tensor::{Result, Shape};

use super::layout::taps_of;
use super::{Job, WindowAxis};
use crate::gemm::{Epilogue, PackedB, Panels, Rows, multiply_rows};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, vectorized};

/// The products that a task holds at once.
const TASK_ELEMENTS: usize = 64 << 10;

/// Convolves channels-last images. `weights` has a row for each input channel, and its columns are `[tap, output]`.
/// The last axis must not be dilated.
pub fn run(
    cpu: Cpu,
    job: &Job,
    weights: Panels,
    input: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let (first, [inputs, outputs]) = (job.axes[0], job.channels);
    let [row_in, row_out] = [|axis: &WindowAxis| axis.input, |axis: &WindowAxis| axis.output]
        .map(|size| job.axes[1..].iter().map(size).product::<usize>());
    // Neighbouring bands both compute the input rows that reach into each.
    let halo = first.span() as usize / first.stride;
    let rows = (TASK_ELEMENTS / (row_in * weights.columns)).max(8 * halo).max(1);
    let threads = cpu.threads.for_work(input.len().saturating_mul(weights.columns) / 8);
    let bands = first
        .input
        .div_ceil(rows)
        .next_multiple_of(threads.count().div_ceil(job.batch))
        .min(first.output)
        .max(1);
    let shared = Disjoint::new(output);
    threads.try_for_each(job.batch * bands, |task| {
        let (image, own) = (task / bands, share(first.output, bands, task % bands));
        let reaching = |output: isize| {
            usize::try_from(output + first.padding[0])
                .map_or(0, |at| at.div_ceil(first.stride).min(first.input))
        };
        let sources = reaching(own.start as isize - first.span())..reaching(own.end as isize);
        let mut products = Scratch::new(sources.len() * row_in * weights.columns)?;
        let left = &input[(image * first.input + sources.start) * row_in * inputs..];
        let rows = Rows { are_all: false, ..weights.dense_rows(&products) };
        multiply_rows(cpu.serial(), left, &rows, &weights, Epilogue::default(), &mut products)?;

        let start = (image * first.output + own.start) * row_out * outputs;
        // SAFETY: no other task has these rows of this image.
        let sums = unsafe { shared.slice(start..start + own.len() * row_out * outputs) };
        let mut axes = job.axes.to_vec();
        let before = first.padding[0] + own.start as isize - (sources.start * first.stride) as isize;
        axes[0] = WindowAxis { input: sources.len(), output: own.len(), padding: [before, 0], ..first };
        overlap_add(cpu, &axes, outputs, &products, sums);
        epilogue.from(0, start).apply(cpu.serial(), [sums.len() / outputs, outputs, 1], sums)
    })
}

/// Each output takes its terms in the order of their input pixels, wherever a band begins.
fn overlap_add(cpu: Cpu, axes: &[WindowAxis], channels: usize, products: &[f32], sums: &mut [f32]) {
    sums.fill(0.0);
    let Some((last, outer)) = axes.split_last().filter(|_| !products.is_empty()) else { return };
    let [sizes, kernel] = [|axis: &WindowAxis| axis.input, |axis: &WindowAxis| axis.kernel]
        .map(|size| outer.iter().map(size).collect::<Shape>());
    let (taps, run) = (taps_of(&kernel).collect::<Vec<_>>(), last.kernel * channels);
    for (line, products) in zip(taps_of(&sizes), products.chunks_exact(last.input * taps.len() * run)) {
        for (number, tap) in taps.iter().enumerate() {
            let row = outer.iter().enumerate().try_fold(0, |row, (axis, window)| {
                let at = (line[axis] * window.stride + tap[axis] * window.dilation)
                    .checked_add_signed(-window.padding[0])?;
                (at < window.output).then_some(row * window.output + at)
            });
            let Some(sums) =
                row.map(|row| &mut sums[row * last.output * channels..][..last.output * channels])
            else {
                continue;
            };
            vectorized!(
                cpu.isa,
                for (pixel, terms) in products[number * run..].chunks(taps.len() * run).enumerate() {
                    let start = ((pixel * last.stride) as isize - last.padding[0]) * channels as isize;
                    let terms = terms[..run].get(start.min(0).unsigned_abs()..).unwrap_or_default();
                    let sums = sums.get_mut(start.max(0) as usize..).unwrap_or_default();
                    zip(sums, terms).for_each(|(sum, term)| *sum += term);
                }
            );
        }
    }
}
