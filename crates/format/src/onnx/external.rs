//! Resolves the locations of a model's external data, and refuses any outside the model's folder.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::packing::{packed_len, unpack};
use crate::file::{folder_of, read_error};
use crate::identify::{HEAD, identify};
use crate::open_file::OpenFile;
use crate::wire::Span;

/// How many data files stay open. Some models have a file for each weight, and descriptors are limited.
const MAX_OPEN_FILES: usize = 64;

/// Where a model's external data is, if not in files beside it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    folder: Option<PathBuf>,
    files: HashMap<String, Arc<Vec<u8>>>,
    weights: HashMap<String, Tensor>,
    fetch: Option<Fetch>,
}

/// Puts a data file in place, given its location.
#[derive(Clone)]
struct Fetch(Arc<FetchFn>);

type FetchFn = dyn Fn(&str) -> Result<()> + Send + Sync;

impl std::fmt::Debug for Fetch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl LoadOptions {
    /// The data files are beside the model's file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder that holds the data files of a model that is decoded from bytes.
    pub fn data_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// The contents of the data file that the model knows by this name.
    pub fn data_file(mut self, name: &str, bytes: Vec<u8>) -> Self {
        self.files.insert(name.trim_start_matches("./").into(), bytes.into());
        self
    }

    /// The value of the external weight of this name, which must have the weight's type and shape.
    pub fn weight(mut self, name: &str, tensor: Tensor) -> Self {
        self.weights.insert(name.into(), tensor);
        self
    }

    /// Calls `fetch` with the location of each data file, before that is opened.
    #[doc(hidden)]
    pub fn fetch_data(mut self, fetch: impl Fn(&str) -> Result<()> + Send + Sync + 'static) -> Self {
        self.fetch = Some(Fetch(Arc::new(fetch)));
        self
    }
}

/// The external data of one model.
#[derive(Default)]
pub(super) struct ExternalData {
    /// `None` for a model that was loaded from bytes.
    model: Option<PathBuf>,
    options: LoadOptions,
    files: HashMap<String, Arc<OpenFile>>,
}

impl ExternalData {
    pub fn new(model: Option<&Path>, options: &LoadOptions) -> Self {
        Self { model: model.map(Path::to_owned), options: options.clone(), files: HashMap::new() }
    }

    /// An external tensor, if the caller has supplied it or its file.
    pub fn supplied(
        &self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        entries: &[(String, String)],
    ) -> Result<Option<Tensor>> {
        if let Some(given) = self.options.weights.get(name) {
            if (given.dtype(), given.shape()) != (dtype, shape) {
                bail!(
                    Input,
                    "it is {dtype}{shape:?}, but {}{:?} was given for it",
                    given.dtype(),
                    given.shape()
                );
            }
            return Ok(Some(given.clone()));
        }
        let (location, offset, len) = place(entries, packed_len(dtype, shape.iter().product()))?;
        let Some(file) = self.options.files.get(location.trim_start_matches("./")) else { return Ok(None) };
        match offset.checked_add(len).filter(|&end| end <= file.len() as u64) {
            Some(end) => unpack(dtype, shape, &file[offset as usize..end as usize]).map(Some),
            None => {
                bail!(Input, "its {len} bytes at offset {offset} lie past the end of the given {location:?}")
            }
        }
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
        let (location, offset, len) = place(entries, needed)?;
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
        self.options.fetch.iter().try_for_each(|fetch| fetch.0(location))?;
        let folders = match (&self.model, &self.options.folder) {
            (Some(model), _) => [folder_of(model).to_owned(), folder_of(&real(model)?).to_owned()],
            (None, Some(folder)) => [folder.clone(), real(folder)?],
            (None, None) => {
                let error = err!(Input, "its data is in the file {location:?}, but the model has no folder");
                return Err(error.with_hint("load the model from its path"));
            }
        };
        let mut file = OpenFile::open(&resolve(&folders, location)?)?;
        if self.files.len() >= MAX_OPEN_FILES {
            file.release();
        }
        let file = Arc::new(file);
        self.files.insert(location.to_owned(), file.clone());
        Ok(file)
    }
}

/// The file, offset and length that a tensor's `external_data` names.
fn place(entries: &[(String, String)], needed: u64) -> Result<(&str, u64, u64)> {
    let entry = |key: &str| entries.iter().rfind(|entry| entry.0 == key).map(|entry| entry.1.as_str());
    let number = |key: &str, default: u64| match entry(key) {
        None => Ok(default),
        Some(text) => text.parse().map_err(|_| err!(Format, "its external {key} {text:?} is no size")),
    };
    let location =
        entry("location").ok_or_else(|| err!(Format, "its data is external, but has no location"))?;
    Ok((location, number("offset", 0)?, number("length", needed)?))
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| read_error(path, &error))
}

/// The real paths that a location leads to, from the model's folder as given and as resolved.
pub(super) fn candidates(model: &Path, location: &str) -> impl Iterator<Item = PathBuf> {
    let models = [model.to_owned()].into_iter().chain(model.canonicalize());
    models.flat_map(move |model| folder_of(&model).join(location).canonicalize())
}

/// The real path of a location, which must lie under the model's folder as given or as resolved:
/// in the Hugging Face cache, the model and its data are both links into one folder of blobs.
fn resolve(folders: &[PathBuf; 2], location: &str) -> Result<PathBuf> {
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
    let Some(path) = folders.iter().find_map(|folder| folder.join(location).canonicalize().ok()) else {
        let error = err!(Io, "its data file {location:?} is missing from {}", folders[0].display());
        return Err(error.with_hint("this model keeps its weights in a second file: put that beside it"));
    };
    if !path.starts_with(real(&folders[0])?) && !path.starts_with(&folders[1]) {
        return Err(outside());
    }
    if !path.is_file() {
        bail!(Format, "its data location {location:?} is not a file");
    }
    Ok(path)
}
