//! How Winograd convolution cuts the output into tiles, and any filter into pieces of at most three taps a side.
//!
//! The pieces share one output transform, as they are just more terms of each sum. A strided filter's pieces each take
//! the taps of one phase, and a dilated one's tiles take every so many outputs.

use std::ops::Range;

use smallvec::SmallVec;

use super::{POINTS, TILE};
use crate::conv::WindowAxis;

/// One spatial axis.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub window: WindowAxis,
    /// Otherwise a tile is one output long, and each tap is a piece.
    pub is_transformed: bool,
    /// The axis's stride in input pixels, in output pixels and in taps.
    pub strides: [usize; 3],
    pub tiles: usize,
}

/// Up to three taps along one axis.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The taps' indexes. A lone one stands in the middle, where it needs the fewest points.
    pub taps: [Option<usize>; 3],
    /// The position of the first of a tile's six inputs, from the start of the tile's first window.
    pub origin: isize,
    /// The points at which the transformed taps are not zero, which are also the inputs that are read.
    pub points: [usize; 2],
}

impl Piece {
    #[inline(always)]
    pub fn points(&self) -> Range<usize> {
        self.points[0]..self.points[1]
    }
}

impl Tiling {
    pub fn can_transform(window: &WindowAxis) -> bool {
        window.kernel > window.stride && window.output > 1 && (window.stride == 1 || window.dilation == 1)
    }

    pub fn new(window: WindowAxis, is_transformed: bool, strides: [usize; 3]) -> Self {
        let group = TILE.saturating_mul(window.dilation);
        let tiles = window.output / group * window.dilation + (window.output % group).min(window.dilation);
        Self { window, is_transformed, strides, tiles: if is_transformed { tiles } else { window.output } }
    }

    /// A tile's first output, and the number of its outputs, which are a dilation apart.
    #[inline(always)]
    pub fn outputs(&self, tile: usize) -> (usize, usize) {
        let WindowAxis { dilation, output, .. } = self.window;
        match (self.is_transformed, dilation) {
            (false, _) => (tile, 1),
            (true, 1) => (tile * TILE, TILE.min(output - tile * TILE)),
            (true, _) => {
                let first = tile / dilation * TILE * dilation + tile % dilation;
                (first, TILE.min((output - first).div_ceil(dilation)))
            }
        }
    }

    /// The distance between a tile's inputs.
    #[inline(always)]
    pub fn input_step(&self) -> isize {
        if self.is_transformed { (self.window.stride * self.window.dilation) as isize } else { 0 }
    }

    pub fn pieces(&self) -> SmallVec<[Piece; 4]> {
        let (WindowAxis { stride, dilation, .. }, live) = (self.window, self.window.live_taps());
        if !self.is_transformed {
            let piece = |tap| Piece {
                taps: [Some(tap), None, None],
                origin: (tap * dilation) as isize,
                points: [0, 1],
            };
            return live.map(piece).collect();
        }
        let firsts = live.clone().take(stride).flat_map(|phase| (phase..live.end).step_by(3 * stride));
        let piece = |first: usize| {
            let (taps, origin) = (
                [0, 1, 2].map(|n| Some(first + n * stride).filter(|tap| *tap < live.end)),
                (first * dilation) as isize,
            );
            match taps {
                [_, None, _] => Piece {
                    taps: [None, taps[0], None],
                    origin: origin - self.input_step(),
                    points: [1, POINTS - 1],
                },
                [_, _, None] => Piece { taps, origin, points: [0, POINTS - 1] },
                _ => Piece { taps, origin, points: [0, POINTS] },
            }
        };
        firsts.map(piece).collect()
    }

    /// The bits of the inputs of a piece that are in the image and in a window of the tile's `count` outputs, given the
    /// position of the first input.
    #[inline(always)]
    pub fn readable(&self, piece: &Piece, first: isize, count: usize) -> u32 {
        let end = if self.is_transformed { piece.points[1] + count - TILE } else { 1 };
        let (step, size) = (self.input_step(), self.window.input);
        let is_inside = |slot: usize| ((first + slot as isize * step) as usize) < size;
        match is_inside(piece.points[0]) && is_inside(end - 1) {
            true => (1 << end) - (1 << piece.points[0]),
            false => (piece.points[0]..end).fold(0, |bits, slot| bits | u32::from(is_inside(slot)) << slot),
        }
    }
}

/// Some channels of one piece of the filter.
pub struct Part {
    pub pieces: [Piece; 3],
    pub channels: Range<usize>,
    /// For each point, where this part's terms begin in its chunk.
    pub offsets: [u16; POINTS * POINTS],
}

/// One K block of the GEMM at each point.
pub struct Chunk {
    pub parts: Vec<Part>,
    /// For each point, the terms of the parts that are not zero there.
    pub depths: [u16; POINTS * POINTS],
}

/// Splits all the pieces' channels into chunks of at most `most` terms.
pub fn chunks(tilings: &[Tiling; 3], channels: usize, lanes: usize, most: usize) -> Vec<Chunk> {
    let span = channels.div_ceil(channels.div_ceil(most)).next_multiple_of(lanes).min(channels);
    let ([outer, down, across], mut parts) = (tilings.map(|tiling| tiling.pieces()), Vec::new());
    for &a in &outer {
        for (&b, &c) in down.iter().flat_map(|b| across.iter().map(move |c| (b, c))) {
            parts.extend(
                (0..channels).step_by(span).map(|first| ([a, b, c], first..channels.min(first + span))),
            );
        }
    }
    let chunk = |parts: &[([Piece; 3], Range<usize>)]| {
        let mut depths = [0; POINTS * POINTS];
        let part = |(pieces, channels): &([Piece; 3], Range<usize>)| {
            let offsets = depths;
            for row in pieces[1].points() {
                pieces[2].points().for_each(|column| depths[row * POINTS + column] += channels.len() as u16);
            }
            Part { pieces: *pieces, channels: channels.clone(), offsets }
        };
        Chunk { parts: parts.iter().map(part).collect(), depths }
    };
    parts.chunks(parts.len().div_ceil(parts.len().div_ceil(most / span))).map(chunk).collect()
}
