//! Depthwise convolution for kernel widths 3, 5 and 7, computed in register tiles along one output row.
//!
//! A tile loads each input once for all the taps of a kernel row. Pixels are read through an indirection buffer whose
//! padding entries point to a pixel of zeros, so there is no padded copy and no branch.

use sardonyx_tensor::Result;

use super::{Job, WindowAxis};
use crate::gemm::{Epilogue, EpilogueRegisters, Panels};
use crate::simd::{Vector, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The output pixels in a register tile. They and one kernel row of weights fit the registers of every ISA.
const TILE_PIXELS: usize = 7;

#[derive(Clone, Copy)]
pub struct DepthwiseConv<'a> {
    weights: Panels<'a>,
    down: WindowAxis,
    across: WindowAxis,
}

/// The working memory of one thread.
pub struct Indirection {
    /// For each kernel row, the addresses of its `reach` input pixels, which cover whole tiles.
    pixels: Scratch<usize>,
    reach: usize,
    zeros: Scratch<f32>,
}

/// One row of the output, whose pixels are `pitch` apart.
struct Row<'a> {
    inputs: &'a Indirection,
    epilogue: Epilogue<'a>,
    pitch: usize,
    output: &'a mut [f32],
}

impl<'a> DepthwiseConv<'a> {
    /// Whether there is a kernel for this geometry.
    pub fn fits(axes: &[WindowAxis]) -> bool {
        use WindowAxis as Axis;
        matches!(axes, [_] | [Axis { kernel: ..=7, .. }, _])
            && matches!(axes, [.., Axis { kernel: 3 | 5 | 7, stride: 1 | 2, dilation: 1, .. }])
    }

    pub fn new(weights: Panels<'a>, axes: &[WindowAxis]) -> Self {
        let (down, across) =
            (if let [down, _] = *axes { down } else { WindowAxis::FLAT }, axes[axes.len() - 1]);
        assert!(Self::fits(axes) && weights.depth == down.kernel * across.kernel);
        Self { weights, down, across }
    }

    pub fn indirection(&self) -> Result<Indirection> {
        let reach =
            (self.across.output.next_multiple_of(TILE_PIXELS) - 1) * self.across.stride + self.across.kernel;
        let mut zeros = Scratch::new(self.weights.columns)?;
        zeros.fill(0.0);
        Ok(Indirection { pixels: Scratch::new(self.down.kernel * reach)?, reach, zeros })
    }

    pub(super) fn run(
        &self,
        cpu: Cpu,
        job: &Job,
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let (Self { weights, down, across }, rows) = (*self, job.batch * self.down.output);
        let (line_len, row_len, output) =
            (across.input * weights.columns, across.output * job.pitch, Disjoint::new(output));
        let row_work = across.output * weights.columns * weights.depth / 4;
        let threads = cpu.threads.for_work(rows * row_work);
        let parts = threads.task_count().min(rows);
        threads.try_for_each(parts, |part| {
            let mut indirection = self.indirection()?;
            for row in share(rows, parts, part) {
                check_cancelled(row_work)?;
                let line = |line: usize| &input[(row / down.output * down.input + line) * line_len..];
                // SAFETY: no other task has this row.
                let output = unsafe { output.slice(row * row_len..output.len().min((row + 1) * row_len)) };
                self.run_row(
                    &mut indirection,
                    row % down.output,
                    line,
                    epilogue.from(0, row * row_len),
                    job.pitch,
                    output,
                );
            }
            Ok(())
        })
    }

