//! Who may read a file, carried over to the files that replace it or hold its weights.

use std::fs::{self, File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// The existing files that a new one takes its permissions from. The first gives the owner and the
/// group, and the others can only take permissions away.
#[derive(Clone)]
pub(crate) struct Access(Vec<Metadata>);

impl Access {
    /// Paths with no file are passed over. With none left, a new file has the usual permissions.
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self(paths.into_iter().flat_map(fs::metadata).filter(Metadata::is_file).collect())
    }

    /// Creates a file that at no moment has wider permissions.
    #[cfg(unix)]
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let Some(first) = self.0.first() else { return File::create_new(path) };
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        // Only root can give a file away, and only a member can give it to a group.
        _ = fchown(&file, Some(first.uid()), Some(first.gid()))
            .or_else(|_| fchown(&file, None, Some(first.gid())));
        let group = file.metadata()?.gid();
        let allowed = |old: &Metadata| {
            let others = old.mode() & 0o007;
            let members = if old.gid() == group { old.mode() & 0o070 } else { others << 3 };
            0o700 | members | others
        };
        let mode = self.0.iter().map(allowed).fold(first.mode(), |mode, allowed| mode & allowed);
        // A file system without permissions may refuse them, and the file then stays private.
        _ = file.set_permissions(fs::Permissions::from_mode(mode));
        Ok(file)
    }

    #[cfg(not(unix))]
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let file = File::create_new(path)?;
        self.0.first().map_or(Ok(()), |first| file.set_permissions(first.permissions()))?;
        Ok(file)
    }
}
