//! Temporary files and folders, and their removal when a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, io};

use sardonyx_tensor::Result;

/// The temporary paths that exist. Only a process that cleans up on signals keeps the list.
static LIVE: OnceLock<Mutex<Vec<PathBuf>>> = OnceLock::new();

/// A guard that delays the clean-up after a signal until it is dropped.
pub struct Uninterrupted(Option<MutexGuard<'static, Vec<PathBuf>>>);

impl Uninterrupted {
    pub fn begin() -> Self {
        Self(LIVE.get().map(|live| live.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// A file or folder that is removed when this is dropped, or when a signal ends the process.
pub struct Temporary(PathBuf);

impl Temporary {
    /// Calls `create` with a hidden name in a folder. `create` must fail if that name exists.
    pub fn make<T>(folder: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut section = Uninterrupted::begin();
        let mut names = tempfile::Builder::new();
        let (made, path) = names.prefix(".sardonyx-").suffix(".tmp").make_in(folder, create)?.into_parts();
        let path = path.keep()?;
        section.0.iter_mut().for_each(|live| live.push(path.clone()));
        Ok((made, Self(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Keeps the file or folder, so that it is never removed.
    pub fn keep(&mut self, section: &mut Uninterrupted) {
        section.0.iter_mut().for_each(|live| live.retain(|path| *path != self.0));
        self.0.clear();
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        self.keep(&mut Uninterrupted::begin());
    }
}

fn remove(path: &Path) {
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Makes Ctrl-C and `SIGTERM` remove half-written files and unpacked archives before they end the process.
///
/// It is for a program that does not handle those signals itself, and does nothing outside Unix.
pub fn clean_up_on_signals() -> Result<()> {
    #[cfg(unix)]
    if LIVE.set(Mutex::default()).is_ok() {
        use signal_hook::consts::{SIGINT, SIGTERM};
        let failed = |error| sardonyx_tensor::err!(Io, "cannot watch for signals: {error}");
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).map_err(failed)?;
        let watch = move || {
            for signal in &mut signals {
                let section = Uninterrupted::begin();
                section.0.iter().flat_map(|live| live.iter()).for_each(|path| remove(path));
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        std::thread::Builder::new().stack_size(256 << 10).spawn(watch).map_err(failed)?;
    }
    Ok(())
}
