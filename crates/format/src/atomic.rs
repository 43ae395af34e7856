//! Writing a file so that it is either replaced whole or left as it was.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use sardonyx_tensor::Result;
use tempfile::NamedTempFile;

use crate::file::{folder_of, write_error};

/// Takes a file's bytes in order.
pub(crate) type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// A file that is complete, beside its target, and is removed unless it is committed.
pub(crate) struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    pub fn write(target: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<Self> {
        let failed = |error| write_error(target, &error);
        let create = |path: &Path| File::create_new(path);
        let file = temporary_names().make_in(folder_of(target), create).map_err(failed)?;
        if let Ok(old) = fs::metadata(target) {
            file.as_file().set_permissions(old.permissions()).map_err(failed)?;
        }
        pour(file.as_file(), target, fill)?;
        file.as_file().sync_all().map_err(failed)?;
        Ok(Self { file, target: target.to_owned() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.target).map(drop).map_err(|failure| write_error(&self.target, &failure.error))
    }
}

pub(crate) fn temporary_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".sardonyx-").suffix(".tmp");
    builder
}

/// Writes a file atomically. A pipe or a device, which cannot be replaced, is written directly.
pub(crate) fn write(target: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    if fs::metadata(target).is_ok_and(|metadata| !metadata.is_file()) {
        let file = File::create(target).map_err(|error| write_error(target, &error))?;
        return pour(&file, target, fill);
    }
    Staged::write(target, fill)?.commit()
}

/// Replaces a file with these bytes, whole or not at all.
pub fn write_file(target: &Path, bytes: &[u8]) -> Result<()> {
    write(target, |sink| sink(bytes))
}

fn pour(file: &File, target: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let failed = |error| write_error(target, &error);
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    fill(&mut |bytes| writer.write_all(bytes).map_err(failed))?;
    writer.flush().map_err(failed)
}
