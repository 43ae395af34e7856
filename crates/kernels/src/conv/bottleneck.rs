//! The inverted bottleneck of mobile networks, a few rows at a time: a pointwise convolution that expands the channels,
//! a depthwise one, and a pointwise one that projects them. The wide images between them never leave the cache.

use sardonyx_tensor::Result;

use super::depthwise::DepthwiseConv;
use super::{Filters, WindowAxis};
use crate::gemm::{Epilogue, Rows, multiply_rows};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The fewest pixels in one pointwise product.
const STEP_PIXELS: usize = 48;

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub filters: &'a Filters,
    /// Only the last stage may have a residual.
    pub epilogue: Epilogue<'a>,
}

/// Convolutions of channels-last images with two axes.
pub struct Bottleneck<'a> {
    pub expand: Option<Stage<'a>>,
    /// Its window must [fit](Self::takes).
    pub depthwise: Stage<'a>,
    pub project: Option<Stage<'a>>,
    pub batch: usize,
    pub axes: [WindowAxis; 2],
}

impl Stage<'_> {
    /// Convolves the pixels of `input` pointwise. The output begins at the element `offset` of the residual.
    fn multiply(&self, cpu: Cpu, input: &[f32], offset: usize, output: &mut [f32]) -> Result<()> {
        let weights = self.filters.only_matrix();
        let rows =
            Rows::strided(output.len() / weights.columns, weights.depth, weights.depth, weights.columns);
        multiply_rows(cpu.serial(), input, &rows, &weights, self.epilogue.from(0, offset), output)
    }
}

impl Bottleneck<'_> {
    /// Whether the depthwise stage can have this window. The sizes of its images do not matter.
    pub fn takes(axes: &[WindowAxis; 2]) -> bool {
        DepthwiseConv::fits(axes)
    }

    pub fn run(&self, cpu: Cpu, input: &[f32], output: &mut [f32]) -> Result<()> {
        let ([down, across], weights) = (self.axes, self.depthwise.filters.only_matrix());
        let (depthwise, span) = (DepthwiseConv::new(weights, &self.axes), down.span() as usize);
        let (narrow_in, narrow_out) =
            (input.len() / (self.batch * down.input).max(1), output.len() / (self.batch * down.output));
        let (wide_in, wide_out) = (across.input * weights.columns, across.output * weights.columns);
        let step = STEP_PIXELS.div_ceil(across.output).min(down.output);
        // The expanded rows lie in a ring, so only neighbouring tasks compute any of them twice.
        let ring_rows = ((step - 1) * down.stride + span + 1).min(down.input).max(1);
        let threads = cpu.threads.for_work(self.batch * down.output * wide_out);
        let most = (down.output * down.stride / (12 * (span + 1).saturating_sub(down.stride)).max(1)).max(1);
        let bands = threads
            .task_count()
            .div_ceil(self.batch)
            .min(most)
            .next_multiple_of(threads.count().div_ceil(self.batch))
            .min(down.output);

        let output = Disjoint::new(output);
        threads.try_for_each(self.batch * bands, |task| {
            let (image, own) = (task / bands, share(down.output, bands, task % bands));
            let input = &input[image * down.input * narrow_in..][..down.input * narrow_in];
            let mut ring = Scratch::new(self.expand.map_or(0, |_| ring_rows * wide_in))?;
            let mut filtered = Scratch::new(self.project.map_or(0, |_| step * wide_out))?;
            let (mut indirection, mut expanded) = (depthwise.indirection()?, 0);
            for first in own.clone().step_by(step) {
                let rows = first..own.end.min(first + step);
                check_cancelled(rows.len() * wide_out)?;
                if let Some(expand) = self.expand {
                    let clamp = |row: usize| row.saturating_sub(down.padding[0] as usize).min(down.input);
                    let end = clamp((rows.end - 1) * down.stride + span + 1);
                    expanded = clamp(first * down.stride).max(expanded);
                    while expanded < end {
                        let (slot, source) = (expanded % ring_rows, &input[expanded * narrow_in..]);
                        let count = (end - expanded).min(ring_rows - slot);
                        expand.multiply(cpu, source, 0, &mut ring[slot * wide_in..][..count * wide_in])?;
                        expanded += count;
                    }
                }
                let line = |row: usize| match self.expand {
                    Some(_) => &ring[row % ring_rows * wide_in..],
                    None => &input[row * wide_in..],
                };
                let start = (image * down.output + first) * narrow_out;
                // SAFETY: no other task has these rows of this image.
                let output = unsafe { output.slice(start..start + rows.len() * narrow_out) };
                let target = if self.project.is_some() { &mut filtered[..] } else { &mut *output };
                for (row, target) in rows.zip(target.chunks_exact_mut(wide_out)) {
                    let epilogue = self.depthwise.epilogue.from(0, start + (row - first) * wide_out);
                    depthwise.run_row(&mut indirection, row, line, epilogue, weights.columns, target);
                }
                self.project.map_or(Ok(()), |project| project.multiply(cpu, &filtered, start, output))?;
            }
            Ok(())
        })
    }
}
