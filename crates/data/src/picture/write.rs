use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use image::{DynamicImage, ImageBuffer, ImageFormat, ImageResult};
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::layout::{Extent, Layout, Side};
use crate::PixelRange;

const JPEG_QUALITY: u8 = 95;

/// Encodes floats from 0 to 1, or integers as they are. With a range, it scales that and clips the rest.
pub(crate) fn encode(tensor: &Tensor, extension: &str, range: Option<PixelRange>) -> Result<Vec<u8>> {
    let picture = to_picture(tensor, range)?;
    let format = ImageFormat::from_extension(extension).unwrap_or(ImageFormat::Png);
    let colour = picture.color();
    let is_kept = |file: &Vec<u8>| match format {
        // A user who asks for a JPEG accepts its rounding.
        ImageFormat::Jpeg => !colour.has_alpha() && colour.bytes_per_pixel() == colour.channel_count(),
        ImageFormat::Png => true,
        _ => {
            sardonyx_picture::decode(file).is_ok_and(|read| read.pixels.into_rgba16() == picture.to_rgba16())
        }
    };
    write(&picture, format, extension).ok().filter(is_kept).ok_or_else(|| {
        err!(Input, "a .{extension} file cannot hold this picture's colours, transparency or depth")
            .with_hint("write it to .png")
    })
}

fn write(picture: &DynamicImage, format: ImageFormat, extension: &str) -> ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    let pnm = |file, subtype| PnmEncoder::new(file).with_subtype(subtype);
    match extension {
        "jpg" | "jpeg" => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)),
        "pgm" => picture.write_with_encoder(pnm(&mut file, PnmSubtype::Graymap(SampleEncoding::Binary))),
        "ppm" => {
            picture.to_rgb8().write_with_encoder(pnm(&mut file, PnmSubtype::Pixmap(SampleEncoding::Binary)))
        }
        "pbm" => {
            let mut bits = picture.to_luma8();
            bits.iter_mut().for_each(|value| *value = u8::from(*value > 0));
            bits.write_with_encoder(pnm(&mut file, PnmSubtype::Bitmap(SampleEncoding::Binary)))
        }
        "gif" => picture.to_rgba8().write_to(&mut file, format),
        _ => picture.write_to(&mut file, format),
    }?;
    Ok(file.into_inner())
}

fn to_picture(tensor: &Tensor, range: Option<PixelRange>) -> Result<DynamicImage> {
    let not_a_picture = || err!(Input, "a tensor of shape {:?} is not one picture", tensor.shape());
    let sides: Vec<_> = tensor.shape().iter().map(|&size| Side { size: Some(size), name: None }).collect();
    let fits =
        |layout: &Layout| layout.shape == tensor.shape() && (1..=u32::MAX as usize).contains(&tensor.len());
    let layout = Layout::of(&sides, Extent::default()).filter(fits).ok_or_else(not_a_picture)?;
    let Extent { channels, height, width } = layout.extent;
    let (height, width) = (height as u32, width as u32);

    let levels = levels(tensor, range)?;
    let samples = (0..levels.len()).map(|index| levels[layout.position(index / channels, index % channels)]);
    let has_16_bits =
        range.is_none() && tensor.dtype() == DType::U16 || levels.iter().any(|&level| level > 255);
    let picture = if has_16_bits {
        let samples = samples.collect();
        match channels {
            1 => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageLuma16),
            3 => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageRgb16),
            _ => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageRgba16),
        }
    } else {
        let samples = samples.map(|level| level as u8).collect();
        match channels {
            1 => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageLuma8),
            3 => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageRgb8),
            _ => ImageBuffer::from_vec(width, height, samples).map(DynamicImage::ImageRgba8),
        }
    };
    picture.ok_or_else(not_a_picture)
}

/// The values to store, in the tensor's order.
fn levels(tensor: &Tensor, range: Option<PixelRange>) -> Result<Vec<u16>> {
    let floats = tensor.cast(DType::F32)?;
    let values = floats.as_slice::<f32>()?;
    if values.iter().any(|value| value.is_nan()) {
        bail!(Input, "it holds NaN, which a picture cannot show");
    }
    if let Some(range) = range {
        return Ok(values.iter().map(|&value| (range.brightness(value) * 255.0).round() as u16).collect());
    }
    let (scale, top) = if tensor.dtype().is_integer() { (1.0, 65535.0) } else { (255.0, 255.0) };
    let level = |value: &f32| (value * scale).round();
    if !values.iter().all(|value| (0.0..=top).contains(&level(value))) {
        let least = values.iter().copied().fold(f32::INFINITY, f32::min);
        let most = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let (dtype, top) = (tensor.dtype(), top / scale);
        return Err(err!(
            Input,
            "its values run from {least} to {most}, but a picture takes {dtype} from 0 to {top}"
        )
        .with_hint("name the values of black and white, as in --pixel-range 0:255, or write them to .npy"));
    }
    Ok(values.iter().map(|value| level(value) as u16).collect())
}
