//! What the image processors of transformers and timm do to a picture.
#![cfg_attr(not(feature = "images"), expect(dead_code))]

use std::path::PathBuf;

use sardonyx_tensor::{Result, bail, err};
use serde_json::{Value as Json, json};

use super::{ModelFolder, class_of, count};
use crate::{Filter, Normalization};

/// Sizes are (width, height).
#[derive(Clone, Debug)]
pub(crate) struct PictureRecipe {
    pub source: PathBuf,
    pub resize: Resize,
    pub crop: Option<(usize, usize)>,
    pub rounds_to_even: bool,
    pub filter: Filter,
    pub normalization: Normalization,
    pub is_bgr: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Resize {
    None,
    Exactly((usize, usize)),
    /// The shorter side, unless the longer would then pass its limit.
    Shorter(usize, Option<usize>),
    /// Sides that are multiples of a number, as near to a size as they get.
    Near {
        size: (usize, usize),
        keeps_proportions: bool,
        multiple: usize,
    },
}

/// What a class of image processor does where its file is silent. A class that is not here has steps of its own.
fn defaults(class: &str) -> Option<Json> {
    let square = |side: usize| json!({ "height": side, "width": side });
    let shorter = |side: usize| json!({ "shortest_edge": side });
    let half = [[0.5; 3]; 2];
    let imagenet = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
    let clip = [[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]];
    let (bilinear, bicubic) = (2, 3);
    let (size, crop, resample, [mean, std]) = match class {
        "ViT" => (square(224), None, bilinear, half),
        "DeiT" => (square(256), Some(224), bicubic, half),
        "Beit" | "Siglip" => (square(224), None, bicubic, half),
        "DPT" => (square(384), None, bicubic, half),
        "ConvNext" => (shorter(384), None, bicubic, half),
        "MobileNetV1" | "MobileNetV2" => (shorter(256), Some(224), bilinear, half),
        "MobileViT" => (shorter(224), Some(256), bicubic, half),
        "Bit" | "CLIP" | "ChineseCLIP" => (shorter(224), Some(224), bicubic, clip),
        "Blip" => (square(384), None, bicubic, clip),
        "OwlViT" => (square(768), None, bicubic, clip),
        "Pvt" => (square(224), None, bicubic, imagenet),
        "Segformer" => (square(512), None, bilinear, imagenet),
        "RTDetr" => (square(640), None, bilinear, imagenet),
        "Detr" | "ConditionalDetr" | "DeformableDetr" => {
            (json!({ "shortest_edge": 800, "longest_edge": 1333 }), None, bilinear, imagenet)
        }
        _ => return None,
    };
    Some(json!({
        "do_resize": true, "size": size, "resample": resample, "crop_pct": 0.875,
        "do_center_crop": crop.is_some(), "crop_size": crop.unwrap_or(if class == "OwlViT" { 768 } else { 224 }),
        "do_rescale": true, "rescale_factor": 1.0 / 255.0,
        "do_normalize": !matches!(class, "RTDetr" | "MobileViT"), "image_mean": mean, "image_std": std,
        "do_flip_channel_order": class == "MobileViT",
    }))
}

/// The class that a type of model has, for the oldest files, which name none.
fn class_for(model_type: &str) -> Option<&'static str> {
    Some(match model_type {
        "vit" | "vit_mae" | "vit_msn" | "swin" | "swinv2" => "ViT",
        "convnext" | "convnextv2" | "cvt" | "regnet" | "resnet" => "ConvNext",
        "bit" | "dinov2" => "Bit",
        "beit" | "data2vec-vision" => "Beit",
        "clip" => "CLIP",
        "deit" => "DeiT",
        "detr" => "Detr",
        "dpt" => "DPT",
        "segformer" => "Segformer",
        _ => return None,
    })
}

impl PictureRecipe {
    pub(super) fn find(folder: &ModelFolder) -> Result<Option<Self>> {
        let (source, recipe) =
            match (folder.preprocessor("image_processor")?, folder.config("pretrained_cfg")?) {
                (Some((source, settings)), _) if class_of(&settings) != Some("TimmWrapper") => {
                    (source.clone(), Self::of_transformers(source, &settings, folder))
                }
                (_, Some((source, settings))) => (source.clone(), Self::of_timm(source, &settings)),
                _ => return Ok(None),
            };
        let hint =
            "say how pictures are prepared with --fit and --normalize, which then stand in for that file";
        recipe.map(Some).map_err(|error| error.at(source.display()).with_hint(hint))
    }

