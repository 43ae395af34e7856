//! Convolution with vectors along the pixels, for images that are planar or have too few channels to fill a vector.
//!
//! A band of each input channel is copied with its padding, split into one plane for each phase of the strides. Every tap
//! then reads one of those planes at a fixed offset, so a whole band of outputs is one flat loop. That loop also
//! computes the positions of the padding, which the copy to the output leaves out.

use std::ops::Range;

use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use super::images::{Images, Planar};
use super::layout::taps_of;
use super::{Job, WindowAxis};
use crate::copy::Region;
use crate::gemm::{Epilogue, EpilogueRegisters, Panels};
use crate::simd::{MAX_LANES, Vector, unrolled, with_vector};
use crate::strided::{self, Strides};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The elements of a task's inputs and outputs, which should stay in cache.
const TASK_ELEMENTS: usize = 24 << 10;

/// The most that a tile reads and writes past the end of a band.
const SLACK: usize = 8 * MAX_LANES;

/// The longest sum, as there are no K blocks.
const MAX_DEPTH: usize = 1024;

/// The weights of a convolution's groups: a matrix for each, or one whose columns are the groups if it is depthwise.
pub struct PlanarConv<'a> {
    pub job: Job<'a>,
    pub weights: &'a [Panels<'a>],
    pub groups: usize,
}

/// How far an axis's taps reach into a plane of one phase, and the phases that they use.
fn phases(axis: &WindowAxis) -> (usize, usize) {
    (axis.span() as usize / axis.stride, axis.stride.min(axis.span() as usize + 1))
}

impl PlanarConv<'_> {
    /// The cost for each output pixel in vector multiplications, if this kernel can run the job.
    pub fn cost(job: &Job, groups: usize, lanes: usize) -> Option<f64> {
        let ([inputs, outputs], each) = (job.channels.map(|count| count as f64), job.channels[1] / groups);
        let depth = job.taps().saturating_mul(job.channels[0] / groups);
        let planes = job.axes.iter().map(|axis| phases(axis).1 as f64).product::<f64>();
        let waste = job
            .axes
            .iter()
            .skip(1)
            .map(|axis| 1.0 + phases(axis).0 as f64 / axis.output as f64)
            .product::<f64>()
            * (1.0 + SLACK as f64 / 4.0 / job.pixels() as f64);
        let halo = 1.0 + phases(job.axes.first()?).0 as f64 / job.axes[0].output.min(16) as f64 / 4.0;
        // Unaligned loads limit a tile that has few channels to use each on.
        let slowness = match each {
            1 => 2.0,
            2 => 1.5,
            _ => 1.25,
        };
        let copy =
            |is_planar: bool, channels: f64| channels * if is_planar || channels == 1.0 { 0.5 } else { 1.0 };
        let copies = copy(job.planar.input, inputs) * planes * halo + copy(job.planar.output, outputs);
        let cost = waste * (outputs * (depth as f64 * slowness + 4.0) / lanes as f64 + copies);
        (depth <= MAX_DEPTH && planes <= 16.0 && halo < 64.0).then_some(cost)
    }

    pub fn run(&self, cpu: Cpu, input: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        let (Job { batch, axes, channels, planar, .. }, groups) = (self.job, self.groups);
        let (reach, planes) = (phases(&axes[0]).0, axes.iter().map(|axis| phases(axis).1).product::<usize>());
        let row_len: usize = axes[1..].iter().map(|axis| axis.output + phases(axis).0).product();
        // A task takes enough groups to use whole cache lines of a channels-last image, and then as many as fit.
        let group_row = row_len * (planes * channels[0] + channels[1]) / groups;
        let is_planar = planar == (Planar { input: true, output: true });
        let fewest = if is_planar { 1 } else { (16 * groups).div_ceil(channels[0].min(channels[1])) };
        let together = (TASK_ELEMENTS / (group_row * (axes[0].output + reach))).max(fewest).min(groups);
        let rows = (TASK_ELEMENTS / (together * group_row)).max(4 * reach).max(1);
        let work = output.len().saturating_mul(2 + self.weights[0].depth / 8);
        let (threads, sets) = (cpu.threads.for_work(work), groups.div_ceil(together));
        let bands = axes[0]
            .output
            .div_ceil(rows)
            .next_multiple_of(threads.count().div_ceil(batch * sets))
            .min(axes[0].output);

        let late =
            Epilogue { residual: epilogue.residual, activation: epilogue.activation, ..Epilogue::default() };
        let early = Epilogue {
            residual: None,
            activation: epilogue.activation.filter(|_| late.residual.is_none()),
            ..epilogue
        };
        let (images, shared) = (self.job.images(), Disjoint::new(output));
        threads.try_for_each(batch * bands * sets, |task| {
            let (set, band) = (task % sets, task / sets % bands);
            let groups = set * together..groups.min((set + 1) * together);
            let task = Task {
                conv: self,
                image: task / sets / bands,
                rows: share(axes[0].output, bands, band),
                groups,
            };
            task.run(cpu.serial(), &images, input, early, &shared)
        })?;
        if late.residual.is_some() { late.apply(cpu, [1, 1, output.len()], output) } else { Ok(()) }
    }
}

