//! Finds the data files in a folder.

use std::path::{Path, PathBuf};

use sardonyx_tensor::{Result, err};
use walkdir::{DirEntry, WalkDir};

use crate::Format;

/// The data files in a folder and all below it, in order of name, or else the path itself.
///
/// Hidden files and a Model Zoo test set's outputs are left out. If there are pictures, so is everything else, such as a
/// list of their labels. It is an error if a folder has no data file.
pub fn data_files(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let path = path.as_ref();
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.')
                || name == "__MACOSX"
                || name.starts_with("output_") && name.ends_with(".pb"))
    };
    // Shorter names come first, so that input_10 follows input_9.
    let order = |entry: &DirEntry| (entry.file_name().len(), entry.file_name().to_owned());
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_key(order).into_iter().filter_entry(is_wanted)
    {
        let entry = entry.map_err(|error| err!(Io, "cannot read {}: {error}", path.display()))?;
        files.extend(
            Format::of_extension(entry.path())
                .filter(|_| !entry.file_type().is_dir())
                .map(|format| (format, entry.into_path())),
        );
    }
    let has_pictures = files.iter().any(|(format, _)| *format == Format::Image);
    files.retain(|(format, _)| !has_pictures || *format == Format::Image);
    if files.is_empty() {
        return Err(err!(Input, "the folder {} has no samples", path.display())
            .with_hint(format!("use {}", Format::CHOICES)));
    }
    Ok(files.into_iter().map(|(_, path)| path).collect())
}
