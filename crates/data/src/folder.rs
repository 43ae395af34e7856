//! Finds the data files in a folder.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_tensor::{Result, err};
use walkdir::{DirEntry, WalkDir};

use crate::{Format, Medium};

/// The data files in a folder and all below it, in order of name, or else the path itself.
///
/// Hidden files and a Model Zoo test set's outputs are left out. If there are pictures or sounds, so is everything else,
/// such as a list of their labels. It is an error if a folder has no data file.
pub fn data_files(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    Listing::of(path.as_ref(), |_| false).map(|listing| listing.samples)
}

/// The files of a folder that are not hidden.
pub struct Listing {
    pub samples: Vec<PathBuf>,
    pub others: Vec<PathBuf>,
}

impl Listing {
    /// Like [`data_files`], without the files and folders that are `excluded`.
    pub fn of(path: &Path, excluded: impl Fn(&Path) -> bool) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self { samples: vec![path.into()], others: Vec::new() });
        }
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_hidden = name.starts_with('.') || name.starts_with("~$") || name == "__MACOSX";
            entry.depth() == 0
                || !(is_hidden
                    || name.starts_with("output_") && name.ends_with(".pb")
                    || excluded(entry.path()))
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_wanted) {
            match entry {
                Ok(entry) => files.extend((!entry.file_type().is_dir()).then(|| entry.into_path())),
                // A broken link is a sample that cannot be read.
                Err(error) if error.path().is_some_and(|link| link.is_symlink() && !link.exists()) => {
                    files.extend(error.path().map(Path::to_owned))
                }
                Err(error) => return Err(err!(Io, "cannot read {}: {error}", path.display())),
            }
        }
        files.sort_by_cached_key(|file| {
            (file.iter().map(|name| natural_key(&name.to_string_lossy())).collect_vec(), file.clone())
        });
        // An album's cover lies among its sounds, so the more numerous kind is meant.
        let count = |medium| files.iter().filter(|file| Medium::of(file) == medium).count();
        let medium = [Medium::Sound, Medium::Picture]
            .into_iter()
            .max_by_key(|&medium| count(medium))
            .filter(|&medium| count(medium) > 0);
        let is_sample = |file: &PathBuf| {
            medium.map_or(Format::of_extension(file).is_some(), |medium| Medium::of(file) == medium)
        };
        let (samples, others): (Vec<_>, _) = files.into_iter().partition(is_sample);
        if samples.is_empty() {
            return Err(err!(Input, "the folder {} has no samples", path.display())
                .with_hint(format!("use {}", Format::CHOICES)));
        }
        Ok(Self { samples, others })
    }
}

/// A name with each number padded to one width, so that input_10 follows input_9.
fn natural_key(name: &str) -> String {
    let runs = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        .map(String::from_utf8_lossy);
    runs.map(
        |run| if run.starts_with(|c: char| c.is_ascii_digit()) { format!("{run:0>20}") } else { run.into() },
    )
    .collect()
}
