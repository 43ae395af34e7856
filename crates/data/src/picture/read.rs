use image::imageops::{self, FilterType};
use image::{ColorType, DynamicImage, ImageBuffer, Rgba};
use sardonyx_graph::{Axis, ShowDims};
use sardonyx_picture::Picture;
use sardonyx_tensor::{DType, Result, Tensor, bail, check_pixels, err};

use super::layout::{Extent, Layout, Side};
use crate::{Normalization, Reading};

type Pixels = ImageBuffer<Rgba<u16>, Vec<u16>>;

pub(crate) fn read(bytes: &[u8], reading: &mut Reading) -> Result<Tensor> {
    let Picture { pixels: picture, has_palette, white, .. } = decode(bytes)?;
    let (colour, layout) = (picture.color(), layout_for(&picture, reading)?);
    let pixels = fit(picture.into_rgba16(), layout.extent, &mut reading.notes)?;
    let dtype = reading.target_tensor().and_then(|declared| declared.dtype).unwrap_or(DType::F32);
    let channels = layout.extent.channels;
    if dtype.is_float() {
        if reading.normalization.is_none() && channels == 3 {
            reading.notes.push("values run from 0 to 1; many models need --normalize imagenet".into());
        }
        let scaling = reading.normalization.unwrap_or(&Normalization::unit()).for_channels(channels)?;
        let scale = |value: f32, channel: usize| (value / 65535.0 - scaling[channel].0) / scaling[channel].1;
        return fill(&layout, &pixels, scale)?.cast(dtype);
    }
    if !dtype.is_integer() || dtype == DType::I8 || dtype.bits() < 8 {
        bail!(Input, "a picture cannot fill an input of type {dtype}");
    }
    if reading.normalization.is_some() {
        bail!(Input, "the input is {dtype} and takes the stored values, which cannot be normalized");
    }
    if has_palette && channels == 1 && is_coloured(&pixels) {
        let error = err!(Input, "the picture has a palette, and its indices or its brightness may be meant");
        return Err(error.with_hint("save the values that you mean as a grey .png, or as .npy"));
    }
    let has_16_bits = colour.bytes_per_pixel() > colour.channel_count();
    let white = white.map_or(if has_16_bits { 65535.0 } else { 255.0 }, f64::from);
    let values = fill(&layout, &pixels, |value, _| (f64::from(value) * white / 65535.0).round() as f32)?;
    let is_too_deep = match dtype {
        DType::U8 => has_16_bits,
        DType::I16 => values.as_slice::<f32>()?.iter().any(|&value| value > f32::from(i16::MAX)),
        _ => false,
    };
    if is_too_deep {
        let error = err!(Input, "the picture has 16 bits to a value, which {dtype} cannot hold");
        return Err(error.with_hint("save it with 8 bits, scaled as the model expects"));
    }
    values.cast(dtype)
}

/// The picture, turned upright.
fn decode(bytes: &[u8]) -> Result<Picture> {
    let mut picture = sardonyx_picture::decode(bytes)?;
    if picture.has_lost_depth || matches!(picture.pixels.color(), ColorType::Rgb32F | ColorType::Rgba32F) {
        let error = err!(Unsupported, "the picture's values cannot be read at their full depth");
        return Err(error.with_hint("save them as a 16-bit .png, or as .npy"));
    }
    picture.pixels.apply_orientation(picture.orientation);
    Ok(picture)
}

fn layout_for(picture: &DynamicImage, reading: &Reading) -> Result<Layout> {
    let size_of = |axis: &Axis| {
        let chosen = || reading.sizes.iter().find(|(name, _)| Some(name.as_str()) == axis.name());
        axis.fixed().or_else(|| chosen().map(|&(_, size)| size))
    };
    let axes = reading.target_tensor().and_then(|declared| declared.shape.as_deref());
    let sides = axes.map_or(vec![Side::default(); 4], |axes| {
        axes.iter().map(|axis| Side { size: size_of(axis), name: axis.name() }).collect()
    });
    let channels = if picture.has_alpha() { 4 } else { picture.color().channel_count().into() };
    let own = Extent { channels, height: picture.height() as usize, width: picture.width() as usize };
    let is_possible = |layout: &Layout| {
        [layout.extent.height, layout.extent.width].iter().all(|side| (1..=u32::MAX as usize).contains(side))
    };
    Layout::of(&sides, own).filter(is_possible).ok_or_else(|| {
        let error = err!(Input, "a picture cannot fill an input of shape {}", ShowDims(axes.unwrap_or(&[])));
        match sides[..] {
            [Side { size: None, .. }, _, _] => {
                error.with_detail("it is not clear which axis takes the colours").with_hint(
                    "give that axis its size with --dim, as in --dim NAME=3, or save the values as .npy",
                )
            }
            _ => error,
        }
    })
}

/// Resizes the picture to the input's size, and notes what is lost.
fn fit(mut pixels: Pixels, to: Extent, notes: &mut Vec<String>) -> Result<Pixels> {
    if to.channels < 4 && pixels.pixels().any(|pixel| pixel[3] != u16::MAX) {
        put_on_white(&mut pixels);
        notes.push("its transparent parts were put on white".into());
    }
    if to.channels == 1 && is_coloured(&pixels) {
        notes.push("it was turned grey, because the input has one channel".into());
    }
    let (width, height) = pixels.dimensions();
    if (to.width, to.height) != (width as usize, height as usize) {
        // Rows are resized first, and then columns.
        check_pixels(to.width.max(width as usize), to.height)?;
        pixels = imageops::resize(&pixels, to.width as u32, to.height as u32, FilterType::Triangle);
        notes.push(format!("resized from {width}x{height} to {}x{}", to.width, to.height));
    }
    Ok(pixels)
}

fn is_coloured(pixels: &Pixels) -> bool {
    pixels.pixels().any(|&Rgba([red, green, blue, _])| red != green || red != blue)
}

/// Blends transparent pixels as a viewer would, so that the hidden colours under them do not show.
fn put_on_white(pixels: &mut Pixels) {
    for Rgba([colours @ .., alpha]) in pixels.pixels_mut() {
        for colour in colours {
            *colour = u16::MAX - (u32::from(u16::MAX - *colour) * u32::from(*alpha) / 0xffff) as u16;
        }
    }
}

/// `scale` gets each value between 0 and 65,535, and its channel.
fn fill(layout: &Layout, pixels: &Pixels, scale: impl Fn(f32, usize) -> f32) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(DType::F32, &layout.shape)?;
    let values = tensor.as_mut_slice()?;
    for (index, pixel) in pixels.pixels().enumerate() {
        let mut colours = pixel.0.map(u32::from);
        if layout.extent.channels == 1 {
            // The weights of ITU-R 601, which Pillow and OpenCV use.
            colours[0] = (299 * colours[0] + 587 * colours[1] + 114 * colours[2] + 500) / 1000;
        }
        for (channel, &colour) in colours[..layout.extent.channels].iter().enumerate() {
            values[layout.position(index, channel)] = scale(colour as f32, channel);
        }
    }
    Ok(tensor)
}
