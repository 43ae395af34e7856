//! Models with test data, as the ONNX Model Zoo and the conformance suite lay them out.

mod archive;
mod sets;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use archive::{Unpacked, is_archive};
use sardonyx_tensor::{Result, bail, err};
pub use sets::{TestSet, find_test_sets, matched_by_count, read_test_set};

use crate::data::Json;
use crate::file::{self, folder_of, read_error};

/// The models and archives at a path: the file itself, or those in a folder and the folders under it.
/// A folder with test data but no model is listed as itself.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.metadata().map_err(|error| read_error(path, &error))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![path.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        // Links can make a circle.
        if !seen.insert(folder.canonicalize().map_err(|error| read_error(&folder, &error))?) {
            continue;
        }
        let (folders, files): (Vec<_>, Vec<_>) = list(&folder)?.into_iter().partition(|entry| entry.is_dir());
        let is_model = |file: &&PathBuf| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("onnx"));
        let models: Vec<_> = files.iter().filter(is_model).cloned().collect();
        let has_test_data = folders.iter().chain(&files).any(|entry| sets::number_of(entry).is_some());
        if has_test_data && models.is_empty() {
            found.push(folder);
        } else if !has_test_data {
            found.extend(files.into_iter().filter(|file| is_archive(file)));
            pending.extend(folders);
        }
        found.extend(models);
    }
    if found.is_empty() {
        let error = err!(Input, "there is no .onnx file or .tar.gz archive in {}", path.display());
        return Err(
            error.with_hint("a folder needs a model, and test_data_set_0/ or test_data_0.npz beside it")
        );
    }
    found.sort();
    Ok(found)
}

/// The `rtol` and `atol` that a `data.json` beside the model states.
pub fn stated_tolerance(model: &Path) -> Result<(Option<f64>, Option<f64>)> {
    let path = folder_of(model).join("data.json");
    if !path.exists() {
        return Ok((None, None));
    }
    let text = String::from_utf8_lossy(&file::read(&path)?).replace('\u{feff}', "");
    let json = Json::parse(&text).map_err(|error| error.at(path.display()))?;
    let limit = |key: &str| match json.get(key) {
        None => Ok(None),
        Some(&Json::Int(value @ 0..)) => Ok(Some(value as f64)),
        Some(&Json::Float(value @ 0.0..)) => Ok(Some(value)),
        Some(_) => bail!(Format, "{}: {key} must be a number that is not negative", path.display()),
    };
    Ok((limit("rtol")?, limit("atol")?))
}

/// A folder's entries, without hidden ones such as the `._*` files of macOS.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| read_error(folder, &error))?.into_iter();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(visible.map(|entry| entry.path()).collect())
}
