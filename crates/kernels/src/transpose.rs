//! Cache-blocked transpose of 32-bit elements, as used to convert between NCHW and NHWC.

use std::array::from_fn;
use std::iter::zip;

use sardonyx_tensor::Result;

use crate::Threads;
use crate::strided::{self, Axis, Walk};

/// The side of a tile: one cache line. A tile reads and writes whole lines, so the evictions that power-of-two strides
/// cause do no harm.
const TILE: usize = 16;

/// Like [`strided::copy`], but faster where the last two axes of the target are swapped in the source.
pub fn copy(
    threads: Threads,
    source: &[u32],
    start: usize,
    shape: &[usize],
    strides: &[isize],
    target: &mut [u32],
) -> Result<()> {
    let mut matrices = Walk::new(shape, [strides]);
    let (Axis { size: width, strides: [step @ (2..)] }, Axis { size: height, strides: [1] }) =
        (matrices.pop(), matrices.pop())
    else {
        return strided::copy(threads, source, start, shape, strides, target);
    };
    threads.for_rows(target, width, width, |rows, mut rest| {
        let mut skipped = rows.start % height;
        for [offset] in matrices.from(rows.start / height) {
            let len = rest.len().min((height - skipped) * width);
            let Some(part) = rest.split_off_mut(..len).filter(|_| len > 0) else { break };
            let (source, step) = (&source[start.wrapping_add_signed(offset) + skipped..], step as usize);
            match width {
                2 => interleave::<2>(source, step, part),
                3 => interleave::<3>(source, step, part),
                _ => by_tiles(source, step, width, part),
            }
            skipped = 0;
        }
        Ok(())
    })
}

fn interleave<const WIDTH: usize>(source: &[u32], step: usize, target: &mut [u32]) {
    let rows = target.as_chunks_mut::<WIDTH>().0;
    let columns: [&[u32]; WIDTH] = from_fn(|column| &source[column * step..][..rows.len()]);
    for (index, row) in rows.iter_mut().enumerate() {
        *row = from_fn(|column| columns[column][index]);
    }
}

/// Transposes in tiles. Column `n` of the target is contiguous in the source, starting at `n * step`.
fn by_tiles(source: &[u32], step: usize, width: usize, target: &mut [u32]) {
    for (band, target) in target.chunks_mut(TILE * width).enumerate() {
        let source = &source[band * TILE..];
        let tiled = if target.len() == TILE * width { width / TILE * TILE } else { 0 };
        for first in (0..tiled).step_by(TILE) {
            let mut tile = [[[0; 4]; TILE / 4]; TILE];
            for group in 0..TILE / 4 {
                let lines: [&[[u32; 4]]; 4] =
                    from_fn(|line| source[(first + 4 * group + line) * step..][..TILE].as_chunks().0);
                for (part, rows) in tile.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                    zip(rows, transpose_4x4(from_fn(|line| lines[line][part])))
                        .for_each(|(row, four)| row[group] = four);
                }
            }
            for (row, line) in tile.iter().enumerate() {
                target[row * width + first..][..TILE].copy_from_slice(line.as_flattened());
            }
        }
        // The remaining columns are copied in runs short enough for their source lines to stay in cache.
        for first in (tiled..width).step_by(16 * TILE) {
            let len = (width - first).min(16 * TILE);
            for (row, target) in target.chunks_exact_mut(width).enumerate() {
                let source = &source[first * step + row..];
                target[first..][..len]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(column, to)| *to = source[column * step]);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn transpose_4x4(rows: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
    let [mut a, mut b, mut c, mut d]: [__m128; 4] = bytemuck::cast(rows);
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    bytemuck::cast([a, b, c, d])
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn transpose_4x4(rows: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    from_fn(|column| from_fn(|row| rows[row][column]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::indexes;

    #[test]
    fn copies_match_indexing() {
        let source: Vec<u32> = (0..100_000).collect();
        for [count, height, width] in
            [[3, 37, 301], [1, 64, 64], [5, 3, 999], [7, 1001, 3], [2, 9, 2], [4, 1, 5]]
        {
            let (shape, step) = ([count, height, width], height + 1);
            let (strides, start) =
                ([-((width * step) as isize), 1, step as isize], (count - 1) * width * step);
            let place = |at: &Vec<usize>| (start - at[0] * width * step + at[1] + at[2] * step) as u32;
            let mut target = vec![0; count * height * width];
            copy(Threads::up_to(0), &source, start, &shape, &strides, &mut target).unwrap();
            assert!(target.into_iter().eq(indexes(&shape).iter().map(place)), "{shape:?}");
        }
    }
}
