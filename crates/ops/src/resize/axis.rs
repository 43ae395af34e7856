//! The geometry of one axis: its new size, and where each of its outputs lies in the input.

use super::Coordinates;
use crate::prelude::*;

/// A scale that is a multiple of `1 / EXACT_PARTS` is treated as exact. Any other, such as 0.7, is treated
/// as the float32 nearest to the intended value, so that 10 times it is 7 and not just under.
const EXACT_PARTS: f32 = 256.0;

fn is_exact(scale: f32) -> bool {
    (scale * EXACT_PARTS).fract() == 0.0
}

/// `floor(size * scale)`. The `roi` does not affect the size: the standard's text says that it does, but its
/// shape inference, its reference implementation and ONNX Runtime all ignore it.
pub fn scaled_size(size: &Dim, scale: f32) -> Dim {
    match size.known() {
        _ if is_exact(scale) => {
            let parts = (scale * EXACT_PARTS) as i64;
            let common = parts.trailing_zeros().min(EXACT_PARTS.log2() as u32);
            (size * (parts >> common)).div_floor(&Dim::Known(EXACT_PARTS as i64 >> common))
        }
        Some(size) => Dim::Known((size as f32 * scale) as i64),
        None => Dim::Unknown,
    }
}

/// A scale kept as a fraction, so that a coordinate that should fall exactly on a tie does.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    new: f64,
    old: f64,
    is_exact: bool,
}

impl Scale {
    pub fn given(scale: f32) -> Self {
        Self { new: scale.into(), old: 1.0, is_exact: is_exact(scale) }
    }

    pub fn between(size: usize, new_size: usize) -> Self {
        Self { new: new_size as f64, old: size as f64, is_exact: true }
    }

    pub fn value(self) -> f64 {
        self.new / self.old
    }

    pub fn rounded_size(self, size: usize) -> usize {
        (size as f64 * self.new / self.old + 0.5) as usize
    }

    /// Converts a length in the output to a length in the input.
    fn undo(self, length: f64) -> f64 {
        let undone = length * self.old / self.new;
        let nearest_tie = (2.0 * undone).round() / 2.0;
        if !self.is_exact && undone as f32 == nearest_tie as f32 { nearest_tie } else { undone }
    }
}

/// An axis that is resized. Neither its old size nor its new one is zero.
#[derive(Clone, Copy, Debug)]
pub struct ResizedAxis {
    pub index: usize,
    pub size: usize,
    pub new_size: usize,
    pub scale: Scale,
    /// The `roi` along this axis, where 0 is the first element and 1 the last.
    pub region: [f64; 2],
    pub coordinates: Coordinates,
}

impl ResizedAxis {
    /// The coordinate in the input of an index in the output.
    pub fn source(&self, output: usize) -> f64 {
        let (x, size, new_size) = (output as f64, self.size as f64, self.new_size as f64);
        let [start, end] = self.region;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if self.new_size == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => self.scale.undo(x + 0.5) - 0.5,
            Coordinates::HalfPixelSymmetric => size / 2.0 + self.scale.undo(x + 0.5 - new_size / 2.0) - 0.5,
            Coordinates::TensorflowHalfPixel => self.scale.undo(x + 0.5),
            Coordinates::AlignCorners => x * (size - 1.0) / (new_size - 1.0),
            Coordinates::Asymmetric => self.scale.undo(x),
            Coordinates::Crop if self.new_size == 1 => 0.5 * (start + end) * (size - 1.0),
            Coordinates::Crop => (start * (new_size - 1.0 - x) + end * x) * (size - 1.0) / (new_size - 1.0),
        }
    }

    pub fn is_outside(&self, output: usize) -> bool {
        !(0.0..=(self.size - 1) as f64).contains(&self.source(output))
    }

    /// Clamps a whole-numbered coordinate to a valid index.
    pub fn clamp(&self, coordinate: f64) -> usize {
        (coordinate as usize).min(self.size - 1)
    }
}
