use image::ColorType;
use sardonyx_picture::Picture;
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::steps::Steps;
use crate::model_folder::PictureRecipe;
use crate::{Normalization, Preprocessing, Reading};

pub(crate) fn read(bytes: &[u8], reading: &mut Reading) -> Result<Tensor> {
    let Picture { pixels: picture, has_palette, white, .. } = decode(bytes)?;
    let (Preprocessing { normalization, .. }, recipe) =
        (reading.preprocessing.clone(), recipe(&reading.preprocessing)?);
    let (colour, steps) = (picture.color(), Steps::new(&picture, recipe.as_ref(), reading)?);
    let (channels, has_16_bits) =
        (steps.layout.extent.channels, colour.bytes_per_pixel() > colour.channel_count());
    let dtype = reading.target_tensor().and_then(|declared| declared.dtype).unwrap_or(DType::F32);
    let is_coloured = channels == 1
        && colour.has_color()
        && picture.to_rgb16().pixels().any(|pixel| pixel.0 != [pixel[0]; 3]);
    reading.notes.extend(is_coloured.then(|| "it was turned grey, because the input has one channel".into()));
    if dtype.is_float() {
        // ImageNet's statistics and a folder's belong to the colours. Numbers that a caller gives are in the model's order.
        let follows_colours = normalization.as_ref().is_none_or(|given| *given == Normalization::imagenet());
        let normalization = normalization.or(recipe.map(|recipe| recipe.normalization));
        if normalization.is_none() && channels == 3 {
            reading.notes.push("values run from 0 to 1; many models need --normalize imagenet".into());
        }
        let mut scaling = normalization.unwrap_or(Normalization::unit()).for_channels(channels)?;
        if steps.is_bgr && follows_colours {
            scaling.swap(0, 2);
        }
        let scale =
            |value: f32, top: f32, channel: usize| (value / top - scaling[channel].0) / scaling[channel].1;
        return steps.apply(picture, &mut reading.notes, scale)?.cast(dtype);
    }
    if !dtype.is_integer() || dtype == DType::I8 || dtype.bits() < 8 {
        bail!(Input, "a picture cannot fill an input of type {dtype}");
    }
    if normalization.is_some() {
        bail!(Input, "the input is {dtype} and takes the stored values, which cannot be normalized");
    }
    if has_palette && is_coloured {
        let error = err!(Input, "the picture has a palette, and its indices or its brightness may be meant");
        return Err(error.with_hint("save the values that you mean as a grey .png, or as .npy"));
    }
    let stored = |value: f32, top: f32, _| {
        white.map_or(value, |white| (f64::from(value) * f64::from(white) / f64::from(top)).round() as f32)
    };
    let values = steps.apply(picture, &mut reading.notes, stored)?;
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

/// What the model's folder says, unless the caller has said it all.
fn recipe(given: &Preprocessing) -> Result<Option<PictureRecipe>> {
    let is_needed =
        given.normalization.is_none() || given.picture.fit.is_none() && given.picture.resize.is_none();
    let recipe = given.folder.as_ref().map_or(Ok(None), |folder| folder.picture_recipe());
    if is_needed { recipe } else { Ok(recipe.unwrap_or_default()) }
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