    /// Computes one `row` of an image, whose input rows `line` gives.
    pub fn run_row<'i>(
        &self,
        inputs: &mut Indirection,
        row: usize,
        line: impl Fn(usize) -> &'i [f32],
        epilogue: Epilogue,
        pitch: usize,
        output: &mut [f32],
    ) {
        let (Self { weights, down, across }, zeros) = (*self, inputs.zeros.as_ptr().expose_provenance());
        let len = (across.output - 1) * pitch + weights.columns;
        assert!(output.len() >= len && inputs.zeros.len() == weights.columns);
        epilogue.check(weights.columns, len);
        for (tap, pixels) in inputs.pixels.chunks_exact_mut(inputs.reach).enumerate() {
            let y = (row * down.stride + tap * down.dilation).wrapping_sub(down.padding[0] as usize);
            let (first, size) = match y < down.input {
                true => {
                    (line(y)[..across.input * weights.columns].as_ptr().expose_provenance(), across.input)
                }
                false => (zeros, 0),
            };
            let [start, end] =
                [0, size as isize].map(|x| (x + across.padding[0]).clamp(0, pixels.len() as isize) as usize);
            pixels[..start].fill(zeros);
            pixels[end..].fill(zeros);
            let (skipped, pixel_size) =
                (across.padding[0].min(0).unsigned_abs(), size_of::<f32>() * weights.columns);
            (skipped..).zip(&mut pixels[start..end]).for_each(|(x, pixel)| *pixel = first + x * pixel_size);
        }
        let row = Row { inputs, epilogue, pitch, output };
        match (across.kernel, across.stride) {
            (3, 1) => self.tiles::<3, 1>(row),
            (3, _) => self.tiles::<3, 2>(row),
            (5, 1) => self.tiles::<5, 1>(row),
            (5, _) => self.tiles::<5, 2>(row),
            (_, 1) => self.tiles::<7, 1>(row),
            _ => self.tiles::<7, 2>(row),
        }
    }

    fn tiles<const TAPS: usize, const STRIDE: usize>(&self, mut row: Row) {
        let (isa, channels) = (self.weights.isa, self.weights.columns);
        with_vector!(isa, V => {
            let whole = channels - channels % V::LANES;
            for first in (0..self.across.output).step_by(TILE_PIXELS) {
                for channel in (0..whole).step_by(V::LANES) {
                    self.tile::<V, TAPS, STRIDE, true>(&mut row, first, channel);
                }
                if whole < channels {
                    self.tile::<V, TAPS, STRIDE, false>(&mut row, first, whole);
                }
            }
        });
        if let Some(activation) = row.epilogue.late_activation() {
            let (count, len) = if row.pitch == channels {
                (1, self.across.output * channels)
            } else {
                (self.across.output, channels)
            };
            (0..count).for_each(|pixel| activation.apply(isa, &mut row.output[pixel * row.pitch..][..len]));
        }
    }

    /// Computes the tile that starts at pixel `first`, for one vector of channels, which is partial unless `WHOLE`.
    #[inline(always)]
    fn tile<V: Vector, const TAPS: usize, const STRIDE: usize, const WHOLE: bool>(
        &self,
        row: &mut Row,
        first: usize,
        channel: usize,
    ) {
        let (channels, (panel, width)) = (self.weights.columns, self.weights.column::<V>(channel));
        let lanes = if WHOLE { V::LANES } else { channels - channel };
        let (mut sums, mut taps, mut pixels) =
            ([V::zero(); TILE_PIXELS], panel.as_ptr(), row.inputs.pixels[first * STRIDE..].as_ptr());
        // SAFETY: the panel has a vector for each tap, the indirection buffer covers the whole tile in each kernel row,
        // each pixel has these channels, and the outputs are in this task's row.
        unsafe {
            for _ in 0..self.down.kernel {
                let mut weights = [V::zero(); TAPS];
                unrolled!(tap < TAPS => weights[tap] = V::read(taps.add(tap * width)));
                unrolled!(group < 3 => unrolled!(within < 7 => {
                    let place = group * 7 + within;
                    if place < (TILE_PIXELS - 1) * STRIDE + TAPS {
                        let from = std::ptr::with_exposed_provenance::<f32>(*pixels.add(place)).add(channel);
                        let x = if WHOLE { V::read(from) } else { V::read_first(from, lanes) };
                        unrolled!(at < TILE_PIXELS => if let Some(weight) = weights.get(place.wrapping_sub(at * STRIDE)) {
                            sums[at] = x.mul_add(*weight, sums[at]);
                        });
                    }
                }));
                (taps, pixels) = (taps.wrapping_add(TAPS * width), pixels.wrapping_add(row.inputs.reach));
            }
            let finish =
                EpilogueRegisters::<V>::new(&row.epilogue, row.output.as_mut_ptr(), channel, channel + lanes);
            unrolled!(at < TILE_PIXELS => if first + at < self.across.output {
                finish.write(sums[at], (first + at) * row.pitch);
            });
        }
    }
}
