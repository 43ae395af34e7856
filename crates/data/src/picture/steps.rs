//! Fits a decoded picture to an input: its channels, its size and its layout.

use image::DynamicImage;
use sardonyx_graph::{Axis, ShowDims};
use sardonyx_tensor::{DType, Result, Tensor, bail, check_pixels, err};

use super::frame::{Frame, Size};
use super::layout::{Extent, Layout, Side};
use super::resample::{Level, Raster};
use crate::model_folder::PictureRecipe;
use crate::{Filter, Fit, Reading};

/// The grey of a letterbox's bars.
const USUAL_PAD: u8 = 114;

/// How one picture becomes the input, by the caller's options, the model's folder and the defaults, in that order.
pub(super) struct Steps {
    pub layout: Layout,
    frame: Frame,
    filter: Filter,
    pad: u8,
    pub is_bgr: bool,
}

fn layout_for(picture: &DynamicImage, (width, height): Size, reading: &Reading) -> Result<Layout> {
    let size_of = |axis: &Axis| {
        let chosen = || reading.sizes.iter().find(|(name, _)| Some(name.as_str()) == axis.name());
        axis.fixed().or_else(|| chosen().map(|&(_, size)| size))
    };
    let axes = reading.target_tensor().and_then(|declared| declared.shape.as_deref());
    let sides = axes.map_or(vec![Side::default(); 4], |axes| {
        axes.iter().map(|axis| Side { size: size_of(axis), name: axis.name() }).collect()
    });
    let channels = if picture.has_alpha() { 4 } else { picture.color().channel_count().into() };
    let own = Extent { channels, height, width };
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

impl Steps {
    pub fn new(
        picture: &DynamicImage,
        recipe: Option<&PictureRecipe>,
        reading: &mut Reading,
    ) -> Result<Self> {
        let (own, options) =
            ((picture.width() as usize, picture.height() as usize), reading.preprocessing.picture);
        let fit = options.fit.or(options.resize.map(|_| Fit::Crop));
        if options.resize.is_some() && fit != Some(Fit::Crop)
            || options.pad.is_some() && fit != Some(Fit::Letterbox)
        {
            bail!(Input, "--resize goes with --fit crop, and --pad with --fit letterbox");
        }
        let stated = recipe.map(|recipe| Frame::of_recipe(own, recipe));
        let layout = layout_for(picture, stated.map_or(own, |frame| frame.canvas), reading)?;
        let canvas = (layout.extent.width, layout.extent.height);
        // An axis that --dim has sized overrides the folder, as --fit does.
        let stated =
            stated.filter(|frame| fit.is_none() && (frame.canvas == canvas || reading.sizes.is_empty()));
        let frame =
            stated.unwrap_or_else(|| Frame::fitted(own, canvas, fit.unwrap_or(Fit::Stretch), options.resize));
        let shown = |(width, height): Size| format!("{width}x{height}");
        if frame.canvas != canvas {
            let error = err!(
                Input,
                "the model's folder makes it {}, but the input takes {}",
                shown(frame.canvas),
                shown(canvas)
            );
            return Err(error.with_hint("say how to fit it with --fit stretch, crop or letterbox"));
        }
        if fit == Some(Fit::Crop) && (frame.resized.0 < canvas.0 || frame.resized.1 < canvas.1) {
            let error =
                err!(Input, "at {} it is smaller than the crop of {}", shown(frame.resized), shown(canvas));
            return Err(error.with_hint("give a larger --resize, or size the input's axes with --dim"));
        }
        check_pixels(canvas.0, canvas.1.max(own.1))?;
        if let Some(recipe) = recipe {
            reading.notes.push(format!("prepared as {} says", recipe.source.display()));
            reading.mask = Some(("pixel_mask", vec![1, canvas.1, canvas.0]));
        }
        if (frame.resized, canvas) != (own, own) {
            let verb =
                if frame.resized.0 >= canvas.0 && frame.resized.1 >= canvas.1 { "cropped" } else { "padded" };
            let then = if frame.resized == canvas {
                String::new()
            } else {
                format!(", and {verb} to {}", shown(canvas))
            };
            reading.notes.push(format!("resized from {} to {}{then}", shown(own), shown(frame.resized)));
        }
        let is_bgr =
            (options.bgr || recipe.is_some_and(|recipe| recipe.is_bgr)) && layout.extent.channels >= 3;
        let filter = options.filter.or(recipe.map(|recipe| recipe.filter)).unwrap_or(Filter::Bilinear);
        let pad = if fit == Some(Fit::Letterbox) { options.pad.unwrap_or(USUAL_PAD) } else { 0 };
        Ok(Self { layout, frame, filter, pad, is_bgr })
    }

    /// `scale` gets each value, the value of white, and the channel.
    pub fn apply(
        &self,
        picture: DynamicImage,
        notes: &mut Vec<String>,
        scale: impl Fn(f32, f32, usize) -> f32,
    ) -> Result<Tensor> {
        let (colour, width, height) = (picture.color(), picture.width() as usize, picture.height() as usize);
        let channels = if colour.has_alpha() || self.layout.extent.channels == 4 { 4 } else { 3 };
        match (colour.bytes_per_pixel() > colour.channel_count(), channels) {
            (false, 3) => self.fill(
                Raster { values: picture.into_rgb8().into_raw(), channels, width, height },
                notes,
                scale,
            ),
            (false, _) => self.fill(
                Raster { values: picture.into_rgba8().into_raw(), channels, width, height },
                notes,
                scale,
            ),
            (true, _) => self.fill(
                Raster { values: picture.into_rgba16().into_raw(), channels: 4, width, height },
                notes,
                scale,
            ),
        }
    }

    fn fill<T: Level>(
        &self,
        mut raster: Raster<T>,
        notes: &mut Vec<String>,
        scale: impl Fn(f32, f32, usize) -> f32,
    ) -> Result<Tensor> {
        let (Extent { channels, width, height }, top) = (self.layout.extent, T::DEFAULT_MAX_VALUE.into());
        if raster.channels > channels {
            if raster.channels == 4 && raster.values.chunks(4).any(|pixel| pixel[3].into() != top) {
                notes.push("its transparent parts were put on white".into());
            }
            raster = reduce(raster, channels);
        }
        let [(columns, left), (rows, above)] = self.frame.windows();
        let raster = raster.resized(self.frame.resized, [columns, rows], self.filter);
        let mut tensor = Tensor::zeros(DType::F32, &self.layout.shape)?;
        let values = tensor.as_mut_slice()?;
        for channel in 0..channels {
            if (raster.width, raster.height) != (width, height) {
                let pad = scale(
                    if channel == 3 { 255.0 } else { self.pad.into() } * (top / 255) as f32,
                    top as f32,
                    channel,
                );
                (0..width * height).for_each(|pixel| values[self.layout.position(pixel, channel)] = pad);
            }
            let source = if self.is_bgr && channel < 3 { 2 - channel } else { channel };
            for (row, pixels) in raster.values.chunks(raster.width * channels).enumerate() {
                for (pixel, colours) in ((above + row) * width + left..).zip(pixels.chunks_exact(channels)) {
                    values[self.layout.position(pixel, channel)] =
                        scale(colours[source].into() as f32, top as f32, channel);
                }
            }
        }
        Ok(tensor)
    }
}

/// Leaves three channels or one. Transparent pixels are blended with white, so that the colours under them do not show.
fn reduce<T: Level>(raster: Raster<T>, channels: usize) -> Raster<T> {
    let (top, mut values) =
        (T::DEFAULT_MAX_VALUE.into(), Vec::with_capacity(raster.width * raster.height * channels));
    for pixel in raster.values.chunks_exact(raster.channels) {
        let alpha = pixel.get(3).map_or(top, |&alpha| alpha.into());
        let on_white = |at: usize| {
            if alpha == top {
                pixel[at].into()
            } else {
                top - ((top - pixel[at].into()) * alpha + top / 2) / top
            }
        };
        let [red, green, blue] = [0, 1, 2].map(on_white);
        match channels {
            // The weights of ITU-R 601, which Pillow and OpenCV use, out of 65,536.
            1 => values.push(T::clamped((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16)),
            _ => values.extend([red, green, blue].map(T::clamped)),
        }
    }
    Raster { values, channels, ..raster }
}
