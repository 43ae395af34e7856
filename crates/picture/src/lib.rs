//! Decodes a picture whole, or not at all.
//!
//! Data files and the operator ImageDecoder share this crate, so that both refuse the same files.

use std::fmt::Display;
use std::io::Cursor;
use std::panic::catch_unwind;

use hayro_jpeg2000::DecodeSettings;
use image::codecs::pnm::PnmDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader};
use libjpeg_turbo_rs::{ColorSpace, PixelFormat};
use sardonyx_tensor::{Error, Result, check_pixels, err};

/// A picture as it is stored.
pub struct Picture {
    pub pixels: DynamicImage,
    /// How a viewer turns it.
    pub orientation: Orientation,
    /// Whether the decoder has cut its values down to 8 bits.
    pub has_lost_depth: bool,
    /// Whether the file holds indices, which the decoder has replaced by their colours.
    pub has_palette: bool,
    /// The stored value that stands for white, if the file states one. The decoder has scaled it to the full range.
    pub white: Option<u32>,
}

/// A file that is damaged or cut off gives an error of the kind `Format`. Any other error is a limit's.
pub fn decode(file: &[u8]) -> Result<Picture> {
    if is_cut_off(file) {
        let error = err!(Format, "the picture is cut off");
        return Err(error.with_hint("the download or copy was interrupted; fetch the file again"));
    }
    let attempt = || match hayro_jpeg2000::Image::new(file, &DecodeSettings::default()) {
        Ok(jpeg2000) => decode_jpeg2000(file, &jpeg2000),
        Err(_) => decode_other(file),
    };
    catch_unwind(attempt).unwrap_or_else(|_| Err(unreadable("it is damaged")))
}

fn unreadable(why: impl Display) -> Error {
    err!(Format, "it is not a readable image: {why}")
}

fn undecodable(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(_) => unreadable(error).with_hint("save it as .png, or its values as .npy"),
        _ => unreadable(error),
    }
}

fn decode_other(file: &[u8]) -> Result<Picture> {
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(unreadable)?;
    let mut decoder = reader.into_decoder().map_err(undecodable)?;
    let (width, height) = decoder.dimensions();
    check_pixels(width as usize, height as usize)?;
    let orientation = decoder.orientation().map_err(unreadable)?;
    let pixels = match decode_jpeg(file) {
        Some(pixels) => pixels?,
        None => DynamicImage::from_decoder(decoder).map_err(undecodable)?,
    };
    Ok(Picture {
        pixels,
        orientation,
        has_lost_depth: false,
        has_palette: has_palette(file),
        white: white(file),
    })
}

/// Decodes a JPEG of grey or three colours to the pixels that libjpeg gives, which models are trained on. Other decoders
/// round and upsample in their own ways, and that is enough to change a classifier's second guess.
fn decode_jpeg(file: &[u8]) -> Option<Result<DynamicImage>> {
    let mut decoder = libjpeg_turbo_rs::Decoder::new(file).ok()?;
    let is_grey = match decoder.jpeg_color_space() {
        ColorSpace::Grayscale => true,
        ColorSpace::YCbCr | ColorSpace::Rgb => false,
        _ => return None,
    };
    decoder.set_output_format(if is_grey { PixelFormat::Grayscale } else { PixelFormat::Rgb });
    Some(decoder.decode_image().map_err(unreadable).and_then(|picture| {
        let (width, height) = (picture.width as u32, picture.height as u32);
        let pixels = match is_grey {
            true => ImageBuffer::from_raw(width, height, picture.data).map(DynamicImage::ImageLuma8),
            false => ImageBuffer::from_raw(width, height, picture.data).map(DynamicImage::ImageRgb8),
        };
        pixels.ok_or_else(|| unreadable("it is damaged"))
    }))
}

fn has_palette(file: &[u8]) -> bool {
    match image::guess_format(file) {
        Ok(ImageFormat::Gif) => true,
        // The colour type, and the bits to a pixel.
        Ok(ImageFormat::Png) => file.get(25) == Some(&3),
        Ok(ImageFormat::Bmp) => matches!(file.get(28..30), Some([1..=8, 0])),
        _ => false,
    }
}

fn white(file: &[u8]) -> Option<u32> {
    let decoder = PnmDecoder::new(Cursor::new(file)).ok()?;
    decoder.header().as_bitmap().is_none().then(|| decoder.header().maximal_sample())
}

fn decode_jpeg2000(file: &[u8], picture: &hayro_jpeg2000::Image) -> Result<Picture> {
    let (width, height) = (picture.width(), picture.height());
    check_pixels(width as usize, height as usize)?;
    // Coded data never holds the marker that ends it. The decoder gives a blurred picture without it.
    let mut markers = file.windows(2).rev().filter(|pair| matches!(pair, [0xff, 0xd9 | 0x90]));
    if markers.next() != Some(&[0xff, 0xd9]) {
        return Err(unreadable("it is cut off"));
    }
    let samples = picture.decode().map_err(unreadable)?;
    let pixels = match (picture.color_space().num_channels(), picture.has_alpha()) {
        (1, false) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLuma8),
        (1, true) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLumaA8),
        (3, false) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgb8),
        (3, true) => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgba8),
        _ => None,
    };
    let pixels = pixels.ok_or_else(|| unreadable("its colours are neither grey nor RGB"))?;
    Ok(Picture {
        pixels,
        orientation: Orientation::NoTransforms,
        has_lost_depth: picture.original_bit_depth() > 8,
        has_palette: false,
        white: None,
    })
}

/// For the formats whose decoders make up what is missing.
fn is_cut_off(file: &[u8]) -> bool {
    match *file {
        [0xff, 0xd8, ref rest @ ..] => !jpeg_has_end(rest),
        [b'R', b'I', b'F', b'F', a, b, c, d, ref rest @ ..] => {
            rest.len() < u32::from_le_bytes([a, b, c, d]) as usize
        }
        _ => false,
    }
}

/// Walks the markers to the end of the image. Segments are stepped over, since a thumbnail has an end too.
fn jpeg_has_end(mut rest: &[u8]) -> bool {
    loop {
        rest = match *rest {
            [0xff, 0xd9, ..] => return true,
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ref tail @ ..] => tail,
            [] => return false,
        }
    }
}