struct Task<'a> {
    conv: &'a PlanarConv<'a>,
    image: usize,
    rows: Range<usize>,
    groups: Range<usize>,
}

impl Task<'_> {
    fn run(
        &self,
        cpu: Cpu,
        images: &[Images; 2],
        input: &[f32],
        epilogue: Epilogue,
        output: &Disjoint<f32>,
    ) -> Result<()> {
        let PlanarConv { job, weights, groups } = *self.conv;
        let [inputs, outputs] = job.channels.map(|count| count / groups);
        let mut sizes: Shape = job.axes.iter().map(|axis| axis.output).collect();
        sizes[0] = self.rows.len();
        let extents: Shape = job.axes.iter().zip(&sizes).map(|(axis, size)| size + phases(axis).0).collect();
        let (strides, plane) = (strided::contiguous(&extents), extents.iter().product::<usize>());
        let counts: Shape = job.axes.iter().map(|axis| phases(axis).1).collect();
        let channel_len = plane * counts.iter().product::<usize>();
        let len =
            1 + sizes.iter().zip(&strides).map(|(size, &stride)| (size - 1) * stride as usize).sum::<usize>();
        check_cancelled(len * self.groups.len() * outputs * (1 + weights[0].depth / 8))?;

        let mut planes = Scratch::new(self.groups.len() * inputs * channel_len + SLACK)?;
        planes.fill(0.0);
        for (number, phase) in taps_of(&counts).enumerate() {
            self.region_of_phase(&images[0], &phase, &extents, channel_len, number * plane).copy(
                cpu,
                input,
                &mut planes,
            )?;
        }
        let mut offsets = SmallVec::<[usize; 64]>::new();
        for tap in taps_of(&job.axes.iter().map(|axis| axis.kernel).collect::<Shape>()) {
            let (mut phase, mut shift) = (0, 0);
            for (axis, window) in job.axes.iter().enumerate() {
                let position = tap[axis] * window.dilation;
                phase = phase * counts[axis] + position % window.stride;
                shift += position / window.stride * strides[axis] as usize;
            }
            offsets.extend((0..inputs).map(|channel| channel * channel_len + phase * plane + shift));
        }

        let sums_stride = (len + SLACK).next_multiple_of(MAX_LANES) | MAX_LANES;
        let mut sums = Scratch::new(self.groups.len() * outputs * sums_stride)?;
        for (index, sums) in sums.chunks_exact_mut(outputs * sums_stride).enumerate() {
            let group = self.groups.start + index;
            let (weights, first) =
                if weights.len() == groups { (weights[group], 0) } else { (weights[0], group) };
            let band =
                Band { planes: &planes[index * inputs * channel_len..], offsets: &offsets, len, weights };
            band.run(first..first + outputs, epilogue.from(group * outputs, 0), sums, sums_stride);
            if let Some(activation) = epilogue.late_activation() {
                sums.chunks_exact_mut(sums_stride)
                    .for_each(|sums| activation.apply(cpu.isa, &mut sums[..len]));
            }
        }

        let (target, last) = (&images[1].strides, sizes.len() + 1);
        let start = [(self.image, 0), (self.rows.start, 1), (self.groups.start * outputs, last)];
        let start = start.iter().map(|&(index, axis)| index * target[axis] as usize).sum();
        let mut source = strides;
        source.push(sums_stride as isize);
        sizes.push(self.groups.len() * outputs);
        // SAFETY: no other task has this image's rows of these channels.
        unsafe { Region::new(&sizes, [0, start], [&source, &target[1..]]).copy_shared(cpu, &sums, output) }
    }

    /// The inputs of one phase, and their places in planes of the shape `extents` from `start` on.
    fn region_of_phase(
        &self,
        images: &Images,
        phase: &[usize],
        extents: &[usize],
        channel_len: usize,
        start: usize,
    ) -> Region {
        let (job, inputs) = (self.conv.job, self.conv.job.channels[0] / self.conv.groups);
        let (mut source, mut target) =
            (Strides::from_slice(&images.strides[1..]), strided::contiguous(extents));
        let first = self.image * images.strides[0] as usize
            + self.groups.start * inputs * source[phase.len()] as usize;
        let (mut shape, mut starts) = (Shape::new(), [first, start]);
        for (axis, window) in job.axes.iter().enumerate() {
            let origin = (if axis == 0 { self.rows.start * window.stride } else { 0 } + phase[axis]) as isize
                - window.padding[0];
            let before = |edge: isize| {
                usize::try_from(edge - origin).map_or(0, |gap| gap.div_ceil(window.stride).min(extents[axis]))
            };
            let inside = before(0)..before(window.input as isize);
            starts[0] +=
                (origin + (inside.start * window.stride) as isize).max(0) as usize * source[axis] as usize;
            starts[1] += inside.start * target[axis] as usize;
            source[axis] *= if inside.len() > 1 { window.stride as isize } else { 1 };
            shape.push(inside.len());
        }
        shape.push(self.groups.len() * inputs);
        target.push(channel_len as isize);
        Region::new(&shape, starts, [&source, &target])
    }
}

