//! Resolves the locations of a model's external data, and refuses any outside the model's folder.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sardonyx_tensor::{Result, bail, err};

use crate::file::{folder_of, read_error};
use crate::identify::{HEAD, identify};
use crate::open_file::OpenFile;
use crate::wire::Span;

/// How many data files stay open. Some models have a file for each weight, and descriptors are limited.
const MAX_OPEN_FILES: usize = 64;

/// The external data of one model.
#[derive(Default)]
pub(super) struct ExternalData {
    /// `None` for a model that was loaded from bytes.
    model: Option<PathBuf>,
    files: HashMap<String, Arc<OpenFile>>,
}

impl ExternalData {
    pub fn beside(model: &Path) -> Self {
        Self { model: Some(model.to_owned()), files: HashMap::new() }
    }

    /// Whether any data file has been opened.
    pub fn is_used(&self) -> bool {
        !self.files.is_empty()
    }

    /// The data files that have been opened.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.model.iter().flat_map(|model| self.files.keys().map(|location| folder_of(model).join(location)))
    }

    /// The place that a tensor's `external_data` names. Without a length, it is `needed` bytes long.
    pub fn locate(&mut self, entries: &[(String, String)], needed: u64) -> Result<(Arc<OpenFile>, Span)> {
        let entry = |key: &str| entries.iter().rfind(|entry| entry.0 == key).map(|entry| entry.1.as_str());
        let number = |key: &str, default: u64| match entry(key) {
            None => Ok(default),
            Some(text) => text.parse().map_err(|_| err!(Format, "its external {key} {text:?} is no size")),
        };
        let Some(location) = entry("location") else {
            bail!(Format, "its data is external, but has no location");
        };
        let (offset, len) = (number("offset", 0)?, number("length", needed)?);
        let file = match self.files.get(location) {
            Some(file) => file.clone(),
            None => self.open(location)?,
        };
        if let Some(end) = offset.checked_add(len).filter(|&end| end <= file.len()) {
            return Ok((file, offset..end));
        }
        let mut head = vec![0; file.len().min(HEAD as u64) as usize];
        file.read_at(0, &mut head)?;
        let error = err!(
            Format,
            "its {len} bytes at offset {offset} lie past the end of {location:?}, which has {}",
            file.len()
        );
        Err(
            match identify(&head).filter(|_| file.len() < HEAD as u64).map(|found| (found.what, found.hint)) {
                Some((what, Some(hint))) => error.with_detail(format!("that file is {what}")).with_hint(hint),
                _ => error.with_hint("the data file is cut off, or belongs to another version of the model"),
            },
        )
    }

    fn open(&mut self, location: &str) -> Result<Arc<OpenFile>> {
        let Some(model) = &self.model else {
            let error = err!(Input, "its data is in the file {location:?}, but the model has no folder");
            return Err(error.with_hint("load the model from its path"));
        };
        let mut file = OpenFile::open(&resolve(model, location)?)?;
        if self.files.len() >= MAX_OPEN_FILES {
            file.release();
        }
        let file = Arc::new(file);
        self.files.insert(location.to_owned(), file.clone());
        Ok(file)
    }
}

/// The real paths that a location leads to, from the model's folder as given and as resolved.
pub(super) fn candidates(model: &Path, location: &str) -> impl Iterator<Item = PathBuf> {
    let models = [model.to_owned()].into_iter().chain(model.canonicalize());
    models.flat_map(move |model| folder_of(&model).join(location).canonicalize())
}

/// The real path of a location, which must lie under the model's folder as given or as resolved:
/// in the Hugging Face cache, the model and its data are both links into one folder of blobs.
fn resolve(model: &Path, location: &str) -> Result<PathBuf> {
    let outside = || {
        err!(Format, "its data file {location:?} lies outside the model's folder").with_hint(
            "external data must be in the model's folder or under it, also when links are followed",
        )
    };
    let mut depth = 0usize;
    for component in Path::new(location).components() {
        depth = match component {
            Component::Normal(_) => depth + 1,
            Component::CurDir => depth,
            Component::ParentDir => depth.checked_sub(1).ok_or_else(outside)?,
            Component::RootDir | Component::Prefix(_) => return Err(outside()),
        };
    }
    let real = |path: &Path| path.canonicalize().map_err(|error| read_error(path, &error));
    let real_model = real(model)?;
    let folders = [folder_of(model), folder_of(&real_model)];
    let Some(path) = candidates(model, location).next() else {
        let error = err!(Io, "its data file {location:?} is missing from {}", folders[0].display());
        return Err(error.with_hint("this model keeps its weights in a second file: put that beside it"));
    };
    if !path.starts_with(real(folders[0])?) && !path.starts_with(folders[1]) {
        return Err(outside());
    }
    if !path.is_file() {
        bail!(Format, "its data location {location:?} is not a file");
    }
    Ok(path)
}
