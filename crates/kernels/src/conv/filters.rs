//! Dense, grouped, depthwise and transposed convolution as an indirect GEMM, with no im2col buffer.

use std::collections::BTreeMap;

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use super::WindowAxis;
use super::depthwise::DepthwiseConv;
use super::layout::{Layout, taps_of};
use super::winograd::{Guard, Patch, Winograd};
use crate::gemm::microkernel::Arithmetic;
use crate::gemm::{Epilogue, Gemm, PackedB, PackedMatrix, Panels, Rows};
use crate::simd::Vector;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// The attributes of a convolution that weight packing depends on.
#[derive(Clone, Copy)]
pub struct ConvParams<'a> {
    pub groups: usize,
    pub transposed: bool,
    pub strides: &'a [usize],
    pub dilations: &'a [usize],
}

/// The prepacked weights of a convolution.
pub struct Filters {
    transposed: bool,
    /// Whether each channel is its own group. All filters are then packed as one matrix, with a row for each tap.
    depthwise: bool,
    input_channels: usize,
    output_channels: usize,
    phases: Vec<Phase>,
    /// Present if the weights are eligible for Winograd convolution.
    winograd: Option<Guard>,
}

/// One sub-convolution of the polyphase decomposition: the outputs that use the same taps.
///
/// A forward convolution has one phase. A transposed one has a phase for each output position modulo the stride, and
/// each phase is an ordinary convolution of stride 1 with a strided output.
struct Phase {
    remainders: Shape,
    /// Positions in the kernel, in the order in which the input is read.
    taps: Vec<Shape>,
    groups: Vec<PackedMatrix>,
}

impl Filters {
    /// Packs weights in ONNX's layout: `[outputs, inputs / groups, kernel..]`, or, if transposed,
    /// `[inputs, outputs / groups, kernel..]`.
    pub fn new(cpu: Cpu, weights: &[f32], shape: &[usize], params: ConvParams) -> Result<Self> {
        let (kernel, groups) = (&shape[2..], params.groups);
        let (tap_count, major, minor) = (kernel.iter().product::<usize>(), shape[0] / groups, shape[1]);
        let (inputs, outputs, [input_stride, output_stride]) = match params.transposed {
            true => (major, minor, [minor * tap_count, tap_count]),
            false => (minor, major, [tap_count, minor * tap_count]),
        };
        let depthwise = groups > 1 && inputs == 1 && outputs == 1;

        ensure_memory(tap_count.min(weights.len()), 6 * size_of::<Shape>())?;
        let mut taps_by_phase = BTreeMap::<Shape, Vec<(usize, Shape)>>::new();
        let mut taps: Vec<_> =
            if weights.is_empty() { Vec::new() } else { taps_of(kernel).enumerate().collect() };
        if params.transposed {
            taps.reverse();
        }
        for (number, tap) in taps {
            let remainder = |axis: usize| {
                if params.transposed { tap[axis] * params.dilations[axis] % params.strides[axis] } else { 0 }
            };
            taps_by_phase.entry((0..kernel.len()).map(remainder).collect()).or_default().push((number, tap));
        }
        let phases = taps_by_phase.into_iter().map(|(remainders, taps)| {
            let (numbers, taps): (Vec<usize>, Vec<Shape>) = taps.into_iter().unzip();
            let row_start = |row: usize| numbers[row / inputs] + row % inputs * input_stride;
            let pack = |weights, columns| {
                PackedMatrix::gather(cpu, weights, taps.len() * inputs, row_start, columns, output_stride)
            };
            let groups = match depthwise {
                true => vec![pack(weights, groups)?],
                false => weights
                    .chunks(weights.len() / groups)
                    .map(|group| pack(group, outputs))
                    .collect::<Result<_>>()?,
            };
            Ok(Phase { remainders, taps, groups })
        });
        let phases: Vec<_> = phases.collect::<Result<_>>()?;
        let dense = phases.first().filter(|_| !cpu.strict && Winograd::applies(kernel, params, inputs));
        Ok(Self {
            winograd: dense.and_then(|phase| Guard::new(phase.groups[0].panels(), inputs)),
            transposed: params.transposed,
            depthwise,
            input_channels: inputs * groups,
            output_channels: outputs * groups,
            phases,
        })
    }

