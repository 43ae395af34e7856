//! Pictures, resized and laid out for an input, and made from an output.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::{
    DynamicImage, ExtendedColorType, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgba,
};
use sardonyx_graph::{Axis, ShowDims};
use sardonyx_tensor::{DType, Result, Tensor, bail, check_pixels, err};

use super::{Normalization, Reading};

type Pixels = ImageBuffer<Rgba<u16>, Vec<u16>>;

/// Where a tensor keeps a picture's channels, rows and columns.
struct Layout {
    channels: usize,
    channels_last: bool,
    height: usize,
    width: usize,
    shape: Vec<usize>,
}

pub(super) fn read(bytes: &[u8], reading: &mut Reading) -> Result<Tensor> {
    let mut pixels = decode(bytes)?;
    let declared = reading.target_tensor();
    let size_of = |axis: &Axis| {
        let chosen = || reading.sizes.iter().find(|(name, _)| Some(name.as_str()) == axis.name());
        axis.fixed().or_else(|| chosen().map(|&(_, size)| size))
    };
    let axes = declared.and_then(|declared| declared.shape.as_deref());
    let sizes = axes.map_or(vec![None; 4], |axes| axes.iter().map(size_of).collect());
    let (width, height) = pixels.dimensions();
    let layout = Layout::of(&sizes, height as usize, width as usize)
        .filter(|layout| {
            [layout.height, layout.width].iter().all(|side| (1..=u32::MAX as usize).contains(side))
        })
        .ok_or_else(|| {
            err!(Input, "a picture cannot fill an input of shape {}", ShowDims(axes.unwrap_or(&[])))
        })?;

    if layout.channels < 4 {
        put_on_white(&mut pixels);
    }
    if (layout.width, layout.height) != (width as usize, height as usize) {
        // Rows are resized first, and then columns.
        check_pixels(layout.width.max(width as usize), layout.height)?;
        pixels = imageops::resize(&pixels, layout.width as u32, layout.height as u32, FilterType::Triangle);
        reading.notes.push(format!("resized from {width}x{height} to {}x{}", layout.width, layout.height));
    }
    let dtype = declared.and_then(|declared| declared.dtype).unwrap_or(DType::F32);
    if dtype.is_float() {
        if reading.normalization.is_none() && layout.channels == 3 {
            reading.notes.push("values run from 0 to 1; many models need --normalize imagenet".into());
        }
        let scaling =
            reading.normalization.unwrap_or(&Normalization::unit()).for_channels(layout.channels)?;
        return layout
            .fill(&pixels, |value, channel| (value - scaling[channel].0) / scaling[channel].1)?
            .cast(dtype);
    }
    if !dtype.is_integer() || dtype == DType::I8 || dtype.bits() < 8 {
        bail!(Input, "a picture cannot fill an input of type {dtype}");
    }
    if reading.normalization.is_some() {
        bail!(Input, "the input is {dtype} and takes values from 0 to 255, which cannot be normalized");
    }
    layout.fill(&pixels, |value, _| (value * 255.0).round())?.cast(dtype)
}

/// The picture, turned upright.
fn decode(bytes: &[u8]) -> Result<Pixels> {
    let unreadable = |error: ImageError| err!(Format, "it is not a readable image: {error}");
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(ImageError::from);
    let mut decoder = reader.and_then(ImageReader::into_decoder).map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    check_pixels(width as usize, height as usize)?;
    let orientation = decoder.orientation().map_err(unreadable)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgba16())
}

/// Shows what is transparent as a viewer would, in place of the colours that happen to lie under it.
fn put_on_white(pixels: &mut Pixels) {
    for Rgba([colours @ .., alpha]) in pixels.pixels_mut().filter(|pixel| pixel[3] != u16::MAX) {
        for colour in colours {
            *colour = u16::MAX - (u32::from(u16::MAX - *colour) * u32::from(*alpha) / 0xffff) as u16;
        }
    }
}

