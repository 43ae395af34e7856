//! Depthwise convolution for kernel widths 3, 5 and 7, computed in register tiles along one output row.
//!
//! A tile loads each input once for all the taps of a kernel row. Pixels are read through an indirection buffer whose
//! padding entries point to a pixel of zeros, so there is no padded copy and no branch.

use sardonyx_tensor::Result;
use sardonyx_tensor::memory::ensure_memory;

use super::WindowAxis;
use crate::gemm::{Epilogue, EpilogueRegisters, Panels};
use crate::simd::{Vector, unrolled, with_vector};
use crate::{Cpu, Scratch};

/// The output pixels in a register tile. They and one kernel row of weights fit the registers of every ISA.
const TILE_PIXELS: usize = 7;

pub struct DepthwiseConv<'a> {
    weights: Panels<'a>,
    batch: usize,
    down: WindowAxis,
    across: WindowAxis,
}

/// One row of the output.
struct Row<'a> {
    /// The indirection buffer: for each kernel row, pointers to its input pixels, padded to whole tiles.
    pixels: &'a [*const f32],
    reach: usize,
    epilogue: Epilogue<'a>,
    output: &'a mut [f32],
}

impl<'a> DepthwiseConv<'a> {
    /// Whether there is a kernel for this geometry.
    pub fn fits(axes: &[WindowAxis]) -> bool {
        use WindowAxis as Axis;
        matches!(axes, [_] | [Axis { kernel: ..=7, .. }, _])
            && matches!(axes, [.., Axis { kernel: 3 | 5 | 7, stride: 1 | 2, dilation: 1, .. }])
    }

    pub fn new(weights: Panels<'a>, batch: usize, axes: &[WindowAxis]) -> Self {
        let down = if let [down, _] = *axes { down } else { WindowAxis::FLAT };
        Self { weights, batch, down, across: axes[axes.len() - 1] }
    }

    pub fn run(&self, cpu: Cpu, input: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        let Self { weights, batch, down, across } = *self;
        let (image_len, row_len) =
            (down.input * across.input * weights.columns, across.output * weights.columns);
        assert!(
            output.len() == batch * down.output * row_len && weights.depth == down.kernel * across.kernel
        );
        epilogue.check(weights.columns, output.len());
        let (channels, mut zeros) = (weights.columns, Scratch::<f32>::new(weights.columns)?);
        zeros.fill(0.0);
        let (zeros, reach) =
            (&zeros[..], (across.output.next_multiple_of(TILE_PIXELS) - 1) * across.stride + across.kernel);
        ensure_memory(down.kernel.saturating_mul(reach), cpu.threads.count() * size_of::<usize>())?;
        cpu.threads.for_rows(output, row_len, row_len * weights.depth / 4, |rows, output| {
            let mut pixels = Vec::with_capacity(down.kernel * reach);
            for (row, output) in rows.zip(output.chunks_exact_mut(row_len)) {
                let image = &input[row / down.output * image_len..][..image_len];
                pixels.clear();
                for line in 0..down.kernel {
                    let y = (row % down.output * down.stride + line * down.dilation)
                        .wrapping_sub(down.padding[0] as usize);
                    let (size, first) =
                        if y < down.input { (across.input, y * across.input) } else { (0, 0) };
                    pixels.extend((0..reach).map(|x| match x.wrapping_sub(across.padding[0] as usize) {
                        x if x < size => image.as_ptr().wrapping_add((first + x) * channels),
                        _ => zeros.as_ptr(),
                    }));
                }
                let row = Row { pixels: &pixels, reach, epilogue: epilogue.from(0, row * row_len), output };
                match (across.kernel, across.stride) {
                    (3, 1) => self.run_row::<3, 1>(row),
                    (3, _) => self.run_row::<3, 2>(row),
                    (5, 1) => self.run_row::<5, 1>(row),
                    (5, _) => self.run_row::<5, 2>(row),
                    (_, 1) => self.run_row::<7, 1>(row),
                    _ => self.run_row::<7, 2>(row),
                }
            }
            Ok(())
        })
    }

    fn run_row<const TAPS: usize, const STRIDE: usize>(&self, mut row: Row) {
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
                if let Some(activation) = row.epilogue.late_activation() {
                    let end = self.across.output.min(first + TILE_PIXELS);
                    activation.apply(isa, &mut row.output[first * channels..end * channels]);
                }
            }
        });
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
            ([V::zero(); TILE_PIXELS], panel.as_ptr(), row.pixels[first * STRIDE..].as_ptr());
        // SAFETY: the panel has a vector for each tap, the indirection buffer covers the whole tile in each kernel row,
        // each pixel has these channels, and the outputs are in this task's row.
        unsafe {
            for _ in 0..self.down.kernel {
                let mut weights = [V::zero(); TAPS];
                unrolled!(tap < TAPS => weights[tap] = V::read(taps.add(tap * width)));
                unrolled!(group < 3 => unrolled!(within < 7 => {
                    let place = group * 7 + within;
                    if place < (TILE_PIXELS - 1) * STRIDE + TAPS {
                        let from = (*pixels.add(place)).add(channel);
                        let x = if WHOLE { V::read(from) } else { V::read_first(from, lanes) };
                        unrolled!(at < TILE_PIXELS => if let Some(weight) = weights.get(place.wrapping_sub(at * STRIDE)) {
                            sums[at] = x.mul_add(*weight, sums[at]);
                        });
                    }
                }));
                (taps, pixels) = (taps.wrapping_add(TAPS * width), pixels.wrapping_add(row.reach));
            }
            let finish =
                EpilogueRegisters::<V>::new(&row.epilogue, row.output.as_mut_ptr(), channel, channel + lanes);
            unrolled!(at < TILE_PIXELS => if first + at < self.across.output {
                finish.write(sums[at], (first + at) * channels);
            });
        }
    }
}