    fn of_transformers(source: PathBuf, settings: &Json, folder: &ModelFolder) -> Result<Self> {
        let model_type = folder.config("model_type")?.map(|(_, name)| name).unwrap_or_default();
        let Some(class) = class_of(settings).or(model_type.as_str().and_then(class_for)) else {
            bail!(Unsupported, "it names no image_processor_type")
        };
        let usual = defaults(class)
            .ok_or_else(|| err!(Unsupported, "the steps of the {class} processor are not known"))?;
        let get = |key: &str| settings.get(key).filter(|value| !value.is_null()).unwrap_or(&usual[key]);
        let (is_on, wrong) = (
            |key: &str| get(key) == true,
            |key: &str| err!(Unsupported, "its {key} of {} is not supported", get(key)),
        );
        // Padding to the largest picture of a batch does nothing to one picture.
        if let Some(key) =
            ["pad_size", "size_divisor"].into_iter().find(|key| is_on("do_pad") && !get(key).is_null())
        {
            return Err(wrong(key));
        }
        let (size, limit) = (get("size"), count(get("max_size")).or(count(&usual["size"]["longest_edge"])));
        let mut resize = match (count(size), count(&size["shortest_edge"])) {
            _ if !is_on("do_resize") => Resize::None,
            (Some(side), _) if usual["size"]["height"].is_null() => Resize::Shorter(side, limit),
            (_, Some(side)) => Resize::Shorter(side, count(&size["longest_edge"])),
            _ => Resize::Exactly(both_sides(size).ok_or_else(|| wrong("size"))?),
        };
        let mut crop = is_on("do_center_crop")
            .then(|| both_sides(get("crop_size")).ok_or_else(|| wrong("crop_size")))
            .transpose()?;
        match (class, resize) {
            ("ConvNext", Resize::Shorter(side @ 384.., _)) => resize = Resize::Exactly((side, side)),
            ("ConvNext", Resize::Shorter(side, _)) => {
                (resize, crop) =
                    (Resize::Shorter(before_crop(side, get("crop_pct"))?, None), Some((side, side)));
            }
            ("DPT", Resize::Exactly(size)) => {
                let multiple = count(get("ensure_multiple_of")).unwrap_or(1);
                resize = Resize::Near { size, keeps_proportions: is_on("keep_aspect_ratio"), multiple };
            }
            _ => {}
        }
        let filter = match get("resample").as_u64() {
            Some(0) => Filter::Nearest,
            Some(1) => Filter::Lanczos,
            Some(2) => Filter::Bilinear,
            Some(3) => Filter::Bicubic,
            _ => return Err(wrong("resample")),
        };
        let factor = if is_on("do_rescale") {
            get("rescale_factor").as_f64().ok_or_else(|| wrong("rescale_factor"))?
        } else {
            1.0
        };
        let (mean, std) = if is_on("do_normalize") && class != "MobileViT" {
            (get("image_mean"), get("image_std"))
        } else {
            (&json!(0), &json!(1))
        };
        let normalization = normalization(mean, std, 255.0 * factor)?;
        Ok(Self {
            source,
            resize,
            crop,
            rounds_to_even: false,
            filter,
            normalization,
            is_bgr: is_on("do_flip_channel_order"),
        })
    }

    fn of_timm(source: PathBuf, settings: &Json) -> Result<Self> {
        let sides = both_sides(&json!([settings["input_size"][1], settings["input_size"][2]]))
            .filter(|(width, height)| width == height);
        let Some((side, _)) = sides else { bail!(Unsupported, "its input_size is not that of a square") };
        let larger = before_crop(side, settings.get("crop_pct").unwrap_or(&json!(0.875)))?;
        let resize = match settings["crop_mode"].as_str().unwrap_or("center") {
            "center" => Resize::Shorter(larger, None),
            "squash" => Resize::Exactly((larger, larger)),
            other => bail!(Unsupported, "its crop_mode of {other:?} is not supported"),
        };
        let filter = settings["interpolation"].as_str().unwrap_or("bicubic").parse()?;
        let normalization = normalization(&settings["mean"], &settings["std"], 1.0)?;
        Ok(Self {
            source,
            resize,
            crop: Some((side, side)),
            rounds_to_even: true,
            filter,
            normalization,
            is_bgr: false,
        })
    }
}

/// Reads `224`, `[height, width]` or `{"height": .., "width": ..}`.
fn both_sides(size: &Json) -> Option<(usize, usize)> {
    let side = |key: &str, index: usize| count(size).or(count(&size[key])).or(count(&size[index]));
    side("width", 1).zip(side("height", 0))
}

fn before_crop(side: usize, share: &Json) -> Result<usize> {
    let share = share
        .as_f64()
        .filter(|&share| share > 0.01)
        .ok_or_else(|| err!(Format, "its crop_pct of {share} is no share"))?;
    Ok((side as f64 / share) as usize)
}

/// The same scaling for values from 0 to 1, of statistics for values from 0 to `white`.
fn normalization(mean: &Json, std: &Json, white: f64) -> Result<Normalization> {
    let numbers = |json: &Json| -> Vec<f32> {
        let items = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
        items.iter().map(|item| (item.as_f64().unwrap_or(f64::NAN) / white) as f32).collect()
    };
    Normalization::new(&numbers(mean), &numbers(std))
}
