use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use sardonyx_tensor::{Error, Result, err};
use tempfile::TempDir;

use crate::file::{self, read_error};
use crate::identify::identify;
use crate::unpacking::Allowance;

pub fn is_archive(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".tar.gz", ".tgz", ".tar"].iter().any(|ending| name.ends_with(ending)) && !path.is_dir()
}

/// An archive's files, in a temporary folder that goes when this does.
pub struct Unpacked {
    archive: PathBuf,
    folder: TempDir,
}

impl Unpacked {
    /// Unpacks plain files only: links and devices are left out.
    pub fn new(archive: &Path) -> Result<Self> {
        let file = file::open(archive)?;
        let allowance = Allowance::for_archive_of(file.metadata().map_or(0, |metadata| metadata.len()));
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let head = reader.fill_buf().map_err(|error| read_error(archive, &error))?;
        let place = format!("cannot unpack {}", archive.display());
        let is_gzip = head.starts_with(b"\x1f\x8b");
        if let Some(found) = identify(head).filter(|_| !is_gzip && head.get(257..262) != Some(b"ustar")) {
            return Err(found.into_error("a tar archive").at(place));
        }
        let unpack = || {
            let folder = tempfile::Builder::new().prefix("sardonyx-").tempdir()?;
            match is_gzip {
                true => unpack(&mut MultiGzDecoder::new(reader), folder.path(), allowance),
                false => unpack(&mut reader, folder.path(), allowance),
            }?;
            Ok(Self { archive: archive.to_owned(), folder })
        };
        unpack().map_err(|error: io::Error| match error.downcast::<Error>() {
            Ok(ours) => ours.at(place),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                err!(Format, "{place}: it is cut off")
                    .with_hint("the download or copy was interrupted; fetch the file again")
            }
            Err(error) => err!(Format, "{place}: {}", error.to_string().escape_debug()),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where an unpacked file would be if the archive were a folder.
    pub fn relocate(&self, path: &Path) -> PathBuf {
        let inner = path.strip_prefix(self.path()).unwrap_or(path);
        self.archive.components().chain(inner.components()).collect()
    }

    /// The error with the archive in place of the temporary folder, which means nothing to its reader.
    pub fn relocate_error(&self, error: &Error) -> Error {
        let (folder, archive) = (self.path().to_string_lossy(), self.archive.to_string_lossy());
        let relocate = |text: &str| text.replace(&*folder, &archive);
        let bare = Error::new(error.kind(), relocate(error.message()));
        let detailed = error.details().iter().map(|detail| relocate(detail)).fold(bare, Error::with_detail);
        error.hint().map(relocate).into_iter().fold(detailed, Error::with_hint)
    }
}

fn unpack(reader: &mut dyn Read, folder: &Path, mut allowance: Allowance) -> io::Result<()> {
    // Long names and whatever follows the members are in no member's size.
    let mut reader = reader.take(allowance.bytes());
    let outcome = unpack_members(&mut reader, folder, &mut allowance);
    // The checksum comes last.
    let outcome = outcome.and_then(|()| io::copy(&mut reader, &mut io::sink()));
    if reader.limit() == 0 { Err(io::Error::other(Allowance::exceeded())) } else { outcome.map(drop) }
}

fn unpack_members(reader: &mut dyn Read, folder: &Path, allowance: &mut Allowance) -> io::Result<()> {
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        allowance.spend_on_member(entry.size()).map_err(io::Error::other)?;
        let name = entry.path()?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("its member {} points outside it", name.display())));
        }
        if entry.header().entry_type().is_file() {
            let path = folder.join(name);
            std::fs::create_dir_all(file::folder_of(&path))?;
            if io::copy(&mut entry, &mut std::fs::File::create(path)?)? < entry.size() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
    Ok(())
}
