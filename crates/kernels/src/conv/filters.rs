//! The packed weights of a convolution, and the choice by cost among the kernels that can apply them.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use super::direct::{DirectConv, Phase};
use super::layout::taps_of;
use super::planar::PlanarConv;
use super::winograd::{Guard, Winograd};
use super::{Job, Planar, WindowAxis, overlap_add};
use crate::copy::Region;
use crate::gemm::{Epilogue, Matrix, PackedMatrix, Panels};
use crate::{Cpu, Scratch};

/// The cost of transposing one element, in vector multiplications.
const TRANSPOSE_COST: f64 = 1.5;

/// The attributes of a convolution that weight packing depends on.
#[derive(Clone, Copy)]
pub struct ConvParams<'a> {
    pub groups: usize,
    pub transposed: bool,
    pub strides: &'a [usize],
    pub dilations: &'a [usize],
}

/// The images of one run of a convolution. The kernel size, strides and dilations must be those used for packing.
#[derive(Clone, Copy)]
pub struct Geometry<'a> {
    pub batch: usize,
    pub axes: &'a [WindowAxis],
    /// A planar output can have no residual.
    pub planar: Planar,
    /// The channels of the image that is written. If the convolution makes only some of them, the output begins at the
    /// first of those, is channels-last and can have no residual.
    pub pitch: usize,
}

/// The prepacked weights of a convolution.
pub struct Filters {
    packing: Packing,
    transposed: bool,
    groups: usize,
    channels: [usize; 2],
    /// One for each group, if the weights are fit for Winograd convolution. The first run that asks finds out.
    guards: OnceBox<Option<Vec<Guard>>>,
}

enum Packing {
    Phases(Vec<Phase>),
    /// For [`overlap_add`].
    AllTaps(PackedMatrix),
}

impl Filters {
    /// Packs weights in ONNX's layout: `[outputs, inputs / groups, kernel..]`, or, if transposed,
    /// `[inputs, outputs / groups, kernel..]`.
    pub fn new(cpu: Cpu, weights: &[f32], shape: &[usize], params: ConvParams) -> Result<Self> {
        let (kernel, ConvParams { groups, transposed, .. }) = (&shape[2..], params);
        let (taps, first) = (kernel.iter().product::<usize>(), first_matrix(weights, shape, params));
        let Matrix { rows, columns, .. } = first;
        let is_strided = params.strides.iter().any(|&stride| stride > 1);
        let has_few_outputs = groups == 1 && columns < cpu.isa.lanes() && params.dilations.last() == Some(&1);
        let packing = if transposed && is_strided && has_few_outputs && !weights.is_empty() {
            let mut by_tap = Scratch::new(weights.len())?;
            Region::transposing([rows, columns, taps]).copy(cpu, weights, &mut by_tap)?;
            Packing::AllTaps(PackedMatrix::new(cpu, Matrix::row_major(&by_tap, rows, taps * columns))?)
        } else {
            Packing::Phases(phases(cpu, first, kernel, params)?)
        };
        Ok(Self {
            packing,
            transposed,
            groups,
            channels: [rows * groups, columns * groups],
            guards: OnceBox::new(),
        })
    }

    pub fn output_channels(&self) -> usize {
        self.channels[1]
    }

    /// Whether the output may be [some of the channels](Geometry::pitch) of an image.
    pub fn takes_any_pitch(&self) -> bool {
        matches!(&self.packing, Packing::Phases(phases) if !phases.is_empty())
    }

