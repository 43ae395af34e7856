//! Dense, grouped, depthwise and transposed convolution, all as products over windows.

use std::collections::BTreeMap;

use sardonyx_tensor::{Result, Shape};
use smallvec::SmallVec;

use super::Slide;
use super::padding::pad;
use crate::product::tile::Arithmetic;
use crate::product::{Epilogue, PackedMatrix, Panels, Product, Right, Rows};
use crate::simd::Vector;
use crate::strided::{self, Strides, Walk};
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// What packing needs to know of a convolution, beyond the shape of its weights.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub groups: usize,
    pub transposed: bool,
    pub strides: &'a [usize],
    pub dilations: &'a [usize],
}

/// Packed weights.
pub struct Filters {
    transposed: bool,
    /// Each channel is a group of its own. All of them are then one matrix, with a row for each tap.
    depthwise: bool,
    input_channels: usize,
    output_channels: usize,
    phases: Vec<Phase>,
}

/// Outputs that all use the same taps.
///
/// A convolution is one phase. A transposed one has a phase for each remainder of an output's position
/// by the stride, and each is an ordinary convolution of stride 1 that writes every so many outputs.
struct Phase {
    remainders: Shape,
    /// Positions in the kernel, in the order in which the input is read.
    taps: Vec<Shape>,
    groups: Vec<PackedMatrix>,
}

