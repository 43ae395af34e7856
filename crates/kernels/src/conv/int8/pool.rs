//! Max pooling of `u8` images with small windows.

use sardonyx_tensor::Result;

use crate::conv::WindowAxis;
use crate::{Cpu, Scratch, vectorized};

/// With fewer channels, vectors run along the pixels.
const FEW_CHANNELS: usize = 16;

/// Pools channels-last images, one axis after the other. A window with no pixel gives zero.
pub fn max_pool_bytes(
    cpu: Cpu,
    [down, across]: [WindowAxis; 2],
    channels: usize,
    input: &[u8],
    output: &mut [u8],
) -> Result<()> {
    let (line_len, row_len) = (across.input * channels, across.output * channels);
    cpu.threads.for_rows(output, row_len, line_len * down.kernel / 4, |rows, output| {
        let mut scratch = Scratch::new(
            line_len
                + if channels < FEW_CHANNELS { across.reach().len().saturating_mul(channels) } else { 0 },
        )?;
        let (line, shifted) = scratch.split_at_mut(line_len);
        vectorized!(
            cpu.isa,
            for (row, output) in rows.zip(output.chunks_exact_mut(row_len)) {
                greatest(&input[row / down.output * down.input * line_len..], down, row % down.output, line);
                if channels < FEW_CHANNELS {
                    along_line(line, across, channels, shifted, output);
                    continue;
                }
                for (pixel, output) in output.chunks_exact_mut(channels).enumerate() {
                    greatest(line, across, pixel, output);
                }
            }
        );
        Ok(())
    })
}

/// Computes the window at every position, as the greatest of shifted copies of the line, and keeps the strided ones.
#[inline(always)]
fn along_line(line: &[u8], axis: WindowAxis, channels: usize, windows: &mut [u8], output: &mut [u8]) {
    let windows = &mut windows[..((axis.output - 1) * axis.stride + 1) * channels];
    windows.fill(0);
    for tap in 0..axis.kernel {
        let shift = ((tap * axis.dilation) as isize - axis.padding[0]).saturating_mul(channels as isize);
        let source = line.get(shift.max(0).unsigned_abs()..).unwrap_or_default();
        let target = windows.get_mut(shift.min(0).unsigned_abs()..).unwrap_or_default();
        target.iter_mut().zip(source).for_each(|(most, code)| *most = (*most).max(*code));
    }
    match (axis.stride, channels) {
        (1, _) => output.copy_from_slice(windows),
        (stride, 1) => output.iter_mut().enumerate().for_each(|(at, code)| *code = windows[at * stride]),
        (stride, _) => {
            for (at, pixel) in output.chunks_exact_mut(channels).enumerate() {
                pixel.copy_from_slice(&windows[at * stride * channels..][..channels]);
            }
        }
    }
}

/// The greatest of the stretches of `input`, each as long as `output`, that window `at` covers.
#[inline(always)]
fn greatest(input: &[u8], axis: WindowAxis, at: usize, output: &mut [u8]) {
    const PIECE: usize = 32;
    let (first, count) = match axis.is_inside(at) {
        true => ((at * axis.stride) as isize - axis.padding[0], axis.kernel),
        false => axis.covered(at, 0..axis.input as isize),
    };
    let len = output.len();
    let (pieces, rest) = output.as_chunks_mut::<PIECE>();
    let tap = |tap: usize| &input[(first as usize + tap * axis.dilation) * len..][..len];
    for (index, piece) in pieces.iter_mut().enumerate() {
        let mut most = [0; PIECE];
        for taken in 0..count {
            let codes = &tap(taken).as_chunks::<PIECE>().0[index];
            most = std::array::from_fn(|lane| most[lane].max(codes[lane]));
        }
        *piece = most;
    }
    if !rest.is_empty() {
        rest.fill(0);
        for taken in 0..count {
            let codes = &tap(taken)[len - rest.len()..];
            rest.iter_mut().zip(codes).for_each(|(most, code)| *most = (*most).max(*code));
        }
    }
}
