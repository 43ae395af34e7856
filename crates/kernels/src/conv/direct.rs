//! Dense, grouped, depthwise and transposed convolution of channels-last images as an indirect GEMM, with no im2col
//! buffer.

use std::ops::Range;

use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use super::depthwise::DepthwiseConv;
use super::layout::Layout;
use super::{Job, Planar, WindowAxis};
use crate::copy::Region;
use crate::gemm::microkernel::Arithmetic;
use crate::gemm::{self, Epilogue, FEW_ROWS, Gemm, PackedB, PackedMatrix, Panels, Rows, Starts, dots_cost};
use crate::simd::Vector;
use crate::threads::{Disjoint, share};
use crate::{Cpu, Isa, Scratch, strided};

/// The elements of a band's input that should stay in L2, and the most weights that stay there beside them.
const BAND_ELEMENTS: usize = 24 << 10;
const MAX_BANDED_WEIGHTS: usize = 64 << 10;

/// One sub-convolution of the polyphase decomposition: the outputs that use the same taps.
///
/// A forward convolution has one phase. A transposed one has a phase for each output position modulo the stride, and
/// each phase is an ordinary convolution of stride 1 with a strided output.
pub struct Phase {
    pub remainders: Shape,
    /// Positions in the kernel, in the order in which the input is read.
    pub taps: Vec<Shape>,
    /// A matrix for each group, with a row for each tap and input channel. If the convolution is depthwise, there is
    /// one, with a column for each group.
    pub groups: Vec<PackedMatrix>,
}

#[derive(Clone, Copy)]
pub struct DirectConv<'a> {
    pub phases: &'a [Phase],
    pub transposed: bool,
    pub depthwise: bool,
}

