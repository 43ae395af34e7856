//! Finds the data files that other models on disk need, so that a save does not overwrite them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::external::candidates;
use super::tensors::Decoder;
use crate::file::{folder_of, is_model};
use crate::open_file::OpenFile;
use crate::wire::Reader;

/// The canonical paths of the data files that a model refers to. A file that is not a model gives none.
pub(super) fn data_files_of(model: &Path) -> Vec<PathBuf> {
    let Some(Ok(file)) = model.is_file().then(|| OpenFile::open_briefly(model).map(Arc::new)) else {
        return Vec::new();
    };
    // Every writer begins with the IR version.
    let mut first = [0];
    if file.read_at(0, &mut first).is_err() || first != [0x08] {
        return Vec::new();
    }
    let mut decoder = Decoder { locations: Some(HashSet::new()), ..Decoder::default() };
    // A model that is damaged further on still needs what it has named so far.
    _ = decoder.model(&mut Reader::of_file(&file));
    decoder.locations.iter().flatten().flat_map(|location| candidates(model, location)).collect()
}

/// The real paths of the data files that models other than the one at `path` name.
///
/// Data lies in its model's folder or under it, so such a model is beside `path` or above it. Beside it,
/// any file is looked at, because a backup such as `model.onnx.bak` needs its data too.
pub(super) fn data_files_of_others(path: &Path) -> HashSet<PathBuf> {
    let Ok(folder) = folder_of(path).canonicalize() else { return HashSet::new() };
    let own = folder.join(path.file_name().unwrap_or_default());
    let entries = folder.ancestors().flat_map(Path::read_dir).flatten().flatten().map(|entry| entry.path());
    let may_be_model = |file: &PathBuf| file.parent() == Some(&folder) || is_model(file);
    // A symbolic link to the model will lead to the new model, so it does not need the old data.
    let is_other = |file: &PathBuf| *file != own && file.canonicalize().is_ok_and(|real| real != own);
    entries.filter(may_be_model).filter(is_other).flat_map(|file| data_files_of(&file)).collect()
}
