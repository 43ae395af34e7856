//! The arguments that say what a model's inputs are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use sardonyx::{ErrorKind, Inputs, Model, Result, Value};

use crate::args::{Media, Tables, dim};
use crate::text::tell;

#[derive(Args)]
pub struct Feed {
    /// An .onnx file, its folder, or hf://OWNER/NAME
    pub model: PathBuf,

    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub struct Sources {
    /// FILE, NAME=FILE or NAME=JSON
    ///
    /// A file of named tensors (.npz, .safetensors, a JSON object, a CSV table whose header names inputs)
    /// fills inputs by name. A file of one tensor (.npy, .pb, .json, .csv, a picture) fills the next input
    /// that has none. JSON can stand in place of a file: sr=16000, text='["a cat"]'.
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,

    /// The size of a named axis, in random values and resized pictures [default: 1, or the picture's own]
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dim)]
    dims: Vec<(String, usize)>,

    /// The seed of random values
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    media: Media,

    #[command(flatten)]
    pub tables: Tables,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Random values for the inputs of `other` that `model` lacks.
    pub fn random_beyond(&self, model: &Model, other: &Model) -> Result<Vec<(String, Value)>> {
        let is_new = |name: &str| model.inputs().iter().all(|port| port.name() != name);
        let mut inputs = Inputs::new(other);
        if other.inputs().iter().any(|port| is_new(port.name())) {
            // The two need not have the same axes.
            self.dims.iter().for_each(|(name, size)| _ = inputs.set_dim(name, *size));
            inputs.fill_random(self.seed)?;
        }
        let new = inputs.iter().filter(|(name, _)| is_new(name));
        Ok(new.map(|(name, value)| (name.to_owned(), value.clone())).collect())
    }

    /// Reads the named inputs, and gives the other arguments. Those fill the inputs that are left. `file` is the model's.
    ///
    /// `NAME=FOLDER` counts among the others. So does `NAME=FILE` of a job that `needs_samples`, if no other has any.
    pub fn read_named<'m>(
        &self,
        model: &'m Model,
        file: &Path,
        needs_samples: bool,
    ) -> Result<(Inputs<'m>, Vec<&Path>)> {
        let mut inputs = Inputs::new(model);
        inputs.set_model_file(file);
        inputs.set_table_options(self.tables.options());
        self.media.apply(&mut inputs);
        self.dims.iter().try_for_each(|(name, size)| inputs.set_dim(name, *size))?;
        let named =
            |argument: &'_ OsString| argument.to_str().and_then(|argument| split(argument, model)).is_some();
        let mut lacks_samples = needs_samples && self.inputs.iter().all(named);
        let mut bare = Vec::new();
        for argument in &self.inputs {
            match argument.to_str().and_then(|argument| split(argument, model)) {
                Some((name, source))
                    if self.is_last_open(model, name)
                        && (Path::new(source).is_dir() || lacks_samples && Path::new(source).is_file()) =>
                {
                    bare.push(Path::new(source));
                    lacks_samples = false;
                }
                Some((name, source)) => read_named(&mut inputs, name, source)?,
                None => bare.push(Path::new(argument)),
            }
        }
        Ok((inputs, bare))
    }

    /// Whether the model needs this input, and the arguments name all of its others.
    fn is_last_open(&self, model: &Model, name: &str) -> bool {
        let is_named = |input: &str| {
            self.inputs
                .iter()
                .filter_map(|argument| split(argument.to_str()?, model))
                .any(|own| own.0 == input)
        };
        model.inputs().iter().any(|port| port.name() == name)
            && model.inputs().iter().all(|port| is_named(port.name()))
    }

    /// Reads one sample after another: files fill the inputs in turn, and the next file then starts a new sample. `take` also
    /// gets the number of files.
    pub fn for_each_sample(
        &self,
        model: &Model,
        model_file: &Path,
        mut take: impl FnMut(&Inputs, usize) -> Result<()>,
    ) -> Result<()> {
        let (named, bare) = self.read_named(model, model_file, false)?;
        named.notes().iter().for_each(|note| tell("note", note));
        if bare.is_empty() {
            return if self.is_empty() { Ok(()) } else { take(&named, 1) };
        }
        let files = bare.into_iter().map(sardonyx::data_files).collect::<Result<Vec<_>>>()?.concat();
        let (mut inputs, mut has_told) = (named.clone(), false);
        for (index, file) in files.iter().enumerate() {
            inputs.read(file)?;
            inputs.fill_masks()?;
            if inputs.is_complete() || index + 1 == files.len() {
                // The other samples' notes would nearly all say the same.
                inputs.notes()[named.notes().len()..]
                    .iter()
                    .filter(|_| !has_told)
                    .for_each(|note| tell("note", note));
                take(&inputs, files.len()).map_err(|error| error.at(file.display()))?;
                (inputs, has_told) = (named.clone(), true);
            }
        }
        Ok(())
    }

    /// Reads the inputs, and tells what was done to them.
    pub fn read(&self, model: &Model, file: &Path, fill_random: bool) -> Result<Vec<(String, Value)>> {
        let (inputs, bare) = self.read_named(model, file, false)?;
        self.read_rest(inputs, &bare, fill_random)
    }

    /// Reads the files into the inputs that are left, and tells what was done to all.
    pub fn read_rest(
        &self,
        mut inputs: Inputs,
        files: &[&Path],
        fill_random: bool,
    ) -> Result<Vec<(String, Value)>> {
        files.iter().try_for_each(|path| inputs.read(path))?;
        inputs.fill_masks()?;
        if fill_random {
            inputs.fill_random(self.seed)?;
        }
        inputs.notes().iter().for_each(|note| tell("note", note));
        Ok(inputs.iter().map(|(name, value)| (name.to_owned(), value.clone())).collect())
    }
}

/// Splits `NAME=SOURCE`. An input's name and a file's may both have `=` in them.
fn split<'a>(argument: &'a str, model: &Model) -> Option<(&'a str, &'a str)> {
    let is_input =
        |name| model.inputs().iter().chain(model.optional_inputs()).any(|port| port.name() == name);
    let mut splits = argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    let misspelled = || argument.split_once('=').filter(|_| !Path::new(argument).exists());
    splits.find(|&(name, _)| is_input(name)).or_else(misspelled)
}

fn read_named(inputs: &mut Inputs, name: &str, source: &str) -> Result<()> {
    let text = source.trim();
    let is_json = text.starts_with(['[', '{', '"']) || ["true", "false", "null"].contains(&text);
    if text.parse::<f64>().is_ok() || is_json && !Path::new(source).exists() {
        return inputs.insert_json(name, source);
    }
    inputs.read_as(name, source).map_err(|error| match error.kind() {
        ErrorKind::Io if !source.contains(['.', '/']) || source.contains(',') => error.with_hint(format!(
            "to give the value itself, write JSON: {name}='[1, 2]' or {name}='[\"text\"]'"
        )),
        _ => error,
    })
}
