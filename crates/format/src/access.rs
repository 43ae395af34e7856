//! File permissions, which carry over to the files that replace a model or hold its weights.

use std::fs::{self, File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use sardonyx_graph::Model;

#[derive(Clone)]
pub struct Access {
    /// The existing files that a new one takes its permissions from. The first gives the owner and the
    /// group, and the others can only take permissions away.
    files: Vec<Metadata>,
    /// Without such files, a new file gets the default permissions less these bits.
    #[cfg_attr(not(unix), expect(dead_code))]
    denied: u32,
}

impl Access {
    /// Paths at which there is no file are ignored.
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self {
            files: paths.into_iter().flat_map(fs::metadata).filter(Metadata::is_file).collect(),
            denied: 0,
        }
    }

    /// Keeps a copy of a private model private, as `cp` does.
    pub fn for_weights_of(self, model: &Model) -> Self {
        Self { denied: model.denied_permissions, ..self }
    }

    /// The bits to deny: all of the group's if any of the files is unreadable to the group, and likewise for others.
    pub fn denied_permissions(&self) -> u32 {
        #[cfg(unix)]
        let mode = self.files.iter().fold(0o777, |mode, file| mode & file.mode());
        #[cfg(not(unix))]
        let mode = 0o777;
        [0o070, 0o007].into_iter().filter(|class| mode & class & 0o044 == 0).sum()
    }

    /// Creates a file whose permissions are never wider than these, even briefly.
    #[cfg(unix)]
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let create = |mode: u32| File::options().write(true).create_new(true).mode(mode).open(path);
        let Some(first) = self.files.first() else { return create(0o666 & !self.denied) };
        let file = create(0o600)?;
        // Only root can give a file away, and only a member can give it to a group.
        _ = fchown(&file, Some(first.uid()), Some(first.gid()))
            .or_else(|_| fchown(&file, None, Some(first.gid())));
        let group = file.metadata()?.gid();
        let allowed = |old: &Metadata| {
            let others = old.mode() & 0o007;
            let members = if old.gid() == group { old.mode() & 0o070 } else { others << 3 };
            0o700 | members | others
        };
        let mode = self.files.iter().map(allowed).fold(first.mode(), |mode, allowed| mode & allowed);
        // A file system without permissions may refuse them, and the file then stays private.
        _ = file.set_permissions(fs::Permissions::from_mode(mode));
        Ok(file)
    }

    #[cfg(not(unix))]
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let file = File::create_new(path)?;
        self.files.first().map_or(Ok(()), |first| file.set_permissions(first.permissions()))?;
        Ok(file)
    }
}
