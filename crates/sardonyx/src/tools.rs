//! Puts the functions of `sardonyx-tools` in terms of [`Model`].

use std::ops::{Deref, DerefMut};
#[cfg(feature = "tokenizers")]
use std::path::Path;

#[cfg(feature = "tokenizers")]
use sardonyx_tools::tokenizer::{self, TokenizerOptions};

use crate::{Diff, DiffOptions, Model, Result, TrainOptions, Value};

impl Model {
    /// What differs in interface, opsets, nodes and weights, in subgraphs and functions too.
    ///
    /// The order of nodes, the names of inner values, descriptions and metadata do not count. Weights are
    /// read one pair at a time.
    pub fn diff(&self, other: &Model) -> Result<Diff> {
        self.diff_with(other, &DiffOptions::new())
    }

    /// Like [`diff`](Self::diff), with tolerances, or with inputs to find the first value at which they diverge.
    ///
    /// ```
    /// use sardonyx::{DiffOptions, Model, Tensor};
    ///
    /// # std::env::set_current_dir("../..").unwrap();
    /// let (old, new) = (Model::load("examples/digits.onnx")?, Model::load("examples/digits.onnx")?);
    /// let image = Tensor::new(&[1, 1, 8, 8], vec![0.5f32; 64])?;
    /// let diff = old.diff_with(&new, &DiffOptions::new().inputs([("image", image)]))?;
    /// assert!(diff.is_same(), "{diff}");
    /// # Ok::<(), sardonyx::Error>(())
    /// ```
    pub fn diff_with(&self, other: &Model, options: &DiffOptions) -> Result<Diff> {
        sardonyx_tools::diff(self, other, options)
    }
}

/// Trains some or all of a model's weights. The rest of the model runs as fast as in a [`Session`](crate::Session).
///
/// ```no_run
/// use sardonyx::{Loss, Model, TrainOptions, Trainer};
///
/// let options = TrainOptions::new(Loss::CrossEntropy).new_head(5).epochs(3).validation(0.1);
/// let mut trainer = Trainer::new(&Model::load("resnet18.onnx")?, &options)?;
/// trainer.fit_file("flowers.npz", |_| Ok(()))?;
/// trainer.model()?.save("flowers.onnx")?;
/// # Ok::<(), sardonyx::Error>(())
/// ```
#[derive(Debug)]
pub struct Trainer(sardonyx_tools::Trainer);

impl Trainer {
    /// Adds the loss and its gradients to the model, and reads a checkpoint that is to be resumed.
    pub fn new(model: &Model, options: &TrainOptions) -> Result<Self> {
        sardonyx_tools::Trainer::new(model, options).map(Self)
    }

    /// The model with the weights as they are now. Its inputs and outputs are the original's, but for a new head.
    pub fn model(&self) -> Result<Model> {
        self.0.trained_model().map(Model)
    }
}

impl Deref for Trainer {
    type Target = sardonyx_tools::Trainer;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Trainer {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A model from the strings `text` to padded `input_ids`, `attention_mask` and `token_type_ids`, made of a
/// Hugging Face `tokenizer.json` or the folder that holds it. The settings beside that file, such as
/// `tokenizer_config.json`, apply as they do in transformers.
///
/// The vocabulary is inside the model. Its operator is our own, so it **runs in sardonyx only**.
#[cfg(feature = "tokenizers")]
pub fn tokenizer(path: impl AsRef<Path>) -> Result<Model> {
    tokenizer_with(path, &TokenizerOptions::new())
}

/// Like [`tokenizer()`], with a choice of pairs, truncation and padding.
#[cfg(feature = "tokenizers")]
pub fn tokenizer_with(path: impl AsRef<Path>, options: &TokenizerOptions) -> Result<Model> {
    tokenizer::from_path(path, options).map(Model)
}

/// Like [`tokenizer_with`], from the contents of a `tokenizer.json` alone.
#[cfg(feature = "tokenizers")]
pub fn tokenizer_from_bytes(json: impl AsRef<[u8]>, options: &TokenizerOptions) -> Result<Model> {
    tokenizer::from_bytes(json, options).map(Model)
}

/// A value as JSON text: nested lists for a tensor, a list for a sequence, and an object for a map.
///
/// NaN and the infinities, which JSON lacks, become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
pub fn to_json(value: &Value) -> Result<String> {
    sardonyx_data::to_json(value).map(|json| json.to_string())
}
