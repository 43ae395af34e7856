use std::path::{Path, PathBuf};

use sardonyx_data::zoo::{self, TestData, Unpacked};
use sardonyx_tensor::{Result, bail, err};

use crate::ModelData;

/// Lists the `.onnx` files and archives at a path: the file itself, or all those under a folder.
///
/// What cannot be checked is listed too, so that it is noticed: a folder that has test data but no model,
/// a broken link, or an archive of another kind. Finding nothing is an error.
pub fn find_models(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    zoo::find(path.as_ref())
}

/// Reads the test data of a Model Zoo folder or `.tar.gz` archive, or that beside an `.onnx` file.
///
/// Both `test_data_set_N/` and the older `test_data_N.npz` are read, and shaped for the model.
pub fn load_test_data(path: impl AsRef<Path>) -> Result<Vec<TestData>> {
    let path = path.as_ref();
    let unpacked = zoo::is_archive(path).then(|| Unpacked::new(path)).transpose()?;
    let mut found = zoo::find(unpacked.as_ref().map_or(path, Unpacked::path))?;
    // A model with test data is meant, whatever else is packed beside it or lies under its folder.
    let is_tested = |path: &PathBuf| zoo::is_model(path) && zoo::find_test_sets(path).is_ok();
    let holds_all =
        |path: &PathBuf| path.parent().is_some_and(|top| found.iter().all(|each| each.starts_with(top)));
    let outermost: Vec<_> = found.iter().filter(|path| holds_all(path) && is_tested(path)).cloned().collect();
    if !outermost.is_empty() {
        found = outermost;
    }
    let [model_path] = &found[..] else {
        let error = err!(Input, "there are {} models in {}", found.len(), path.display());
        return Err(error.with_hint("give the path of the one whose test data you want"));
    };
    if zoo::is_archive(model_path) && unpacked.is_none() {
        return load_test_data(model_path);
    }
    let model = load_found(model_path)?;
    let read = |set: &PathBuf| {
        zoo::read_test_set(set, &model.ir().graph).map_err(|error| error.at(zoo::set_name(set)))
    };
    zoo::find_test_sets(model_path)?.iter().map(read).collect()
}

/// Loads one of the paths that [`find_models`] lists.
pub(crate) fn load_found(path: &Path) -> Result<ModelData> {
    if path.is_dir() {
        bail!(Input, "the folder has test data, but no .onnx file");
    }
    sardonyx_format::load_model(path).map(ModelData::new)
}
