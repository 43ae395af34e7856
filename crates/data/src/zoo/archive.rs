use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use sardonyx_tensor::{Error, Result, err};
use tar::EntryType;

use crate::unpacking::Allowance;
use sardonyx_format::file::{self, read_error};
use sardonyx_format::identify::identify;
use sardonyx_format::temporary::{Temporary, Uninterrupted};

pub fn is_archive(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".tar.gz", ".tgz", ".tar"].iter().any(|ending| name.ends_with(ending)) && !path.is_dir()
}

/// An archive's files, in a temporary folder that is removed when this is dropped.
pub struct Unpacked {
    archive: PathBuf,
    folder: Temporary,
}

impl Unpacked {
    /// Unpacks files, and links that stay inside the archive. Any other member is an error.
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
            let ((), folder) = Temporary::make(&std::env::temp_dir(), create_private_folder)?;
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

    /// Rewrites an error to name the archive, since the temporary folder means nothing to the user.
    pub fn relocate_error(&self, error: &Error) -> Error {
        let (folder, archive) = (self.path().to_string_lossy(), self.archive.to_string_lossy());
        let relocate = |text: &str| text.replace(&*folder, &archive);
        let bare = Error::new(error.kind(), relocate(error.message()));
        let detailed = error.details().iter().map(|detail| relocate(detail)).fold(bare, Error::with_detail);
        error.hint().map(relocate).into_iter().fold(detailed, Error::with_hint)
    }
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    let builder = &mut DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(path)
}

fn unpack(reader: &mut dyn Read, folder: &Path, mut allowance: Allowance) -> io::Result<()> {
    // Long names and trailing data are not counted in any member's size.
    let mut reader = reader.take(allowance.bytes());
    let outcome = unpack_members(&mut reader, folder, &mut allowance);
    // The checksum comes last.
    let outcome = outcome.and_then(|()| io::copy(&mut reader, &mut io::sink()));
    if reader.limit() == 0 { Err(io::Error::other(Allowance::exceeded())) } else { outcome.map(drop) }
}

fn unpack_members(reader: &mut dyn Read, folder: &Path, allowance: &mut Allowance) -> io::Result<()> {
    let (mut archive, mut symlinks) = (tar::Archive::new(reader), Vec::new());
    // Concatenated archives have an end marker between them.
    archive.set_ignore_zeros(true);
    for entry in archive.entries()? {
        let mut entry = entry?;
        allowance.spend_on_member(entry.size()).map_err(io::Error::other)?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if !stays_inside(&name) {
            return Err(member_error(&name, "points outside it"));
        }
        if kind.is_pax_global_extensions() {
            continue;
        }
        let (path, target) = (folder.join(&name), entry.link_name()?.unwrap_or_default().into_owned());
        let section = Uninterrupted::begin();
        fs::create_dir_all(if kind.is_dir() { &path } else { file::folder_of(&path) })?;
        // A later member replaces an earlier one of the same name, and leaves hard links to the earlier one as they
        // are.
        if name != target {
            _ = fs::remove_file(&path);
        }
        match kind {
            EntryType::Directory => {}
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = File::create(path)?;
                drop(section);
                if io::copy(&mut entry, &mut file)? < entry.size() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            EntryType::Link if !stays_inside(&target) => {
                return Err(member_error(&name, "points outside it"));
            }
            EntryType::Link if name == target => {}
            EntryType::Link => fs::hard_link(folder.join(target), path)
                .map_err(|_| member_error(&name, "is a link to a file that it lacks"))?,
            EntryType::Symlink => symlinks.push((name, target)),
            _ => return Err(member_error(&name, "is no file, folder or link")),
        }
    }
    make_symlinks(folder, &symlinks)
}

/// Symbolic links are made last, when their folders exist, so that nothing is written through one.
fn make_symlinks(folder: &Path, symlinks: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;

    let (_section, folder) = (Uninterrupted::begin(), folder.canonicalize()?);
    for (name, target) in symlinks {
        symlink(target, folder.join(name)).map_err(|_| member_error(name, "cannot be made a link"))?;
    }
    let leads_inside = |name| folder.join(name).canonicalize().is_ok_and(|real| real.starts_with(&folder));
    match symlinks.iter().find(|(name, _)| !leads_inside(name)) {
        Some((name, _)) => Err(member_error(name, "points outside it")),
        None => Ok(()),
    }
}

fn stays_inside(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn member_error(name: &Path, problem: &str) -> io::Error {
    io::Error::other(format!("its member {} {problem}", name.display()))
}
