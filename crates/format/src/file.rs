//! Reading whole files, and errors about files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Error, Result, err};

pub fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| read_error(path, &error))
}

/// The whole of a file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    // Asking for one byte more detects the end of the file. A pipe has no length, and may have no end either.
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
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn read_error(path: &Path, error: &io::Error) -> Error {
    err!(Io, "cannot read {}: {}", path.display(), reason(error))
}

pub fn write_error(path: &Path, error: &io::Error) -> Error {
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

/// Reserves room in a vector whose size comes from a file, and fails cleanly if there is not enough memory.
pub fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if more > vector.capacity() - vector.len() {
        ensure_memory(more.max(vector.capacity()), size_of::<T>())?;
    }
    vector.try_reserve(more).map_err(|_| err!(OutOfMemory, "cannot allocate room for {more} values"))
}

/// Whether a path has the extension `.onnx`.
pub fn is_model(file: &Path) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case("onnx"))
}
