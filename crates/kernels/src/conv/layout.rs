//! The offsets for indirect convolution: each window of the padded input is a row of A, and each output a row of C.

use bytemuck::Pod;
use sardonyx_tensor::{Result, Shape, element_count};
use smallvec::SmallVec;

use super::WindowAxis;
use super::images::Images;
use crate::gemm::{Rows, Starts, Sweep};
use crate::strided::{self, Strides, Walk};
use crate::{Cpu, Scratch};

/// The positions in a kernel, in row-major order.
pub fn taps_of(kernel: &[usize]) -> impl Iterator<Item = Shape> {
    let strides = strided::contiguous(kernel);
    let tap = move |number| {
        kernel.iter().zip(&strides).map(|(size, stride)| number / *stride as usize % size).collect()
    };
    (0..kernel.iter().product::<usize>()).map(tap)
}

pub struct Layout<'a> {
    batch: usize,
    window_axes: &'a [WindowAxis],
    transposed: bool,
    input_shape: Shape,
    /// The padding before and after each axis of the input.
    borders: SmallVec<[[usize; 2]; 5]>,
    input_strides: Strides,
    output_strides: Strides,
}

impl<'a> Layout<'a> {
    pub fn new(
        batch: usize,
        window_axes: &'a [WindowAxis],
        transposed: bool,
        channels: [usize; 2],
    ) -> Result<Self> {
        let image = |size: fn(&WindowAxis) -> usize, channels| -> Shape {
            [batch].into_iter().chain(window_axes.iter().map(size)).chain([channels]).collect()
        };
        let spatial = window_axes.iter().map(|window_axis| Self::border(transposed, window_axis));
        let borders: SmallVec<_> = [[0; 2]].into_iter().chain(spatial).chain([[0; 2]]).collect();
        let input_shape = image(|window_axis| window_axis.input, channels[0]);
        let padded = |(size, [before, after]): (&usize, &[usize; 2])| {
            size.saturating_add(*before).saturating_add(*after)
        };
        let padded: Shape = input_shape.iter().zip(&borders).map(padded).collect();
        element_count(&padded)?;
        let input_strides = strided::contiguous(&padded);
        let output_strides = strided::contiguous(&image(|window_axis| window_axis.output, channels[1]));
        Ok(Self { batch, window_axes, transposed, input_shape, borders, input_strides, output_strides })
    }

    /// Whether the input must be [padded](Self::pad). The row offsets then refer to the padded copy.
    pub fn has_border(&self) -> bool {
        self.borders.iter().any(|border| *border != [0; 2])
    }

    pub fn pad<T: Pod>(&self, cpu: Cpu, input: &[T], filler: T) -> Result<Scratch<T>> {
        let range =
            |(size, [before, after]): (&usize, &[usize; 2])| -(*before as isize)..(size + after) as isize;
        let ranges: SmallVec<[_; 5]> = self.input_shape.iter().zip(&self.borders).map(range).collect();
        let images =
            Images { shape: self.input_shape.clone(), strides: strided::contiguous(&self.input_shape) };
        images.padded(cpu, input, &ranges, filler)
    }

    /// How far the windows extend outside the input, before and after it.
    fn border(transposed: bool, window_axis: &WindowAxis) -> [usize; 2] {
        let (span, last) = (window_axis.span(), window_axis.output as isize - 1);
        let (stride, padding) = (window_axis.stride as isize, window_axis.padding[0]);
        let (lowest, highest) = match transposed {
            true => (-(span - padding).div_euclid(stride), (last + padding).div_euclid(stride)),
            false => (-padding, last * stride + span - padding),
        };
        [-lowest, highest + 1 - window_axis.input as isize].map(|reach| reach.max(0) as usize)
    }

    /// The GEMM rows of one phase, and the offset of its first output. `None` if the phase has no outputs.
    ///
    /// Each tap is a run of `run_len` channels. Without `run_len` (depthwise), runs have length 1 and are not merged.
    pub fn rows(
        &self,
        remainders: &[usize],
        taps: &[Shape],
        run_len: Option<usize>,
    ) -> Option<(Rows, usize)> {
        let mut counts = Shape::from_slice(&[self.batch]);
        let (mut reads, mut writes) =
            (Strides::from_slice(&self.input_strides[..1]), Strides::from_slice(&self.output_strides[..1]));
        let mut runs: SmallVec<[usize; 9]> = SmallVec::from_elem(0, taps.len());
        let mut first_output = 0;
        for (axis, window_axis) in self.window_axes.iter().enumerate() {
            let (stride, padding) = (window_axis.stride as isize, window_axis.padding[0]);
            let (read, write) = (self.input_strides[axis + 1], self.output_strides[axis + 1]);
            let first =
                if self.transposed { (remainders[axis] as isize - padding).rem_euclid(stride) } else { 0 };
            let (read_step, write_step) = if self.transposed { (1, stride) } else { (stride, 1) };
            let count = window_axis
                .output
                .checked_sub(first as usize)
                .filter(|left| *left > 0)?
                .div_ceil(write_step as usize);
            counts.push(count);
            reads.push(if count > 1 { read * read_step } else { 0 });
            writes.push(if count > 1 { write * write_step } else { 0 });
            first_output += (first * write) as usize;
            for (run, tap) in runs.iter_mut().zip(taps) {
                let reach = (tap[axis] * window_axis.dilation) as isize;
                let position =
                    if self.transposed { (first + padding - reach) / stride } else { reach - padding };
                *run += self.borders[axis + 1][0].wrapping_add_signed(position) * read as usize;
            }
        }
        let mut rows = Rows {
            starts: Starts::Grid(Walk::new(&counts, [&reads, &writes])),
            runs,
            run_len: run_len.unwrap_or(1),
            sweep: Sweep::Once,
            are_all: self.batch == 1 && counts.iter().all(|&count| count == 1),
        };
        if run_len.is_some() {
            join_runs(&mut rows);
        }
        Some((rows, first_output))
    }
}

/// Merges runs that are adjacent in memory, as the taps of one kernel row usually are.
fn join_runs(rows: &mut Rows) {
    let adjoin = |pair: &[usize]| pair[0] + rows.run_len == pair[1];
    let joined = 1 + rows.runs.windows(2).take_while(|pair| adjoin(pair)).count();
    if rows.runs.chunks(joined).all(|line| line.len() == joined && line.windows(2).all(adjoin)) {
        rows.runs = rows.runs.iter().copied().step_by(joined).collect();
        rows.run_len *= joined;
    }
}
