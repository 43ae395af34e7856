//! What a model's folder says of its sound.
#![cfg_attr(not(feature = "sound"), expect(dead_code))]

use sardonyx_tensor::Result;

use super::{ModelFolder, class_of, count};
use crate::read_json;

#[derive(Clone, Debug, Default)]
pub(crate) struct SoundRecipe {
    pub rate: Option<u32>,
    pub features: Features,
}

/// What the model takes.
#[derive(Clone, Debug, Default)]
pub(crate) enum Features {
    #[default]
    Waveform,
    /// The waveform with a mean of 0 and a variance of 1.
    Standardized,
    /// Whisper's spectrogram of a clip that is padded to so many seconds.
    LogMel { bins: usize, window: usize, hop: usize, seconds: usize },
    /// The work of this class of feature extractor.
    Unknown(String),
}

impl SoundRecipe {
    pub(super) fn find(folder: &ModelFolder) -> Result<Self> {
        let settings =
            folder.preprocessor("feature_extractor")?.map(|(_, settings)| settings).unwrap_or_default();
        let setting = |key: &str, usual: usize| count(&settings[key]).unwrap_or(usual);
        let features = match (class_of(&settings), settings["do_normalize"].as_bool()) {
            (Some("Wav2Vec2"), None) | (Some("Wav2Vec2") | None, Some(true)) => Features::Standardized,
            (Some("Wav2Vec2") | None, _) => Features::Waveform,
            (Some("Whisper"), _) => Features::LogMel {
                bins: setting("feature_size", 80),
                window: setting("n_fft", 400),
                hop: setting("hop_length", 160),
                seconds: setting("chunk_length", 30),
            },
            (Some(class), _) => Features::Unknown(class.into()),
        };
        // A Piper voice has its settings in MODEL.onnx.json.
        let voice =
            folder.model.file_name().and_then(|name| folder.find(&format!("{}.json", name.to_str()?)));
        let rate = match (count(&settings["sampling_rate"]), voice) {
            (Some(rate), _) => Some(rate),
            (None, Some(voice)) => count(&read_json(&voice)?["audio"]["sample_rate"]),
            (None, None) => folder.config("sampling_rate")?.and_then(|(_, rate)| count(&rate)),
        };
        Ok(Self { rate: rate.map(|rate| rate as u32), features })
    }
}