impl DirectConv<'_> {
    /// The cost of a forward convolution for each output pixel, in vector multiplications, without changes of layout.
    pub fn cost(&self, job: &Job, lanes: usize) -> f64 {
        let (groups, taps) = (self.phases[0].groups.len(), job.taps());
        let ([inputs, outputs], last) =
            (job.channels.map(|count| count / groups), job.axes[job.axes.len() - 1]);
        let vectors = outputs.div_ceil(lanes) as f64;
        let store = 3.0 * vectors + if outputs.is_multiple_of(lanes) { 2.0 } else { 8.0 };
        if self.depthwise {
            return store + vectors * taps as f64 * if DepthwiseConv::fits(job.axes) { 1.3 } else { 2.5 };
        }
        let joined = if groups == 1 && last.dilation == 1 { last.kernel } else { 1 };
        let products = (taps * inputs) as f64 * (vectors + 0.2) + (3 * taps / joined) as f64 + store;
        let dots = dots_cost(lanes, outputs, taps / joined, joined * inputs) as f64;
        groups as f64 * if groups == 1 && outputs < lanes { products.min(dots + store) } else { products }
    }

    /// The number of bands into which each image of a forward convolution is best cut, if it is worth cutting.
    ///
    /// A band is padded and changes its layout in the cache of the thread that convolves it.
    pub fn bands(&self, cpu: Cpu, job: &Job) -> Option<usize> {
        let (first, weights) =
            (job.axes[0], self.phases[0].groups.iter().map(|group| group.size_in_bytes() / 4).sum::<usize>());
        let pads = job.axes.iter().any(|axis| axis.padding != [0; 2])
            && !(self.depthwise && DepthwiseConv::fits(job.axes));
        let row_pixels = job.pixels() / first.output;
        let row_len =
            job.axes[1..].iter().map(|axis| axis.input).product::<usize>() * first.stride * job.channels[0];
        let fewest =
            (2 * FEW_ROWS).div_ceil(row_pixels).max(2 * (first.span() as usize / first.stride)).max(1);
        let most = first.output / fewest;
        let row_len = row_len.max(if job.planar.output { row_pixels * job.channels[1] } else { 1 });
        let wanted = first
            .output
            .div_ceil((BAND_ELEMENTS / row_len).max(1))
            .next_multiple_of(cpu.threads.count().div_ceil(job.batch));
        let is_worth_it = (pads || job.planar != Planar::default()) && weights <= MAX_BANDED_WEIGHTS;
        (is_worth_it && most > 0 && job.batch * most >= cpu.threads.count()).then_some(wanted.min(most))
    }

    pub fn run_in_bands(
        &self,
        cpu: Cpu,
        job: &Job,
        bands: usize,
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let ([sources, targets], row_len) = (job.images(), job.pixels() / job.axes[0].output * job.pitch);
        let threads =
            cpu.threads.for_work(output.len().saturating_mul(self.phases[0].groups[0].panels().depth) / 8);
        let output = Disjoint::new(output);
        threads.try_for_each(job.batch * bands, |task| {
            let (image, rows) = (task / bands, share(job.axes[0].output, bands, task % bands));
            let mut axes = SmallVec::<[_; 3]>::from_slice(job.axes);
            (axes[0].output, axes[0].padding[0]) =
                (rows.len(), axes[0].padding[0] - (rows.start * axes[0].stride) as isize);
            let mut ranges = SmallVec::<[_; 5]>::from_elem(image as isize..image as isize + 1, 1);
            for axis in &mut axes {
                ranges.push(axis.reach());
                *axis = WindowAxis { input: axis.reach().len(), padding: [0; 2], ..*axis };
            }
            ranges.push(0..job.channels[0] as isize);
            let band = sources.padded(cpu.serial(), input, &ranges, 0.0)?;
            let own = Job { batch: 1, axes: &axes, planar: Planar::default(), ..*job };
            let band = &band[..axes.iter().map(|axis| axis.input).product::<usize>() * job.channels[0]];
            let start = image * targets.strides[0] as usize + rows.start * targets.strides[1] as usize;
            if !job.planar.output {
                // SAFETY: no other task has these rows of this image.
                let output = unsafe { output.slice(start..output.len().min(start + rows.len() * row_len)) };
                return self.run(cpu.serial(), &own, band, epilogue.from(0, start), output);
            }
            let mut sums = Scratch::new(rows.len() * row_len)?;
            self.run(cpu.serial(), &own, band, epilogue, &mut sums)?;
            let shape: Shape = axes.iter().map(|axis| axis.output).chain([job.channels[1]]).collect();
            let region =
                Region::new(&shape, [0, start], [&strided::contiguous(&shape), &targets.strides[1..]]);
            // SAFETY: likewise.
            unsafe { region.copy_shared(cpu.serial(), &sums, &output) }
        })
    }

    pub fn run(
        &self,
        cpu: Cpu,
        job: &Job,
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        if self.depthwise && !self.transposed && !self.phases.is_empty() && DepthwiseConv::fits(job.axes) {
            return DepthwiseConv::new(self.phases[0].groups[0].panels(), job.axes)
                .run(cpu, job, input, epilogue, output);
        }
        let phase_count = job
            .axes
            .iter()
            .try_fold(1usize, |count, axis| count.checked_mul(if self.transposed { axis.stride } else { 1 }));
        if Some(self.phases.len()) != phase_count {
            // Some outputs have no taps, so a GEMM with K = 0 first writes `epilogue(0)` everywhere.
            let nothing =
                Panels { elements: &[], depth: 0, columns: job.channels[1], isa: cpu.isa, is_finite: false };
            let rows = Rows::strided(job.batch * job.pixels(), 0, 0, job.pitch);
            gemm::multiply_rows(cpu, &[], &rows, &nothing, epilogue, output)?;
        }

        let layout = Layout::new(job.batch, job.axes, self.transposed, [job.channels[0], job.pitch])?;
        // Taps of the first axis that only ever read padding are dropped, as most are in a video network's last layers.
        let (live, each) = (job.axes[0].live_taps(), job.taps() / job.axes[0].kernel);
        let live = live.start * each..live.end * each;
        let reads_past_end = self.depthwise && !job.channels[0].is_multiple_of(cpu.isa.lanes());
        let padded =
            (reads_past_end || layout.has_border()).then(|| layout.pad(cpu, input, 0.0)).transpose()?;
        let input = padded.as_deref().unwrap_or(input);
        if let ([Phase { taps, groups, .. }], false, false) = (self.phases, self.transposed, self.depthwise)
            && let ([weights], true) = (&groups[..], live.len() == taps.len())
        {
            let Some((rows, _)) = layout.rows(&[], taps, Some(job.channels[0])) else { return Ok(()) };
            return gemm::multiply_windows(cpu, input, &rows, weights.panels(), epilogue, output);
        }
        let output = Disjoint::new(output);
        cpu.divide(self.phases.len(), |phase, cpu| {
            let phase = &self.phases[phase];
            let (inputs, live) = (
                job.channels[0] / phase.groups.len(),
                if self.transposed { 0..phase.taps.len() } else { live.clone() },
            );
            let run_len = (!self.depthwise).then_some(inputs);
            let Some((rows, first_output)) =
                layout.rows(&phase.remainders, &phase.taps[live.clone()], run_len)
            else {
                return Ok(());
            };
            cpu.divide(phase.groups.len(), |group, cpu| {
                let panels = phase.groups[group].panels();
                let kept = live.start * run_len.unwrap_or(1)..live.end * run_len.unwrap_or(1);
                let (right, column) =
                    (&Taps { panels, rows: kept, depthwise: self.depthwise }, group * panels.columns);
                let (epilogue, output) =
                    (epilogue.from(column, first_output + column), &output.from(first_output + column));
                // SAFETY: no two phases share an output pixel, and no two groups share an output channel.
                unsafe {
                    Gemm { left: &input[group * inputs..], rows: &rows, right, epilogue, output }.run(cpu)
                }
            })
        })
    }

    /// Computes some output pixels of each group of a forward convolution, given their indexes in the batch.
    pub fn run_pixels(
        &self,
        cpu: Cpu,
        job: &Job,
        groups: &[Vec<usize>],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let (layout, phase) =
            (Layout::new(job.batch, job.axes, false, [job.channels[0], job.pitch])?, &self.phases[0]);
        let inputs = job.channels[0] / groups.len();
        let Some((all, _)) = layout.rows(&[], &phase.taps, Some(inputs)) else { return Ok(()) };
        let padded = layout.has_border().then(|| layout.pad(cpu, input, 0.0)).transpose()?;
        let (input, output) = (padded.as_deref().unwrap_or(input), Disjoint::new(output));
        cpu.divide(groups.len(), |group, cpu| {
            let (mut starts, right) = (Vec::new(), &phase.groups[group].panels());
            groups[group].iter().for_each(|&pixel| all.starts.list(pixel..pixel + 1, &mut starts));
            let (rows, column) = (
                &Rows { starts: Starts::List(starts), runs: all.runs.clone(), ..all },
                group * right.columns,
            );
            let (epilogue, output) = (epilogue.from(column, column), &output.from(column));
            // SAFETY: a group's pixels are distinct, and no two groups share an output channel.
            unsafe { Gemm { left: &input[group * inputs..], rows, right, epilogue, output }.run(cpu) }
        })
    }
}

/// Some rows of a convolution's weights.
struct Taps<'a> {
    panels: Panels<'a>,
    rows: Range<usize>,
    depthwise: bool,
}

impl PackedB for Taps<'_> {
    fn arithmetic(&self) -> Arithmetic {
        if self.depthwise { Arithmetic::Columnwise } else { Arithmetic::Float }
    }

    fn is_finite(&self) -> bool {
        self.panels.is_finite && !self.depthwise
    }

    fn layout(&self) -> (Isa, usize, usize) {
        (self.panels.isa, self.rows.len(), self.panels.columns)
    }

    fn address(&self, column: usize, row: usize) -> Option<*const f32> {
        self.panels.address(column, self.rows.start + row)
    }

    #[inline(always)]
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        count: usize,
        scratch: &'s mut [f32],
    ) -> &'s [f32] {
        self.panels.words::<V>(column, width, self.rows.start + row, count, scratch)
    }
}
