//! The size that a picture is resized to, and where it then lies in the input. Sizes are (width, height).

use std::ops::Range;

use crate::Fit;
use crate::model_folder::{PictureRecipe, Resize};

pub(super) type Size = (usize, usize);

/// A resized picture, centred on a canvas that crops or pads it.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub resized: Size,
    pub canvas: Size,
    /// Whether an odd margin is halved to the even number, as torchvision's own crop does, and not rounded down.
    pub rounds_to_even: bool,
}

impl Frame {
    /// `shorter` is the shorter side before a crop.
    pub fn fitted((width, height): Size, canvas: Size, fit: Fit, shorter: Option<usize>) -> Self {
        let is_wider = width as u128 * canvas.1 as u128 >= canvas.0 as u128 * height as u128;
        let scaled = |side: usize, new: usize, old: usize| side as f64 * new as f64 / old as f64;
        let inside = |side, new, old| (scaled(side, new, old).round_ties_even() as usize).max(1);
        let resized = match (fit, shorter) {
            (Fit::Stretch, _) => canvas,
            (Fit::Crop, Some(side)) => with_shorter_side((width, height), side as f64, side),
            (Fit::Crop, None) if is_wider => (scaled(width, canvas.1, height) as usize, canvas.1),
            (Fit::Crop, None) => (canvas.0, scaled(height, canvas.0, width) as usize),
            (Fit::Letterbox, _) if is_wider => (canvas.0, inside(height, canvas.0, width)),
            (Fit::Letterbox, _) => (inside(width, canvas.1, height), canvas.1),
        };
        Self { resized, canvas, rounds_to_even: false }
    }

    pub fn of_recipe(own: Size, recipe: &PictureRecipe) -> Self {
        let (short, long) = (own.0.min(own.1) as f64, own.0.max(own.1) as f64);
        let resized = match recipe.resize {
            Resize::None => own,
            Resize::Exactly(size) => size,
            Resize::Shorter(side, Some(longest)) if long / short * side as f64 > longest as f64 => {
                let side = longest as f64 * short / long;
                with_shorter_side(own, side, side.round_ties_even() as usize)
            }
            Resize::Shorter(side, _) => with_shorter_side(own, side as f64, side),
            Resize::Near { size, keeps_proportions, multiple } => {
                let mut scales = [size.0 as f64 / own.0 as f64, size.1 as f64 / own.1 as f64];
                if keeps_proportions {
                    scales = [scales[usize::from((1.0 - scales[0]).abs() >= (1.0 - scales[1]).abs())]; 2];
                }
                let near = |side: usize, scale: f64| {
                    ((scale * side as f64 / multiple as f64).round_ties_even() as usize)
                        .saturating_mul(multiple)
                };
                (near(own.0, scales[0]), near(own.1, scales[1]))
            }
        };
        let resized = (resized.0.max(1), resized.1.max(1));
        Self { resized, canvas: recipe.crop.unwrap_or(resized), rounds_to_even: recipe.rounds_to_even }
    }

    /// For the columns and then the rows: those of the resized picture that show, and where they start on the canvas.
    pub fn windows(self) -> [(Range<usize>, usize); 2] {
        [(self.resized.0, self.canvas.0), (self.resized.1, self.canvas.1)].map(|(picture, canvas)| {
            let half = picture.abs_diff(canvas) as f64 / 2.0;
            let margin = if self.rounds_to_even { half.round_ties_even() } else { half } as usize;
            if picture >= canvas { (margin..margin + canvas, 0) } else { (0..picture, margin) }
        })
    }
}

/// The longer side follows from the `exact` shorter one, and is rounded down.
fn with_shorter_side((width, height): Size, exact: f64, shorter: usize) -> Size {
    let longer = (exact * width.max(height) as f64 / width.min(height) as f64) as usize;
    match width.min(height) == shorter {
        true => (width, height),
        false if width <= height => (shorter, longer),
        false => (longer, shorter),
    }
}