impl Filters {
    /// Packs weights in ONNX's layout: `[outputs, inputs / groups, kernel..]`, or, if transposed,
    /// `[inputs, outputs / groups, kernel..]`.
    pub fn new(cpu: Cpu, weights: &[f32], shape: &[usize], form: Form) -> Result<Self> {
        let (kernel, groups) = (&shape[2..], form.groups);
        let (tap_count, major, minor) = (kernel.iter().product::<usize>(), shape[0] / groups, shape[1]);
        let (inputs, outputs, [input_stride, output_stride]) = match form.transposed {
            true => (major, minor, [minor * tap_count, tap_count]),
            false => (minor, major, [tap_count, minor * tap_count]),
        };
        let depthwise = groups > 1 && inputs == 1 && outputs == 1;

        let mut taps_by_phase = BTreeMap::<Shape, Vec<(usize, Shape)>>::new();
        let kernel_strides = strided::contiguous(kernel);
        for number in 0..if weights.is_empty() { 0 } else { tap_count } {
            let number = if form.transposed { tap_count - 1 - number } else { number };
            let tap: Shape = kernel
                .iter()
                .zip(&kernel_strides)
                .map(|(size, stride)| number / *stride as usize % size)
                .collect();
            let remainder = |axis: usize| {
                if form.transposed { tap[axis] * form.dilations[axis] % form.strides[axis] } else { 0 }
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
        let phases = phases.collect::<Result<_>>()?;
        Ok(Self {
            transposed: form.transposed,
            depthwise,
            input_channels: inputs * groups,
            output_channels: outputs * groups,
            phases,
        })
    }

    /// Convolves `batch` images. The slides must have the kernel, strides and dilations that were packed.
    pub fn apply(
        &self,
        cpu: Cpu,
        batch: usize,
        slides: &[Slide],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let image = |size: fn(&Slide) -> usize, channels| -> Shape {
            [batch].into_iter().chain(slides.iter().map(size)).chain([channels]).collect()
        };
        let mut shape = image(|slide| slide.input, self.input_channels);
        let output_strides = strided::contiguous(&image(|slide| slide.output, self.output_channels));

        let phase_count = slides.iter().try_fold(1usize, |count, slide| {
            count.checked_mul(if self.transposed { slide.stride } else { 1 })
        });
        if Some(self.phases.len()) != phase_count {
            // Some outputs have no taps, and are only what the epilogue makes of zero.
            let nothing = Panels { elements: &[], depth: 0, columns: self.output_channels, isa: cpu.isa };
            crate::product::multiply_panels(cpu, &[], nothing, epilogue, output)?;
        }

        let borders: SmallVec<[[usize; 2]; 5]> = [[0; 2]]
            .into_iter()
            .chain(slides.iter().map(|slide| self.border(slide)))
            .chain([[0; 2]])
            .collect();
        let reads_past_end = self.depthwise && !self.input_channels.is_multiple_of(cpu.isa.lanes());
        let padded;
        let mut input = input;
        if reads_past_end || borders.iter().any(|border| *border != [0; 2]) {
            (padded, shape) = pad(cpu.threads, input, &shape, &borders)?;
            input = &padded;
        }

        let layout = Layout {
            batch,
            slides,
            borders: &borders[1..],
            input_strides: strided::contiguous(&shape),
            output_strides,
        };
        let output = Disjoint::new(output);
        cpu.divide(self.phases.len(), |phase, cpu| {
            let phase = &self.phases[phase];
            let Some((rows, first_output)) = self.rows(phase, &layout) else { return Ok(()) };
            cpu.divide(phase.groups.len(), |group, cpu| {
                let right = phase.groups[group].panels();
                let (left, column) =
                    (&input[group * (self.input_channels / phase.groups.len())..], group * right.columns);
                let (epilogue, output) =
                    (epilogue.from(column, first_output + column), &output.from(first_output + column));
                // SAFETY: each phase has pixels of its own, and each group has channels of its own.
                unsafe {
                    match self.depthwise {
                        true => {
                            Product { left, rows: &rows, right: &Depthwise(right), epilogue, output }.run(cpu)
                        }
                        false => Product { left, rows: &rows, right: &right, epilogue, output }.run(cpu),
                    }
                }
            })
        })
    }

    /// How far the windows reach outside the input, before and after.
    fn border(&self, slide: &Slide) -> [usize; 2] {
        let (span, last) = (((slide.kernel - 1) * slide.dilation) as isize, slide.output as isize - 1);
        let (stride, padding) = (slide.stride as isize, slide.padding[0]);
        let (lowest, highest) = match self.transposed {
            true => (-(span - padding).div_euclid(stride), (last + padding).div_euclid(stride)),
            false => (-padding, last * stride + span - padding),
        };
        [-lowest, highest + 1 - slide.input as isize].map(|reach| reach.max(0) as usize)
    }

    /// A phase's windows as rows, and where its first output is. `None` if it has no outputs.
    fn rows(&self, phase: &Phase, layout: &Layout) -> Option<(Rows, usize)> {
        let mut counts = Shape::from_slice(&[layout.batch]);
        let (mut reads, mut writes) = (
            Strides::from_slice(&layout.input_strides[..1]),
            Strides::from_slice(&layout.output_strides[..1]),
        );
        let mut runs: SmallVec<[usize; 9]> = SmallVec::from_elem(0, phase.taps.len());
        let mut first_output = 0;
        for (axis, slide) in layout.slides.iter().enumerate() {
            let (stride, padding) = (slide.stride as isize, slide.padding[0]);
            let (read, write) = (layout.input_strides[axis + 1], layout.output_strides[axis + 1]);
            let first = if self.transposed {
                (phase.remainders[axis] as isize - padding).rem_euclid(stride)
            } else {
                0
            };
            let (read_step, write_step) = if self.transposed { (1, stride) } else { (stride, 1) };
            let count = slide
                .output
                .checked_sub(first as usize)
                .filter(|left| *left > 0)?
                .div_ceil(write_step as usize);
            counts.push(count);
            reads.push(if count > 1 { read * read_step } else { 0 });
            writes.push(if count > 1 { write * write_step } else { 0 });
            first_output += (first * write) as usize;
            for (run, tap) in runs.iter_mut().zip(&phase.taps) {
                let reach = (tap[axis] * slide.dilation) as isize;
                let position =
                    if self.transposed { (first + padding - reach) / stride } else { reach - padding };
                *run += layout.borders[axis][0].wrapping_add_signed(position) * read as usize;
            }
        }
        let run_len = if self.depthwise { 1 } else { self.input_channels / phase.groups.len() };
        let mut rows = Rows { starts: Walk::new(&counts, [&reads, &writes]), runs, run_len };
        if !self.depthwise {
            join_runs(&mut rows);
        }
        Some((rows, first_output))
    }
}

struct Layout<'a> {
    batch: usize,
    slides: &'a [Slide],
    borders: &'a [[usize; 2]],
    input_strides: Strides,
    output_strides: Strides,
}

/// Joins the taps that lie end to end, as those of one line of a kernel usually do.
fn join_runs(rows: &mut Rows) {
    let adjoin = |pair: &[usize]| pair[0] + rows.run_len == pair[1];
    let joined = 1 + rows.runs.windows(2).take_while(|pair| adjoin(pair)).count();
    if rows.runs.chunks(joined).all(|line| line.len() == joined && line.windows(2).all(adjoin)) {
        rows.runs = rows.runs.iter().copied().step_by(joined).collect();
        rows.run_len *= joined;
    }
}

struct Depthwise<'a>(Panels<'a>);

impl Right for Depthwise<'_> {
    const ARITHMETIC: Arithmetic = Arithmetic::Columnwise;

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
        room: &'s mut [f32],
    ) -> &'s [f32] {
        self.0.words::<V>(column, width, row, count, room)
    }
}