impl Layout {
    /// Reads the layout off an input's sizes. Where it has none, the picture keeps its own.
    fn of(sizes: &[Option<usize>], own_height: usize, own_width: usize) -> Option<Self> {
        let (channels, channels_last, height, width) = match *sizes {
            [_, Some(c @ (1 | 3 | 4)), h, w] | [Some(c @ (3 | 4)), h, w] => (c, false, h, w),
            [_, h, w, Some(c @ (1 | 3 | 4))] | [h, w, Some(c @ (1 | 3 | 4))] => (c, true, h, w),
            [_, None, h, w] => (3, false, h, w),
            [None | Some(1), h, w] => (1, false, h, w),
            // A batch of flattened grey squares.
            [None | Some(1), Some(count)] if count.isqrt().pow(2) == count => {
                let (side, shape) = (count.isqrt(), vec![1, count]);
                return Some(Self { channels: 1, channels_last: false, height: side, width: side, shape });
            }
            [h @ Some(2..), w @ Some(2..)] | [h @ None, w @ None] => (1, false, h, w),
            _ => return None,
        };
        let (height, width) = (height.unwrap_or(own_height), width.unwrap_or(own_width));
        let shape = if channels_last { [1, height, width, channels] } else { [1, channels, height, width] };
        Some(Self { channels, channels_last, height, width, shape: shape[4 - sizes.len()..].to_vec() })
    }

    fn position(&self, pixel: usize, channel: usize) -> usize {
        if self.channels_last {
            pixel * self.channels + channel
        } else {
            channel * self.height * self.width + pixel
        }
    }

    /// `scale` gets each value between 0 and 1, and its channel.
    fn fill(&self, pixels: &Pixels, scale: impl Fn(f32, usize) -> f32) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(DType::F32, &self.shape)?;
        let values = tensor.as_mut_slice()?;
        for (index, pixel) in pixels.pixels().enumerate() {
            let mut colours = pixel.0.map(u32::from);
            if self.channels == 1 {
                // The weights of ITU-R 601, which Pillow and OpenCV use.
                colours[0] = (299 * colours[0] + 587 * colours[1] + 114 * colours[2] + 500) / 1000;
            }
            for (channel, &colour) in colours[..self.channels].iter().enumerate() {
                values[self.position(index, channel)] = scale(colour as f32 / 65535.0, channel);
            }
        }
        Ok(tensor)
    }
}

/// Encodes floats from 0 to 1, or integers from 0 to 255, clipping what lies outside.
pub(super) fn encode(tensor: &Tensor, extension: &str) -> Result<Vec<u8>> {
    let sizes: Vec<_> = tensor.shape().iter().copied().map(Some).collect();
    let layout = Layout::of(&sizes, 0, 0).filter(|layout| layout.shape == tensor.shape());
    let Some(layout) = layout.filter(|_| (1..=u32::MAX as usize).contains(&tensor.len())) else {
        bail!(Input, "a tensor of shape {:?} is not one picture", tensor.shape());
    };
    let scale = if tensor.dtype().is_integer() { 1.0 } else { 255.0 };
    let floats = tensor.cast(DType::F32)?;
    let values = floats.as_slice::<f32>()?;
    let sample = |index| values[layout.position(index / layout.channels, index % layout.channels)];
    let bytes: Vec<u8> = (0..values.len()).map(|index| (sample(index) * scale).round() as u8).collect();
    let colour = match layout.channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        _ => ExtendedColorType::Rgba8,
    };
    let format = ImageFormat::from_extension(extension).unwrap_or(ImageFormat::Png);
    let mut file = Cursor::new(Vec::new());
    image::write_buffer_with_format(
        &mut file,
        &bytes,
        layout.width as u32,
        layout.height as u32,
        colour,
        format,
    )
    .map_err(|error| err!(Input, "{error}"))?;
    Ok(file.into_inner())
}
