//! From what a user calls a model to its file.

use std::path::{Path, PathBuf};

use crate::Result;

/// The `.onnx` file of a model: the path itself, the one model in a folder, or that of `hf://OWNER/NAME[@REVISION][/FILE]`.
///
/// A model of the Hugging Face Hub is downloaded into the hub's usual cache, with its external data, settings and
/// tokenizer. [`Model::load`](crate::Model::load) does all this too.
pub fn locate_model(model: impl AsRef<Path>) -> Result<PathBuf> {
    locate_model_with(model, |_, _, _| ())
}

/// Like [`locate_model`]. During a download, `watch` hears a file's name, how many of its bytes have come, and how many
/// it has.
pub fn locate_model_with(
    model: impl AsRef<Path>,
    watch: impl Fn(&str, u64, Option<u64>) + Send + Sync + 'static,
) -> Result<PathBuf> {
    let path = model.as_ref();
    #[cfg(feature = "hub")]
    if let Some(address) = sardonyx_hub::Address::of(path) {
        return sardonyx_hub::download(&address?, std::sync::Arc::new(watch));
    }
    #[cfg(not(feature = "hub"))]
    if let (Some(address), _) = (path.to_str().filter(|path| path.starts_with("hf://")), watch) {
        let error =
            sardonyx_tensor::err!(Unsupported, "cannot load {address}: this build has no client for the hub");
        return Err(error.with_hint("turn on the cargo feature `hub`"));
    }
    sardonyx_format::model_folder::model_file(path)
}
