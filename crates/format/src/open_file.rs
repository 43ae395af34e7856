//! Files that stay open while their weights are unread.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sardonyx_tensor::{Error, Result, err};

use crate::file::{open, read_error};

/// A file up to this size is read at once, and may then be changed or removed.
pub(crate) const SMALL_FILE: u64 = 4 << 20;

/// The resolution of the kernel's file timestamps, at its coarsest.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file that any thread may read pieces of. A read fails if the file has changed since it was opened.
#[derive(Debug)]
pub(crate) struct OpenFile {
    /// The path as the caller gave it, for messages.
    path: PathBuf,
    absolute: PathBuf,
    /// Absent once [`release`](Self::release)d.
    handle: Option<File>,
    stamp: Stamp,
    /// Samples from across a large file, to detect that it was written to.
    sample: Vec<u8>,
}

#[derive(Debug, PartialEq)]
struct Stamp {
    /// The device and the inode.
    identity: (u64, u64),
    len: u64,
    modified: Option<SystemTime>,
    /// The ctime. Unlike `modified`, it cannot be set back, but renaming and linking change it too.
    changed: Option<SystemTime>,
    links: u64,
}

impl From<Metadata> for Stamp {
    #[cfg(unix)]
    fn from(metadata: Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let since_epoch = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self {
            identity: (metadata.dev(), metadata.ino()),
            len: metadata.len(),
            modified: metadata.modified().ok(),
            changed: SystemTime::UNIX_EPOCH.checked_add(since_epoch),
            links: metadata.nlink(),
        }
    }

    #[cfg(not(unix))]
    fn from(metadata: Metadata) -> Self {
        Self {
            identity: (0, 0),
            len: metadata.len(),
            modified: metadata.modified().ok(),
            changed: None,
            links: 1,
        }
    }
}

impl Stamp {
    fn looks_like(&self, other: &Self) -> bool {
        (self.identity, self.len, self.modified) == (other.identity, other.len, other.modified)
    }
}

impl OpenFile {
    /// Opens a file whose weights may be read much later.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = Self::open_briefly(path)?;
        if let Some(handle) = file.handle.as_ref().filter(|_| file.len() > SMALL_FILE) {
            // A write in the same tick as the last one would leave the ctime as it is.
            let age = file.stamp.changed.and_then(|changed| changed.elapsed().ok());
            std::thread::sleep(CLOCK_TICK.saturating_sub(age.unwrap_or(CLOCK_TICK)));
            file.sample = sample(handle, file.len()).map_err(|error| read_error(path, &error))?;
        }
        Ok(file)
    }

    /// Opens a file that will not be read after loading.
    pub fn open_briefly(path: &Path) -> Result<Self> {
        let failed = |error| read_error(path, &error);
        let handle = open(path)?;
        let stamp = handle.metadata().map_err(failed)?.into();
        let absolute = std::path::absolute(path).map_err(failed)?;
        Ok(Self { path: path.to_owned(), absolute, handle: Some(handle), stamp, sample: Vec::new() })
    }

    /// Closes the descriptor. Each later read opens the file again.
    pub fn release(&mut self) {
        self.handle = None;
    }

    pub fn len(&self) -> u64 {
        self.stamp.len
    }

    /// Whether the file's path still names the same file.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.absolute).is_ok_and(|metadata| self.stamp.looks_like(&metadata.into()))
    }

    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let reopened;
        let handle = match &self.handle {
            Some(handle) => handle,
            None => {
                reopened = open(&self.absolute)?;
                &reopened
            }
        };
        let outcome = read_exact_at(handle, target, offset);
        // Checked afterwards, so that a write during the read is noticed too.
        if !self.is_unchanged(handle) {
            return Err(self.changed());
        }
        outcome.map_err(|error| read_error(&self.path, &error))
    }

    fn changed(&self) -> Error {
        err!(Io, "{} has changed since the model was loaded", self.path.display())
            .with_hint("load the model again")
    }

    /// A model stays valid when its file is renamed, linked or replaced, as happens when it is saved over that file.
    /// Those change the ctime just as a write does, so the samples tell the cases apart.
    fn is_unchanged(&self, handle: &File) -> bool {
        let Ok(now) = handle.metadata().map(Stamp::from) else { return false };
        let has_moved = || now.links != self.stamp.links || !self.is_in_place();
        let has_sample = || self.sample.is_empty() || sample(handle, now.len).is_ok_and(|s| s == self.sample);
        self.stamp.looks_like(&now) && (now.changed == self.stamp.changed || has_moved() && has_sample())
    }
}

fn sample(file: &File, len: u64) -> io::Result<Vec<u8>> {
    const PIECES: u64 = 32;
    const PIECE_LEN: usize = 128;
    let mut sample = vec![0; PIECES as usize * PIECE_LEN];
    for (index, piece) in (1..).zip(sample.chunks_mut(PIECE_LEN)) {
        read_exact_at(file, piece, len / PIECES * index - PIECE_LEN as u64)?;
    }
    Ok(sample)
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

/// Other targets, such as WebAssembly, have no positioned read. Models load there from bytes.
#[cfg(not(any(unix, windows)))]
fn read_exact_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