    /// The weights of a forward convolution that has one group or is depthwise.
    pub(super) fn only_matrix(&self) -> Panels<'_> {
        match &self.packing {
            Packing::Phases(phases) => phases[0].groups[0].panels(),
            Packing::AllTaps(weights) => weights.panels(),
        }
    }

    pub fn apply(
        &self,
        cpu: Cpu,
        geometry: Geometry,
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let Geometry { batch, axes, planar, pitch } = geometry;
        assert!(epilogue.residual.is_none() || (!planar.output && pitch == self.channels[1]));
        assert!(
            pitch == self.channels[1]
                || (pitch > self.channels[1] && !planar.output && self.takes_any_pitch())
        );
        // The two layouts of one channel, or of one pixel, are the same.
        let differs = |channels: usize, len: usize| channels > 1 && len > batch * channels;
        let planar = Planar {
            input: planar.input && differs(self.channels[0], input.len()),
            output: planar.output && differs(self.channels[1], output.len()),
        };
        let job = Job { batch, axes, channels: self.channels, planar, pitch };
        let phases = match &self.packing {
            Packing::Phases(phases) => phases,
            Packing::AllTaps(weights) => {
                return job.on_channels_last(cpu, input, output, |job, input, output| {
                    overlap_add::run(cpu, job, weights.panels(), input, epilogue, output)
                });
            }
        };
        let depthwise = self.groups > 1 && self.channels == [self.groups; 2];
        let mut direct = DirectConv { phases, transposed: self.transposed, depthwise };
        if phases.is_empty()
            || input.is_empty()
            || (self.transposed && axes.iter().any(|axis| axis.stride > 1))
        {
            return job.on_channels_last(cpu, input, output, |job, input, output| {
                direct.run(cpu, job, input, epilogue, output)
            });
        }
        let forward = |axis: &WindowAxis| if self.transposed { axis.as_forward() } else { *axis };
        direct.transposed = false;
        let axes: SmallVec<[_; 3]> = axes.iter().map(forward).collect();
        self.apply_forward(cpu, direct, &Job { axes: &axes, ..job }, input, epilogue, output)
    }

    fn apply_forward(
        &self,
        cpu: Cpu,
        direct: DirectConv,
        job: &Job,
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let weights: SmallVec<[Panels; 1]> =
            direct.phases[0].groups.iter().map(PackedMatrix::panels).collect();
        let (lanes, steps) =
            (cpu.isa.lanes(), job.axes.iter().map(|axis| axis.stride as f64).product::<f64>());
        let transposes =
            [(job.planar.input, steps * job.channels[0] as f64), (job.planar.output, job.channels[1] as f64)];
        let transposes: f64 =
            transposes.iter().filter(|side| side.0).map(|side| side.1).sum::<f64>() * TRANSPOSE_COST;

        let direct_cost = direct.cost(job, lanes);
        let winograd = (!cpu.strict && !direct.depthwise)
            .then(|| Winograd::cheaper_than(direct_cost, job, &weights))
            .flatten();
        let winograd = winograd.and_then(|winograd| {
            let guards = || weights.iter().map(|&group| Guard::new(group, job.taps())).collect();
            Some((winograd, self.guards.get_or_init(|| Box::new(guards())).as_ref()?))
        });
        let cost = transposes + winograd.as_ref().map_or(direct_cost, |(winograd, _)| winograd.cost);
        if PlanarConv::cost(job, self.groups, lanes).is_some_and(|own| own < cost) {
            return PlanarConv { job: *job, weights: &weights, groups: self.groups }
                .run(cpu, input, epilogue, output);
        }
        if let Some(bands) = direct.bands(cpu, job).filter(|_| winograd.is_none()) {
            return direct.run_in_bands(cpu, job, bands, input, epilogue, output);
        }
        job.on_channels_last(cpu, input, output, |job, input, output| {
            let inexact = winograd
                .map(|(winograd, guards)| winograd.run(cpu, &weights, guards, input, epilogue, output));
            match inexact.transpose()?.flatten() {
                Some(pixels) if pixels.iter().all(Vec::is_empty) => Ok(()),
                Some(pixels) => direct.run_pixels(cpu, job, &pixels, input, epilogue, output),
                None => direct.run(cpu, job, input, epilogue, output),
            }
        })
    }
}

/// The weights of the first group and tap, with a row for each input channel.
pub(super) fn first_matrix<'a, T>(elements: &'a [T], shape: &[usize], params: ConvParams) -> Matrix<'a, T> {
    let (taps, major, minor) = (shape[2..].iter().product::<usize>(), shape[0] / params.groups, shape[1]);
    let matrix = Matrix { elements, rows: major, columns: minor, strides: [minor * taps, taps] };
    if params.transposed { matrix } else { matrix.transposed() }
}

/// For the remainders of each [`Phase`], its taps' numbers in the weights and their positions.
pub(super) fn taps_by_phase(
    kernel: &[usize],
    params: ConvParams,
) -> Result<BTreeMap<Shape, Vec<(usize, Shape)>>> {
    let count = kernel.iter().product::<usize>();
    ensure_memory(count, 6 * size_of::<Shape>())?;
    let is_strided = params.transposed && params.strides.iter().any(|&stride| stride > 1);
    let mut taps_by_phase = BTreeMap::<Shape, Vec<(usize, Shape)>>::new();
    for (place, tap) in taps_of(kernel).enumerate() {
        // A transposed convolution reads its input in the reverse order of its taps.
        let number = if params.transposed { count - 1 - place } else { place };
        let tap: Shape =
            if is_strided { kernel.iter().zip(tap).map(|(size, at)| size - 1 - at).collect() } else { tap };
        let remainder = |axis: usize| {
            if is_strided { tap[axis] * params.dilations[axis] % params.strides[axis] } else { 0 }
        };
        taps_by_phase.entry((0..kernel.len()).map(remainder).collect()).or_default().push((number, tap));
    }
    Ok(taps_by_phase)
}

fn phases(cpu: Cpu, first: Matrix<f32>, kernel: &[usize], params: ConvParams) -> Result<Vec<Phase>> {
    if first.elements.is_empty() {
        return Ok(Vec::new());
    }
    let groups = params.groups;
    let phases = taps_by_phase(kernel, params)?.into_iter().map(|(remainders, taps)| {
        let (numbers, taps): (Vec<usize>, Vec<Shape>) = taps.into_iter().unzip();
        let pack =
            |elements, columns| PackedMatrix::stacked(cpu, Matrix { elements, columns, ..first }, &numbers);
        let groups = match groups > 1 && first.rows == 1 && first.columns == 1 {
            true => vec![pack(first.elements, groups)?],
            false => first
                .elements
                .chunks(first.elements.len() / groups)
                .map(|group| pack(group, first.columns))
                .collect::<Result<_>>()?,
        };
        Ok(Phase { remainders, taps, groups })
    });
    phases.collect()
}
