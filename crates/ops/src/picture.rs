//! The ImageDecoder operator.
#![cfg(feature = "images")]

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<ImageDecoder>("ImageDecoder")];

/// Decodes the bytes of an image file to HWC pixels. As the standard asks, a file that cannot
/// be decoded gives a picture with no pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ImageDecoder {
    Rgb,
    Bgr,
    Grayscale,
}

impl Read for ImageDecoder {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.choice("pixel_format", &[("RGB", Self::Rgb), ("BGR", Self::Bgr), ("Grayscale", Self::Grayscale)])
    }
}

impl ImageDecoder {
    fn channels(self) -> usize {
        if self == Self::Grayscale { 1 } else { 3 }
    }
}

impl Op for ImageDecoder {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, Dims::from_iter([Dim::Unknown, Dim::Unknown, self.channels().into()]))?;
        check_shape(cx.shape(0)?, &[Dim::Unknown], "its input")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let picture = match sardonyx_picture::decode(cx.input(0)?.bytes()) {
            Ok(picture) => picture.pixels.into_rgb8(),
            Err(error) if error.kind() == ErrorKind::Format => Default::default(),
            Err(error) => return Err(error),
        };
        let shape = [picture.height() as usize, picture.width() as usize, self.channels()];
        let mut output = cx.allocate_shaped(0, &shape)?;
        for (target, pixel) in output.bytes_mut()?.chunks_exact_mut(self.channels()).zip(picture.pixels()) {
            let [red, green, blue] = pixel.0;
            match self {
                Self::Rgb => target.copy_from_slice(&[red, green, blue]),
                Self::Bgr => target.copy_from_slice(&[blue, green, red]),
                Self::Grayscale => target[0] = luma(pixel.0),
            }
        }
        cx.set(0, output)
    }
}

/// Converts RGB to grey with the ITU-R 601 weights in 16-bit fixed point, as Pillow does.
fn luma(pixel: [u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16) as u8
}
