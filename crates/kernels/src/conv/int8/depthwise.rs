//! Depthwise convolution of 8-bit images. Its sums are so short that `f32` holds them exactly, so the float kernel
//! runs on a few converted rows at a time.

use sardonyx_tensor::Result;
use smallvec::SmallVec;

use crate::conv::depthwise::DepthwiseConv;
use crate::conv::{ConvParams, WindowAxis};
use crate::gemm::int8::{Codes, Output};
use crate::gemm::{Bytes, Epilogue, Matrix, PackedMatrix};
use crate::quantize::ROUNDER;
use crate::threads::share;
use crate::{Cpu, Scratch, check_cancelled, vectorized};

/// The fewest pixels whose sums are stored together.
const STEP_PIXELS: usize = 28;

pub fn takes(shape: &[usize], params: ConvParams) -> bool {
    let axis = |(axis, &kernel): (usize, &usize)| WindowAxis {
        kernel,
        stride: params.strides[axis],
        dilation: params.dilations[axis],
        ..WindowAxis::FLAT
    };
    params.groups > 1
        && shape[..2] == [params.groups, 1]
        && DepthwiseConv::fits(&shape[2..].iter().enumerate().map(axis).collect::<SmallVec<[_; 3]>>())
}

pub struct Filters {
    weights: PackedMatrix,
    /// The float kernel adds [`ROUNDER`], which leaves each sum in the low bits. The correction removes the others.
    biases: Vec<f32>,
    corrections: Vec<i32>,
}

impl Filters {
    pub fn new(cpu: Cpu, weights: Bytes) -> Result<Self> {
        let Matrix { elements, rows: channels, columns: taps, .. } = weights.matrix;
        let value = |bits| f32::from(weights.as_signed(bits));
        let centered: Vec<f32> = (0..channels * taps)
            .map(|at| value(elements[at]) - value(weights.zero_point(at / taps)))
            .collect();
        Ok(Self {
            weights: PackedMatrix::new(cpu, Matrix::row_major(&centered, channels, taps).transposed())?,
            biases: vec![ROUNDER; channels],
            corrections: vec![-ROUNDER.to_bits().cast_signed(); channels],
        })
    }

    pub fn run(
        &self,
        cpu: Cpu,
        batch: usize,
        axes: &[WindowAxis],
        images: Codes,
        output: &Output,
    ) -> Result<()> {
        let (weights, (flip, zero_point)) = (self.weights.panels(), images.read_as(false));
        let (conv, channels) = (DepthwiseConv::new(weights, axes), weights.columns);
        let (down, across) =
            (if let [down, _] = *axes { down } else { WindowAxis::FLAT }, axes[axes.len() - 1]);
        let (line_len, pitch) = (across.input * channels, channels.next_multiple_of(cpu.isa.lanes()));
        let (span, step) = (down.span() as usize, STEP_PIXELS.div_ceil(across.output));
        let ring_rows = (span + 1).min(down.input).max(1);
        let threads =
            cpu.threads.for_work(batch * down.output * across.output * channels * weights.depth / 4);
        let wanted = threads.task_count().div_ceil(batch).min(down.output.div_ceil(4 * span.max(1)));
        let bands = wanted.next_multiple_of(threads.count().div_ceil(batch)).min(down.output);
        let epilogue = Epilogue { bias: Some(&self.biases), ..Epilogue::default() };

        threads.try_for_each(batch * bands, |task| {
            let (image, own) = (task / bands, share(down.output, bands, task % bands));
            let mut ring = Scratch::<f32>::new(ring_rows * line_len)?;
            let mut sums = Scratch::new(step * across.output * pitch)?;
            let (mut indirection, mut converted) = (conv.indirection()?, 0);
            let mut offsets = Scratch::<usize>::new(step * across.output)?;
            for first in own.clone().step_by(step) {
                let rows = first..own.end.min(first + step);
                let pixels = rows.len() * across.output;
                check_cancelled(pixels * channels)?;
                for (row, sums) in rows.zip(sums.chunks_exact_mut(across.output * pitch)) {
                    let clamp = |line: usize| line.saturating_sub(down.padding[0] as usize).min(down.input);
                    let end = clamp(row * down.stride + span + 1);
                    for line in clamp(row * down.stride).max(converted)..end {
                        let codes = &images.elements[(image * down.input + line) * line_len..][..line_len];
                        let target = &mut ring[line % ring_rows * line_len..][..line_len];
                        vectorized!(
                            cpu.isa,
                            for (to, code) in target.iter_mut().zip(codes) {
                                *to = (i32::from(code ^ flip) - zero_point) as f32;
                            }
                        );
                    }
                    converted = end;
                    let line = |line: usize| &ring[line % ring_rows * line_len..];
                    conv.run_row(&mut indirection, row, line, epilogue, pitch, sums);
                }
                let start = (image * down.output + first) * across.output;
                (start..).zip(offsets.iter_mut()).for_each(|(pixel, offset)| *offset = pixel * channels);
                // SAFETY: no other task has these rows of this image.
                unsafe {
                    output.store(
                        cpu.isa,
                        &mut sums[..pixels * pitch],
                        &offsets[..pixels],
                        0,
                        &self.corrections,
                    )
                };
            }
            Ok(())
        })
    }
}
