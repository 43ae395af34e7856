//! Writing a file so that it is either replaced whole or left as it was.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use sardonyx_tensor::Result;

use crate::access::Access;
use crate::file::{folder_of, write_error};
use crate::temporary::{Temporary, Uninterrupted};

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
        fs::rename(self.path(), &self.target).map_err(|error| write_error(&self.target, &error))?;
        self.file.keep(section);
        Ok(())
    }
}

/// Whether something other than a file is at the path, such as a pipe or a device.
pub fn is_special(target: &Path) -> bool {
    fs::metadata(target).is_ok_and(|metadata| !metadata.is_file())
}

/// Writes a file atomically. A pipe or a device, which cannot be replaced, is written directly.
pub fn write(target: &Path, access: &Access, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    if is_special(target) {
        let file = File::create(target).map_err(|error| write_error(target, &error))?;
        return pour(&file, target, fill);
    }
    let mut staged = Staged::write(target, access, fill)?;
    staged.commit(&mut Uninterrupted::begin())
}

/// Replaces a file with these bytes, whole or not at all.
pub fn write_file(target: &Path, bytes: &[u8]) -> Result<()> {
    write(target, &Access::of([target]), |sink| sink(bytes))
}

fn pour(file: &File, target: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let failed = |error| write_error(target, &error);
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    fill(&mut |bytes| writer.write_all(bytes).map_err(failed))?;
    writer.flush().map_err(failed)
}
