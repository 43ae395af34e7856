//! Finds the one model in a folder or a repository.

use std::path::{Path, PathBuf};

use sardonyx_graph::wording::its;
use sardonyx_tensor::{Result, err};

use crate::file::is_model;

/// The model in a folder or in its subfolder `onnx`. Any other path is returned as it is.
pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let names_in = |prefix: &'static str| {
        let entries = path
            .join(prefix)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| !entry.path().is_dir());
        entries.filter_map(move |entry| {
            Some(format!("{prefix}{}", entry.file_name().to_str().filter(|name| !name.starts_with('.'))?))
        })
    };
    let names: Vec<String> = names_in("").chain(names_in("onnx/")).collect();
    let chosen = choose_model(&names)
        .map_err(|error| error.at(format_args!("cannot load the folder {}", path.display())))?;
    Ok(path.join(chosen))
}

/// The only model among these relative paths, or else `model.onnx` among variants such as `model_quantized.onnx`.
pub fn choose_model(names: &[String]) -> Result<&str> {
    let mut models: Vec<&str> =
        names.iter().map(String::as_str).filter(|name| is_model(Path::new(name))).collect();
    models.sort_unstable();
    let are_variants =
        models.iter().all(|name| name.rsplit('/').next().is_some_and(|name| name.contains("model")));
    let usual =
        ["model.onnx", "onnx/model.onnx"].into_iter().find(|name| are_variants && models.contains(name));
    match (&models[..], usual) {
        (&[only], _) | (_, Some(only)) => Ok(only),
        ([], _) => Err(err!(Io, "it has no .onnx file")),
        (_, None) => Err(err!(Input, "it has {} models", models.len())
            .with_detail(its("models", &models))
            .with_hint(format!("name one, by adding /{}", models[0]))),
    }
}
