use std::str::FromStr;

use sardonyx_tensor::{Error, Result, bail, err};

/// The values that a written picture shows as black and as white. Those beyond them are clipped.
///
/// As text, it is `BLACK:WHITE`, such as `0:255` or `-1:1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PixelRange {
    black: f32,
    white: f32,
}

impl PixelRange {
    /// `black` and `white` must be finite, and differ.
    pub fn new(black: f32, white: f32) -> Result<Self> {
        if !(white - black).is_normal() {
            bail!(Input, "black and white must be two different, finite values");
        }
        Ok(Self { black, white })
    }

    /// From 0 to 1.
    #[cfg(feature = "images")]
    pub(super) fn brightness(self, value: f32) -> f32 {
        ((value - self.black) / (self.white - self.black)).clamp(0.0, 1.0)
    }
}

impl FromStr for PixelRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ends = text.split_once(':').and_then(|(black, white)| black.parse().ok().zip(white.parse().ok()));
        let (black, white) = ends.ok_or_else(|| err!(Input, "{text:?} is not BLACK:WHITE, such as 0:255"))?;
        Self::new(black, white)
    }
}
