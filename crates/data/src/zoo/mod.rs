//! Models with test data, as the ONNX Model Zoo and the conformance suite lay them out.

mod archive;
mod sets;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use archive::{Unpacked, is_archive};
pub use sardonyx_format::file::is_model;
use sardonyx_tensor::{Result, bail, err};
pub use sets::{TestData, find_test_sets, matched_by_count, read_test_set, set_name};

use crate::read_json;
use sardonyx_format::file::{folder_of, read_error};

/// The models and archives at a path: the file itself, or those in a folder and the folders under it.
/// What cannot be checked is listed too, so that it fails: a folder with test data but no model, a broken
/// link, and a model or archive of a kind that is not read.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.metadata().map_err(|error| read_error(path, &error))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![path.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        // Symbolic links can form a cycle.
        if !seen.insert(folder.canonicalize().map_err(|error| read_error(&folder, &error))?) {
            continue;
        }
        let (folders, files): (Vec<_>, Vec<_>) = list(&folder)?.into_iter().partition(|entry| entry.is_dir());
        let (models, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_model(file));
        if models.is_empty() && folders.iter().chain(&files).any(|entry| sets::is_test_set(entry)) {
            found.push(folder);
        }
        let may_hold_model = |file: &PathBuf| is_archive(file) || is_unread_kind(file) || !file.exists();
        found.extend(files.into_iter().filter(may_hold_model));
        pending.extend(folders);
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

fn is_unread_kind(file: &Path) -> bool {
    const ENDINGS: [&str; 9] =
        [".zip", ".7z", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".onnx.gz", ".ort"];
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The `rtol` and `atol` that a `data.json` beside the model states.
pub fn stated_tolerance(model: &Path) -> Result<(Option<f64>, Option<f64>)> {
    let path = folder_of(model).join("data.json");
    if !path.exists() {
        return Ok((None, None));
    }
    let json = read_json(&path)?;
    let limit = |key: &str| match json.get(key).map(serde_json::Value::as_f64) {
        None => Ok(None),
        Some(Some(value @ 0.0..)) => Ok(Some(value)),
        Some(_) => bail!(Format, "{}: {key} must be a number that is not negative", path.display()),
    };
    Ok((limit("rtol")?, limit("atol")?))
}

/// A folder's entries, without `.git` and the `._` files in which macOS keeps attributes.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| read_error(folder, &error))?.into_iter();
    let is_copy = |name: &[u8]| name == b".git" || name.starts_with(b"._");
    Ok(entries
        .filter(|entry| !is_copy(entry.file_name().as_encoded_bytes()))
        .map(|entry| entry.path())
        .collect())
}
