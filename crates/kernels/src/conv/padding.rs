//! Explicit padding: a padded copy of the input, so that no convolution window needs a bounds check.

use sardonyx_tensor::{Result, Shape, element_count};

use crate::simd::MAX_LANES;
use crate::{Scratch, Threads};

pub fn padded_shape(shape: &[usize], borders: &[[usize; 2]]) -> Shape {
    let padded =
        |(size, [before, after]): (&usize, &[usize; 2])| size.saturating_add(*before).saturating_add(*after);
    shape.iter().zip(borders).map(padded).collect()
}

/// Copies `input` with `borders` of `filler` around each axis. One spare vector follows, so that loads may overrun.
pub fn pad(
    threads: Threads,
    input: &[f32],
    shape: &[usize],
    borders: &[[usize; 2]],
    filler: f32,
) -> Result<Scratch<f32>> {
    let padded = padded_shape(shape, borders);
    let len = element_count(&padded)?;
    let mut copy = Scratch::new(len + MAX_LANES)?;
    copy[len..].fill(0.0);
    // The copy goes line by line. A line spans the last padded axis and all the axes after it.
    let axis = borders.iter().rposition(|border| *border != [0, 0]).unwrap_or(0);
    let unit: usize = shape[axis + 1..].iter().product();
    let (line_len, start, kept) = (padded[axis] * unit, borders[axis][0] * unit, shape[axis] * unit);

    threads.for_rows(&mut copy[..len], 1, 1, |range, mut target| {
        let mut at = range.start;
        while at < range.end {
            let (mut line, within) = (at / line_len, at % line_len);
            let (mut source_line, mut stride, mut inside) = (0, 1, true);
            for outer in (0..axis).rev() {
                let index = (line % padded[outer]).wrapping_sub(borders[outer][0]);
                inside &= index < shape[outer];
                source_line += if inside { index * stride } else { 0 };
                (line, stride) = (line / padded[outer], stride * shape[outer]);
            }
            let (piece, rest) =
                std::mem::take(&mut target).split_at_mut((line_len - within).min(range.end - at));
            let [from, to] = [start, start + if inside { kept } else { 0 }]
                .map(|edge| edge.saturating_sub(within).min(piece.len()));
            piece[..from].fill(filler);
            if from < to {
                piece[from..to]
                    .copy_from_slice(&input[source_line * kept + within + from - start..][..to - from]);
            }
            piece[to..].fill(filler);
            (at, target) = (at + piece.len(), rest);
        }
        Ok(())
    })?;
    Ok(copy)
}
