//! Decoding pictures.

use std::io::Cursor;
use std::panic::catch_unwind;

use hayro_jpeg2000::DecodeSettings;
use image::{DynamicImage, ImageBuffer, ImageReader, RgbImage};
use sardonyx_tensor::check_pixels;

use crate::prelude::*;
use crate::registry::{Entry, entry};

/// Turns the bytes of a file into rows, columns and channels. As the standard asks, a file that cannot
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
        let file = cx.input(0)?.bytes();
        // A decoder that panics has met a damaged file.
        let picture = match catch_unwind(|| decode(file)) {
            Ok(Err(error)) => return Err(error),
            Ok(Ok(Some(picture))) => picture.into_rgb8(),
            _ => RgbImage::default(),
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

/// The weights of ITU-R 601 in 16 bits, as Pillow has them.
fn luma(pixel: [u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16) as u8
}

/// Fails only for a picture that is too large.
fn decode(file: &[u8]) -> Result<Option<DynamicImage>> {
    let Ok(jpeg2000) = hayro_jpeg2000::Image::new(file, &DecodeSettings::default()) else {
        let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().ok();
        let Some(decoder) = reader.and_then(|reader| reader.into_decoder().ok()) else { return Ok(None) };
        let (width, height) = image::ImageDecoder::dimensions(&decoder);
        check_pixels(width as usize, height as usize)?;
        return Ok(DynamicImage::from_decoder(decoder).ok());
    };
    let (width, height) = (jpeg2000.width(), jpeg2000.height());
    check_pixels(width as usize, height as usize)?;
    let Ok(samples) = jpeg2000.decode() else { return Ok(None) };
    Ok(match (jpeg2000.color_space().num_channels(), jpeg2000.has_alpha()) {
        (1, false) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLuma8),
        (1, true) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLumaA8),
        (3, false) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgb8),
        (3, true) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgba8),
        _ => None,
    })
}

pub(crate) const OPERATORS: &[Entry] = &[entry::<ImageDecoder>("ImageDecoder")];
