//! The files beside a model that say how its inputs are made and what its outputs mean, as Hugging Face lays them out.

mod pictures;
mod sound;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use pictures::PictureRecipe;
#[cfg(feature = "images")]
pub(crate) use pictures::Resize;
use sardonyx_format::file::folder_of;
use sardonyx_tensor::{Result, err};
use serde_json::Value as Json;
#[cfg(feature = "sound")]
pub(crate) use sound::Features;
pub(crate) use sound::SoundRecipe;

use crate::read_json;

/// The folder of a model. Each of its files is read when a sample first needs it.
#[derive(Debug)]
pub struct ModelFolder {
    model: PathBuf,
    #[cfg_attr(not(feature = "images"), expect(dead_code))]
    pictures: OnceLock<Result<Option<PictureRecipe>>>,
    sound: OnceLock<Result<SoundRecipe>>,
}

impl ModelFolder {
    pub fn of(model_file: &Path) -> Self {
        Self { model: model_file.into(), pictures: OnceLock::new(), sound: OnceLock::new() }
    }

    /// A file of this name beside the model, or above it if the model is in a folder named `onnx`.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let own = self.model.parent()?;
        let above = own.ends_with("onnx").then(|| folder_of(own));
        [Some(own), above]
            .into_iter()
            .flatten()
            .map(|folder| folder.join(name))
            .find(|path| path.symlink_metadata().is_ok())
    }

    /// The `config.json`, if it has the names of classes.
    pub fn labels(&self) -> Option<PathBuf> {
        self.config_with("id2label")
    }

    /// The rate of the sound that the model takes or gives, if the folder states it.
    pub fn sample_rate(&self) -> Result<Option<u32>> {
        Ok(self.sound_recipe()?.rate)
    }

    #[cfg(feature = "images")]
    pub(crate) fn picture_recipe(&self) -> Result<Option<PictureRecipe>> {
        self.pictures.get_or_init(|| PictureRecipe::find(self)).clone()
    }

    pub(crate) fn sound_recipe(&self) -> Result<SoundRecipe> {
        self.sound.get_or_init(|| SoundRecipe::find(self)).clone()
    }

    /// Any program may have a `config.json`, so one that does not mention the key is none of ours, even if it is broken.
    fn config_with(&self, key: &str) -> Option<PathBuf> {
        let mentions =
            |bytes: Vec<u8>| memchr::memmem::find(&bytes, format!("\"{key}\"").as_bytes()).is_some();
        self.find("config.json")
            .filter(|path| path.is_file() && sardonyx_format::file::read(path).is_ok_and(mentions))
    }

    fn config(&self, key: &str) -> Result<Option<(PathBuf, Json)>> {
        self.config_with(key).map(|path| read_json(&path).map(|json| (path, json[key].clone()))).transpose()
    }

    /// The settings of the preprocessor, which newer versions of transformers put under `part` of `processor_config.json`.
    fn preprocessor(&self, part: &str) -> Result<Option<(PathBuf, Json)>> {
        let read = |name| self.find(name).map(|path| read_json(&path).map(|json| (path, json))).transpose();
        let nested = read("processor_config.json")?.map(|(path, json)| (path, json[part].clone()));
        match nested
            .filter(|(_, json)| json.is_object())
            .map_or_else(|| read("preprocessor_config.json"), |found| Ok(Some(found)))?
        {
            Some((path, json)) if !json.is_object() => {
                Err(err!(Format, "{} is not a JSON object", path.display()))
            }
            found => Ok(found),
        }
    }
}

/// The class of a preprocessor, without the endings that all of them have.
fn class_of(settings: &Json) -> Option<&str> {
    let name = settings["image_processor_type"].as_str().or(settings["feature_extractor_type"].as_str())?;
    Some(
        ["Fast", "Pil", "ImageProcessor", "FeatureExtractor"]
            .iter()
            .fold(name, |name, end| name.trim_end_matches(end)),
    )
}

/// A setting that is a whole number from 1 up.
fn count(json: &Json) -> Option<usize> {
    json.as_f64()
        .filter(|&value| value.fract() == 0.0 && (1.0..1e9).contains(&value))
        .map(|value| value as usize)
}
