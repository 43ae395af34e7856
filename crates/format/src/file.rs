//! Files that stay open, and errors about files.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sardonyx_tensor::memory::check_room;
use sardonyx_tensor::{Error, Result, err};

/// A file that is read piece by piece, from any thread, for as long as it stays as it was.
#[derive(Debug)]
pub(crate) struct OpenFile {
    path: PathBuf,
    /// Absent once [`release`](Self::release)d.
    handle: Option<File>,
    stamp: Stamp,
}

/// What writing to a file changes, and renaming or removing it does not.
#[derive(Debug, PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self { len: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl OpenFile {
    pub fn open(path: &Path) -> Result<Self> {
        let handle = open(path)?;
        let stamp = handle.metadata().map_err(|error| read_error(path, &error))?.into();
        Ok(Self { path: path.to_owned(), handle: Some(handle), stamp })
    }

    /// Gives up the descriptor, and opens the file anew for each read.
    pub fn release(&mut self) {
        self.handle = None;
    }

    pub fn len(&self) -> u64 {
        self.stamp.len
    }

    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let reopened;
        let handle = match &self.handle {
            Some(handle) => handle,
            None => {
                reopened = open(&self.path)?;
                &reopened
            }
        };
        let outcome = read_exact_at(handle, target, offset);
        // Checked afterwards, so that a write during the read is noticed too.
        if !handle.metadata().is_ok_and(|metadata| self.stamp == metadata.into()) {
            let error = err!(Io, "{} has changed since the model was loaded", self.path.display());
            return Err(error.with_hint("load the model again"));
        }
        outcome.map_err(|error| read_error(&self.path, &error))
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < target.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut target[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub(crate) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| read_error(path, &error))
}

/// The whole of a file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    // One byte more finds the end. A pipe has no length, and may have no end either.
    let mut more = file.metadata().map_or(0, |metadata| metadata.len() as usize).saturating_add(1);
    loop {
        reserve(&mut bytes, more)
            .map_err(|error| error.at(format_args!("cannot read {}", path.display())))?;
        let piece = (&file).take(more as u64).read_to_end(&mut bytes);
        if piece.map_err(|error| read_error(path, &error))? < more {
            return Ok(bytes);
        }
        more = bytes.len();
    }
}

/// The folder that holds a file, which is the working directory for a bare name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn read_error(path: &Path, error: &io::Error) -> Error {
    err!(Io, "cannot read {}: {}", path.display(), reason(error))
}

pub(crate) fn write_error(path: &Path, error: &io::Error) -> Error {
    err!(Io, "cannot write {}: {}", path.display(), reason(error))
}

fn reason(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".into(),
        io::ErrorKind::IsADirectory => "it is a folder".into(),
        io::ErrorKind::PermissionDenied => "permission denied".into(),
        _ => error.to_string(),
    }
}

/// Makes room in a vector whose size a file decides.
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if more > vector.capacity() - vector.len() {
        check_room(more.max(vector.capacity()), size_of::<T>())?;
    }
    vector.try_reserve(more).map_err(|_| err!(OutOfMemory, "cannot allocate room for {more} values"))
}
