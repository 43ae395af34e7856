//! One repository in the hub's cache: `blobs/ETAG`, `snapshots/COMMIT/FILE` that link to those, and `refs/REVISION`.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sardonyx_format::access::Access;
use sardonyx_format::file::{folder_of, write_error};
use sardonyx_format::{atomic, write_file};
use sardonyx_tensor::{Result, bail, err};

use crate::client::is_hash;

pub(crate) struct Cache(PathBuf);

fn make_folder_for(file: &Path) -> Result<()> {
    fs::create_dir_all(folder_of(file)).map_err(|error| write_error(file, &error))
}

/// A blob appears whole or not at all, so processes that fetch it at once need no lock.
pub(crate) fn store(blob: &Path, len: Option<u64>, mut body: impl Read, watch: impl Fn(u64)) -> Result<()> {
    make_folder_for(blob)?;
    atomic::write(blob, &Access::of([blob]), |sink| {
        let (mut buffer, mut done) = (vec![0; 1 << 18], 0);
        loop {
            let count =
                body.read(&mut buffer).map_err(|error| err!(Io, "the download broke off: {error}"))?;
            done += count as u64;
            match count {
                0 if len.is_some_and(|len| len != done) => {
                    bail!(Io, "the download broke off after {done} bytes")
                }
                0 => return Ok(()),
                _ => sink(&buffer[..count]).map(|()| watch(done))?,
            }
        }
    })
}

impl Cache {
    pub fn new(root: &Path, repository: &str) -> Self {
        Self(root.join(format!("models--{}", repository.replace('/', "--"))))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.0.join("snapshots").join(commit)
    }

    /// The snapshot that a branch or tag had when it was last fetched, or that of a commit.
    pub fn find(&self, revision: &str) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.0.join("refs").join(revision)).unwrap_or(revision.into());
        is_hash(commit.trim()).then(|| self.snapshot(commit.trim()))
    }

    pub fn set_reference(&self, revision: &str, commit: &str) -> Result<()> {
        let path = self.0.join("refs").join(revision);
        if revision == commit || fs::read_to_string(&path).is_ok_and(|known| known == commit) {
            return Ok(());
        }
        make_folder_for(&path).and_then(|()| write_file(&path, commit.as_bytes()))
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.0.join("blobs").join(etag)
    }

    /// Makes a blob the file at this path of a snapshot.
    pub fn add(&self, blob: &Path, path: &Path) -> Result<()> {
        make_folder_for(path)?;
        match self.link(blob, path) {
            Err(_) if path.is_file() => Ok(()),
            linked => linked.map_err(|error| write_error(path, &error)),
        }
    }

    #[cfg(unix)]
    fn link(&self, blob: &Path, path: &Path) -> io::Result<()> {
        let depth = path.components().count() - self.0.components().count() - 1;
        let relative = Path::new(&"../".repeat(depth)).join(blob.strip_prefix(&self.0).unwrap_or(blob));
        // A link whose blob was removed is in the way.
        if path.is_symlink() && !path.exists() {
            fs::remove_file(path)?;
        }
        std::os::unix::fs::symlink(relative, path)
    }

    /// Links need a privilege on Windows, where the hub's clients keep the file itself in the snapshot.
    #[cfg(not(unix))]
    fn link(&self, blob: &Path, path: &Path) -> io::Result<()> {
        fs::rename(blob, path)
    }
}
