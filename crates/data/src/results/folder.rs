//! A folder with a picture, a sound or an array for each sample. Its files appear together, once all are written.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sardonyx_format::access::Access;
use sardonyx_format::file::{folder_of, write_error};
use sardonyx_format::temporary::{Temporary, Uninterrupted};
use sardonyx_tensor::{Result, err};

use super::{Encoder, Rows};
use crate::{Format, batch, numpy, picture, sound};

/// The files of some samples, by their paths in the folder. Of several outputs, each is in its file's name.
pub(super) fn encode(encoder: &Encoder, rows: &Rows) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    for (row, place) in rows.range.clone().enumerate() {
        for output in &rows.outputs {
            let (tensor, shape) = (batch::rows(&output.tensor, row..row + 1)?, &output.tensor.shape()[1..]);
            let bytes = match encoder.format {
                Format::Image if shape.len() < 2 => {
                    picture::encode(&tensor, &encoder.extension, encoder.pixel_range)
                }
                Format::Image => {
                    picture::encode(&tensor.reshape(shape)?, &encoder.extension, encoder.pixel_range)
                }
                Format::Sound => sound::encode(&tensor, encoder.sample_rate),
                _ => numpy::encode_npy(&tensor.reshape(shape)?),
            };
            let mut name = (rows.stem)(place).into_os_string();
            if rows.outputs.len() > 1 {
                name.push(format!(
                    ".{}",
                    output.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
                ));
            }
            name.push(format!(".{}", encoder.extension));
            let cannot = || format!("cannot write output {:?} as {}", output.name, name.display());
            files.push((name.clone().into(), bytes.map_err(|error| error.at(cannot()))?));
        }
    }
    Ok(files)
}

pub(super) struct StagedFolder {
    target: PathBuf,
    stage: Temporary,
    names: Vec<PathBuf>,
}

impl StagedFolder {
    pub fn new(target: &Path) -> Result<Self> {
        let beside = if target.is_dir() { target } else { folder_of(target) };
        let (_, stage) = Temporary::make(beside, |path| fs::create_dir(path))
            .map_err(|error| write_error(target, &error))?;
        Ok(Self { target: target.into(), stage, names: Vec::new() })
    }

    /// `inputs` has the canonical paths of the files that must not be replaced.
    pub fn write(&mut self, name: PathBuf, bytes: &[u8], inputs: &HashSet<PathBuf>) -> Result<()> {
        let (target, staged) = (self.target.join(&name), self.stage.path().join(&name));
        super::writer::check_not_input(&target, inputs)?;
        if target.is_dir() {
            return Err(write_error(&target, &io::ErrorKind::IsADirectory.into()));
        }
        // A signal's clean-up must not run between making a folder and filling it.
        let _section = Uninterrupted::begin();
        let file =
            fs::create_dir_all(folder_of(&staged)).and_then(|()| Access::of([&target]).create(&staged));
        match file.and_then(|mut file| file.write_all(bytes)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(err!(Input, "two results would be named {}", target.display())
                    .with_hint("give the samples different names"));
            }
            written => written.map_err(|error| write_error(&target, &error))?,
        }
        self.names.push(name);
        Ok(())
    }

    /// Files of other names that are in the folder stay.
    pub fn commit(self) -> Result<()> {
        let section = Uninterrupted::begin();
        let moved = self.names.iter().try_for_each(|name| {
            let target = self.target.join(name);
            let moved = fs::create_dir_all(folder_of(&target))
                .and_then(|()| fs::rename(self.stage.path().join(name), &target));
            moved.map_err(|error| write_error(&target, &error))
        });
        drop(section);
        moved
    }
}
