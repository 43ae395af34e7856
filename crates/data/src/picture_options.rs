//! What a caller can say about how a picture is fitted to an input.

use std::str::FromStr;

use derive_setters::Setters;
use sardonyx_tensor::{Error, Result, bail};

/// How pictures are resized and laid out. What is not set comes from the model's folder, or else is the default.
#[derive(Clone, Copy, Debug, Default, Setters)]
#[setters(strip_option)]
#[must_use]
pub struct PictureOptions {
    /// How a picture of other proportions gets the input's. By default it is stretched.
    pub(crate) fit: Option<Fit>,
    /// The length of the shorter side before the centre is cropped, such as 256 for a crop of 224.
    pub(crate) resize: Option<usize>,
    /// The interpolation, which is bilinear by default.
    pub(crate) filter: Option<Filter>,
    /// The grey of a letterbox's bars, which is 114 by default, as in YOLO.
    pub(crate) pad: Option<u8>,
    /// Whether the model takes blue, green and red, as OpenCV orders them.
    pub(crate) bgr: bool,
}

impl PictureOptions {
    /// Options that leave every choice to the model's folder.
    pub fn new() -> Self {
        Self::default()
    }
}

/// How a picture gets an input's proportions. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Each side is scaled by itself.
    Stretch,
    /// The picture covers the input, and its centre is taken.
    Crop,
    /// The picture lies inside the input, between two bars.
    Letterbox,
}

impl FromStr for Fit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "stretch" => Self::Stretch,
            "crop" => Self::Crop,
            "letterbox" => Self::Letterbox,
            _ => bail!(Input, "{text:?} is not stretch, crop or letterbox"),
        })
    }
}

/// An interpolation, as Pillow defines it. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The nearest pixel.
    Nearest,
    /// A triangle, which widens as the picture shrinks.
    Bilinear,
    /// The Catmull-Rom spline.
    Bicubic,
    /// A windowed sinc of three lobes.
    Lanczos,
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "nearest" => Self::Nearest,
            "bilinear" => Self::Bilinear,
            "bicubic" => Self::Bicubic,
            "lanczos" => Self::Lanczos,
            _ => bail!(Input, "{text:?} is not nearest, bilinear, bicubic or lanczos"),
        })
    }
}
