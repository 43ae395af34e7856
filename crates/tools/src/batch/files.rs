//! The files of a job, in order.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_data::{Listing, Medium};
use sardonyx_graph::wording::counted;
use sardonyx_tensor::Result;

pub(super) struct SampleFile {
    pub path: PathBuf,
    /// What its result is called in a folder of results: its path below the folder that was given, without its extension.
    pub stem: PathBuf,
}

/// Lists the folders among the paths. An earlier job's `results` are no samples, and nor are pictures or sounds in a job
/// that `has_columns`.
pub(super) fn list(
    paths: &[PathBuf],
    results: Option<&Path>,
    has_columns: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<SampleFile>> {
    let results = results.and_then(|results| results.canonicalize().ok());
    let is_result = |path: &Path| {
        results.as_ref().is_some_and(|results| {
            path.file_name() == results.file_name() && path.canonicalize().is_ok_and(|path| path == *results)
        })
    };
    let mut files = Vec::new();
    for root in paths {
        let Listing { samples, others } = Listing::of(root, |path| {
            is_result(path) || has_columns && matches!(Medium::of(path), Medium::Picture | Medium::Sound)
        })?;
        if let Some(first) = others.first() {
            notes.push(format!(
                "{}: left out {} of other kinds, such as {}",
                root.display(),
                counted(others.len(), "file"),
                first.display()
            ));
        }
        // Several folders may hold files of one name, so each keeps its own.
        let base = if root.is_dir() && (paths.len() == 1 || root.file_name().is_none()) {
            root
        } else {
            root.parent().unwrap_or(root)
        };
        files.extend(
            samples
                .into_iter()
                .map(|path| SampleFile { stem: path.strip_prefix(base).unwrap_or(&path).into(), path }),
        );
    }
    // cat.jpg and cat.png keep their extensions.
    let folded = |stem: &Path| stem.with_extension(OsStr::new("")).to_string_lossy().to_lowercase();
    let counts = files.iter().counts_by(|file| folded(&file.stem));
    for file in files.iter_mut().filter(|file| counts[&folded(&file.stem)] == 1) {
        file.stem.set_extension("");
    }
    Ok(files)
}
