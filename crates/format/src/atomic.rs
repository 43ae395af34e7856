//! Writing a file so that it is either replaced whole or left as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use sardonyx_tensor::Result;

use crate::access::Access;
use crate::file::{folder_of, write_error};
use crate::temporary::{Temporary, Uninterrupted};

const BUFFER: usize = 1 << 16;

/// Takes a file's bytes in order.
pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// A fully written temporary file beside its target, which is removed unless it is committed.
pub struct Staged {
    file: Temporary,
    target: PathBuf,
}

impl Staged {
    pub fn write(target: &Path, access: &Access, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<Self> {
        let failed = |error| write_error(target, &error);
        let (handle, file) =
            Temporary::make(folder_of(target), |path| access.create(path)).map_err(failed)?;
        pour(&handle, target, fill)?;
        handle.sync_all().map_err(failed)?;
        Ok(Self { file, target: target.to_owned() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn commit(&mut self, section: &mut Uninterrupted) -> Result<()> {
        replace(self.path(), &self.target).map_err(|error| write_error(&self.target, &error))?;
        self.file.keep(section);
        Ok(())
    }
}

/// Wine, FAT and Windows before 10 cannot rename onto a file that is open, as a large model's is. They can move that
/// file aside and remove it, which takes effect once it is closed.
fn replace(source: &Path, target: &Path) -> io::Result<()> {
    match fs::rename(source, target) {
        Err(error)
            if cfg!(windows)
                && error.kind() == io::ErrorKind::PermissionDenied
                && is_writable_file(target) =>
        {
            let aside = source.with_extension("old");
            fs::rename(target, &aside).map_err(|_| error)?;
            let outcome = fs::rename(source, target);
            _ = if outcome.is_ok() { fs::remove_file(&aside) } else { fs::rename(&aside, target) };
            outcome
        }
        outcome => outcome,
    }
}

fn is_writable_file(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && !metadata.permissions().readonly())
}

/// Whether something other than a file is at the path, such as a pipe or a device.
pub fn is_special(target: &Path) -> bool {
    fs::metadata(target).is_ok_and(|metadata| !metadata.is_file())
}

/// The new contents of a file, which take its place when they are committed. A pipe or a device, which cannot be
/// replaced, is written directly.
pub struct Replacement {
    writer: BufWriter<File>,
    staged: Option<Staged>,
    target: PathBuf,
}

impl Replacement {
    pub fn create(target: &Path, access: &Access) -> io::Result<Self> {
        let (file, staged) = match is_special(target) {
            true => (File::create(target)?, None),
            false => {
                let (handle, file) = Temporary::make(folder_of(target), |path| access.create(path))?;
                (handle, Some(Staged { file, target: target.into() }))
            }
        };
        Ok(Self { writer: BufWriter::with_capacity(BUFFER, file), staged, target: target.into() })
    }

    pub fn commit(self) -> Result<()> {
        let failed = |error| write_error(&self.target, &error);
        let file = self.writer.into_inner().map_err(|error| failed(error.into_error()))?;
        let Some(mut staged) = self.staged else { return Ok(()) };
        file.sync_all().map_err(failed)?;
        drop(file);
        staged.commit(&mut Uninterrupted::begin())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for Replacement {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.writer.seek(to)
    }
}

/// Writes a file atomically, as a [`Replacement`] does.
pub fn write(target: &Path, access: &Access, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let failed = |error| write_error(target, &error);
    let mut file = Replacement::create(target, access).map_err(failed)?;
    fill(&mut |bytes| file.write_all(bytes).map_err(failed))?;
    file.commit()
}

/// Replaces a file with these bytes, whole or not at all.
pub fn write_file(target: &Path, bytes: &[u8]) -> Result<()> {
    write(target, &Access::of([target]), |sink| sink(bytes))
}

fn pour(file: &File, target: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let failed = |error| write_error(target, &error);
    let mut writer = BufWriter::with_capacity(BUFFER, file);
    fill(&mut |bytes| writer.write_all(bytes).map_err(failed))?;
    writer.flush().map_err(failed)
}
