//! Saves a model, and its external data.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sardonyx_graph::{Model, Weight};
use sardonyx_tensor::{Result, err};

use super::encode::Encoder;
use super::neighbours::{data_files_of, data_files_of_others};
use super::packing::pack;
use crate::access::Access;
use crate::atomic::{self, Sink, Staged};
use crate::file::{folder_of, write_error};
use crate::temporary::{Temporary, Uninterrupted};
use crate::wire::Writer;

/// The largest message that other protobuf readers accept.
const MAX_MESSAGE: u64 = i32::MAX as u64;

/// How `Model::save_with` writes a model.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    external_data: Option<bool>,
}

impl SaveOptions {
    /// What `Model::save` does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the weights go to a second file, which has `.data` added to the model's name. If another
    /// model needs the file of that name, it is `.1.data`, and so on.
    ///
    /// Unless this is set, they do when the model would otherwise pass the format's limit of 2 GB.
    pub fn external_data(self, external: bool) -> Self {
        Self { external_data: Some(external) }
    }
}

/// Encodes a model with its weights embedded.
pub fn model_to_bytes(model: &Model) -> Result<Vec<u8>> {
    within_limit(Encoder::default().model(model)?)?.to_bytes()
}

/// Like [`model_to_bytes`], without the limit of 2 GB that other protobuf readers have.
pub fn model_to_unlimited_bytes(model: &Model) -> Result<Vec<u8>> {
    Encoder::default().model(model)?.to_bytes()
}

/// Saves a model, holding one weight in memory at a time.
///
/// If this fails or is killed, `path` has the old model or the new one, and the data that goes with it.
pub fn save_model(model: &Model, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
    save(model, path.as_ref(), options.external_data, path.as_ref())
}

/// Saves a model without replacing any file: at `path`, or with a number before the extension if that exists. The new
/// file is no more readable than the model at `original`. Returns its path.
pub fn save_model_beside(model: &Model, path: &Path, original: &Path) -> Result<PathBuf> {
    let (mut free, mut number) = (path.to_owned(), 0);
    while free.symlink_metadata().is_ok() {
        number += 1;
        free = path.with_extension(format!("{number}.onnx"));
    }
    save(model, &free, None, original).map(|()| free)
}

/// The new files take their permissions from the model at `original`, and from its data.
fn save(model: &Model, path: &Path, external_data: Option<bool>, original: &Path) -> Result<()> {
    let old_files = [original.to_owned()].into_iter().chain(data_files_of(original));
    let weights_access = Access::of(old_files).for_weights_of(model);
    if external_data != Some(true) {
        let encoded = Encoder::default().model(model)?;
        if encoded.len() <= MAX_MESSAGE || external_data == Some(false) {
            let encoded = within_limit(encoded)?;
            return atomic::write(path, &weights_access, |sink| encoded.write_to(sink));
        }
    }
    save_with_data_file(model, path, &Access::of([original]).for_weights_of(model), &weights_access)
}

fn save_with_data_file(model: &Model, path: &Path, access: &Access, weights_access: &Access) -> Result<()> {
    let data_path = free_data_path(path)?;
    let mut encoder = Encoder::with_data_file(file_name(&data_path)?);
    let encoded = within_limit(encoder.model(model)?)?;
    if encoder.external.is_empty() {
        return atomic::write(path, weights_access, |sink| encoded.write_to(sink));
    }
    if atomic::is_special(path) {
        let error =
            err!(Io, "cannot write {}: external data needs a plain file to lie beside", path.display());
        return Err(error.with_hint("give the path of an .onnx file"));
    }
    let failed = |error| write_error(path, &error);
    let mut data = Staged::write(&data_path, weights_access, |sink| write_data(&encoder.external, sink))?;
    let mut staged = Staged::write(path, access, |sink| encoded.write_to(sink))?;

    // Without a lock, two saves could interleave their renames, and pair one's graph with the other's weights.
    let _lock = FolderLock::take(folder_of(path));
    // Two files cannot be replaced atomically. So the old model is first replaced by one that finds the new data under
    // a second name.
    let mut interim = None;
    if data_path.exists() && path.exists() {
        let alias = second_name(data.path(), weights_access).map_err(failed)?;
        let encoded = Encoder::with_data_file(file_name(alias.path())?).model(model)?;
        interim = Some((Staged::write(path, access, |sink| encoded.write_to(sink))?, alias));
    }
    let (mut section, mut alias_path) = (Uninterrupted::begin(), None);
    if let Some((interim, alias)) = &mut interim {
        interim.commit(&mut section)?;
        alias_path = Some(alias.path().to_owned());
        alias.keep(&mut section);
    }
    data.commit(&mut section)?;
    staged.commit(&mut section)?;
    alias_path.map_or(Ok(()), fs::remove_file).map_err(failed)
}

/// The first of `NAME.data`, `NAME.1.data` and so on that no other model needs.
fn free_data_path(path: &Path) -> Result<PathBuf> {
    let name = file_name(path)?;
    let (mut free, mut number) = (path.with_file_name(format!("{name}.data")), 0);
    let needed = if free.exists() { data_files_of_others(path) } else { Default::default() };
    while free.canonicalize().is_ok_and(|real| needed.contains(&real) || !real.is_file()) {
        number += 1;
        free = path.with_file_name(format!("{name}.{number}.data"));
    }
    Ok(free)
}

/// A hard link to a file, or a copy on a file system that has none.
fn second_name(file: &Path, access: &Access) -> io::Result<Temporary> {
    if let Ok(((), link)) = Temporary::make(folder_of(file), |name| fs::hard_link(file, name)) {
        return Ok(link);
    }
    let (mut handle, copy) = Temporary::make(folder_of(file), |name| access.create(name))?;
    io::copy(&mut File::open(file)?, &mut handle)?;
    handle.sync_all().map(|()| copy)
}

/// An advisory lock, on file systems that have them.
struct FolderLock(File);

impl FolderLock {
    /// Waiting has a time limit, because a script may hold the folder's lock while it runs sardonyx.
    fn take(folder: &Path) -> Option<Self> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let (folder, start) = (File::open(folder).ok()?, Instant::now());
        loop {
            match folder.try_lock() {
                Ok(()) => return Some(Self(folder)),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(_) => return None,
            }
        }
    }
}

impl Drop for FolderLock {
    /// The lock is released explicitly, because a forked child shares it and closing the file would not end it.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

fn write_data(weights: &[(u64, Weight)], sink: &mut Sink) -> Result<()> {
    let mut position = 0;
    for (offset, weight) in weights {
        let tensor = weight.tensor()?;
        let bytes = pack(&tensor);
        sink(&vec![0; (offset - position) as usize])?;
        sink(&bytes)?;
        position = offset + bytes.len() as u64;
    }
    Ok(())
}

fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| err!(Input, "cannot name a data file after {}: choose a UTF-8 name", path.display()))
}

fn within_limit(encoded: Writer) -> Result<Writer> {
    if encoded.len() > MAX_MESSAGE {
        let error =
            err!(Input, "the model takes {} bytes, and an ONNX file holds 2 GB at most", encoded.len());
        return Err(error.with_hint("save it to a path, with external data"));
    }
    Ok(encoded)
}