/// One group's inputs for a band of `len` outputs.
struct Band<'a> {
    planes: &'a [f32],
    /// Where each row of the weights finds its input.
    offsets: &'a [usize],
    len: usize,
    weights: Panels<'a>,
}

impl Band<'_> {
    /// Computes these columns of the weights into rows of `sums` that are `stride` apart.
    fn run(&self, columns: Range<usize>, epilogue: Epilogue, sums: &mut [f32], stride: usize) {
        assert!(self.offsets.len() == self.weights.depth && columns.end <= self.weights.columns);
        assert!(self.offsets.iter().all(|offset| offset + self.len + SLACK <= self.planes.len()));
        assert!(self.len + SLACK <= stride && sums.len() == columns.len() * stride);
        /// The pixels whose inputs stay in L1 while all the channels use them.
        const STRETCH: usize = 12 * MAX_LANES;
        let step = if columns.len() <= 4 { self.len } else { STRETCH };
        with_vector!(self.weights.isa, V => for first in (0..self.len).step_by(step) {
            let pixels = first..self.len.min(first + step);
            for (tile, sums) in sums.chunks_mut(4 * stride).enumerate() {
                let (column, epilogue) = (columns.start + 4 * tile, epilogue.from(4 * tile, 0));
                match columns.end - column {
                    1 => self.tiles::<V, 1, 8>(column, pixels.clone(), &epilogue, sums, stride),
                    2 => self.tiles::<V, 2, 4>(column, pixels.clone(), &epilogue, sums, stride),
                    3 => self.tiles::<V, 3, 4>(column, pixels.clone(), &epilogue, sums, stride),
                    _ => self.tiles::<V, 4, 3>(column, pixels.clone(), &epilogue, sums, stride),
                }
            }
        });
    }

    #[inline(always)]
    fn tiles<V: Vector, const CHANNELS: usize, const VECTORS: usize>(
        &self,
        column: usize,
        pixels: Range<usize>,
        epilogue: &Epilogue,
        output: &mut [f32],
        stride: usize,
    ) {
        let (panel, width) = self.weights.column::<V>(column);
        for first in pixels.step_by(VECTORS * V::LANES) {
            let (mut sums, mut weights) = ([[V::zero(); VECTORS]; CHANNELS], panel.as_ptr());
            // SAFETY: `run` checked the planes and the sums, with the slack for a tile. Its channels lie in one panel.
            unsafe {
                for &offset in self.offsets {
                    let from = self.planes.as_ptr().add(offset + first);
                    if CHANNELS < VECTORS {
                        let mut factors = [V::zero(); CHANNELS];
                        unrolled!(channel < CHANNELS => factors[channel] = V::splat(*weights.add(channel)));
                        unrolled!(vector < VECTORS => {
                            let x = V::read(from.add(vector * V::LANES));
                            unrolled!(channel < CHANNELS => sums[channel][vector] = sums[channel][vector].add_product(x, factors[channel]));
                        });
                    } else {
                        let mut x = [V::zero(); VECTORS];
                        unrolled!(vector < VECTORS => x[vector] = V::read(from.add(vector * V::LANES)));
                        unrolled!(channel < CHANNELS => {
                            let factor = V::splat(*weights.add(channel));
                            unrolled!(vector < VECTORS => sums[channel][vector] = sums[channel][vector].add_product(x[vector], factor));
                        });
                    }
                    weights = weights.wrapping_add(width);
                }
                unrolled!(channel < CHANNELS => {
                    let finish = EpilogueRegisters::<V>::of_channel(epilogue, output.as_mut_ptr(), channel);
                    unrolled!(vector < VECTORS => finish.write(sums[channel][vector], channel * stride + first + vector * V::LANES));
                });
            }
        }
    }
}