    /// Convolves `batch` NHWC images. The kernel size, strides and dilations must be those used for packing.
    pub fn apply(
        &self,
        cpu: Cpu,
        batch: usize,
        window_axes: &[WindowAxis],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        // At stride 1, a transposed convolution is a forward one with flipped taps, which is how they were packed.
        let is_plain = !self.transposed || window_axes.iter().all(|window_axis| window_axis.stride == 1);
        if let (true, [Phase { groups, .. }]) = (is_plain, &self.phases[..])
            && let [weights] = &groups[..]
        {
            let plain = |&axis: &WindowAxis| match self.transposed {
                true => WindowAxis { padding: axis.padding.map(|padding| axis.span() - padding), ..axis },
                false => axis,
            };
            let window_axes = &window_axes.iter().map(plain).collect::<SmallVec<[_; 3]>>();
            let (weights, channels) = (weights.panels(), self.input_channels);
            if self.depthwise {
                if let Some(conv) = DepthwiseConv::new(weights, batch, window_axes) {
                    return conv.run(cpu, input, epilogue, output);
                }
            } else if let Some(guard) = self.winograd.as_ref().filter(|_| !cpu.strict)
                && let Some(winograd) = Winograd::new(weights, batch, window_axes, channels)
            {
                let patches = winograd.inexact_patches(cpu, guard, input)?;
                if winograd.run(cpu, input, epilogue, output)? {
                    let layout = Layout::new(batch, window_axes, false, [channels, self.output_channels])?;
                    return self.apply_to_patches(cpu, &layout, &patches, input, epilogue, output);
                }
            }
        }
        self.apply_directly(cpu, batch, window_axes, input, epilogue, output)
    }

    /// Recomputes patches of a Winograd convolution's output by direct convolution.
    fn apply_to_patches(
        &self,
        cpu: Cpu,
        layout: &Layout,
        patches: &[Patch],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        if patches.is_empty() {
            return Ok(());
        }
        let taps: Vec<_> = taps_of(&[3, 3]).collect();
        let Some((all, _)) = layout.rows(&[0, 0], &taps, Some(self.input_channels)) else { return Ok(()) };
        let padded = layout.has_border().then(|| layout.pad(cpu.threads, input, 0.0)).transpose()?;
        let (input, output) = (padded.as_deref().unwrap_or(input), Disjoint::new(output));
        let right = &self.phases[0].groups[0].panels();
        cpu.divide(patches.len(), |patch, cpu| {
            let (starts, [read, write]) = layout.patch(&patches[patch]);
            let rows = &Rows { starts, runs: all.runs.clone(), ..all };
            let (left, epilogue, output) = (&input[read..], epilogue.from(0, write), &output.from(write));
            // SAFETY: no two patches share an output pixel.
            unsafe { Gemm { left, rows, right, epilogue, output }.run(cpu) }
        })
    }

    fn apply_directly(
        &self,
        cpu: Cpu,
        batch: usize,
        window_axes: &[WindowAxis],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let phase_count = window_axes.iter().try_fold(1usize, |count, window_axis| {
            count.checked_mul(if self.transposed { window_axis.stride } else { 1 })
        });
        if Some(self.phases.len()) != phase_count {
            // Some outputs have no taps, so a GEMM with K = 0 first writes `epilogue(0)` everywhere.
            let nothing = Panels { elements: &[], depth: 0, columns: self.output_channels, isa: cpu.isa };
            crate::gemm::multiply_panels(cpu, &[], nothing, epilogue, output)?;
        }

        let layout =
            Layout::new(batch, window_axes, self.transposed, [self.input_channels, self.output_channels])?;
        let reads_past_end = self.depthwise && !self.input_channels.is_multiple_of(cpu.isa.lanes());
        let padded = (reads_past_end || layout.has_border())
            .then(|| layout.pad(cpu.threads, input, 0.0))
            .transpose()?;
        let (input, output) = (padded.as_deref().unwrap_or(input), Disjoint::new(output));
        cpu.divide(self.phases.len(), |phase, cpu| {
            let phase = &self.phases[phase];
            let run_len = (!self.depthwise).then(|| self.input_channels / phase.groups.len());
            let Some((rows, first_output)) = layout.rows(&phase.remainders, &phase.taps, run_len) else {
                return Ok(());
            };
            cpu.divide(phase.groups.len(), |group, cpu| {
                let right = phase.groups[group].panels();
                let (left, column) =
                    (&input[group * (self.input_channels / phase.groups.len())..], group * right.columns);
                let (epilogue, output) =
                    (epilogue.from(column, first_output + column), &output.from(first_output + column));
                // SAFETY: no two phases share an output pixel, and no two groups share an output channel.
                unsafe {
                    match self.depthwise {
                        true => {
                            Gemm { left, rows: &rows, right: &Depthwise(right), epilogue, output }.run(cpu)
                        }
                        false => Gemm { left, rows: &rows, right: &right, epilogue, output }.run(cpu),
                    }
                }
            })
        })
    }
}

struct Depthwise<'a>(Panels<'a>);

impl PackedB for Depthwise<'_> {
    fn arithmetic(&self) -> Arithmetic {
        Arithmetic::Columnwise
    }

    fn layout(&self) -> (Isa, usize, usize) {
        self.0.layout()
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
        self.0.words::<V>(column, width, row, count, scratch)
    }
}
