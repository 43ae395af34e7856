mod random;

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use sardonyx_data::zoo;
use sardonyx_data::{
    Contents, ModelFolder, Normalization, PictureOptions, Preprocessing, Reading, TableOptions,
};
use sardonyx_graph::{Axis, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, Value, bail, err};

use crate::{AsModel, IntoValue, ModelData, names};

/// Gathers a model's inputs from data files, pictures, sounds, JSON text and seeded values.
///
/// Text and pictures have no element type and no clear shape, so they are read as the input that they
/// fill declares. Stored floats and integers of another width are converted if they are in range.
///
/// ```
/// use sardonyx::{Inputs, Model, Session};
///
/// # std::env::set_current_dir("../..").unwrap();
/// let model = Model::load("examples/digits.onnx")?;
/// let mut inputs = Inputs::new(&model);
/// inputs.read("examples/seven.png")?;
/// let outputs = Session::new(&model)?.run(inputs.iter())?;
/// assert!(outputs["probabilities"].view::<f32>()?[[0, 7]] > 0.9);
/// # Ok::<(), sardonyx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inputs<'m> {
    pub(crate) model: &'m ModelData,
    values: Vec<(&'m ValueInfo, Value)>,
    sizes: Vec<(String, usize)>,
    pub(crate) preprocessing: Preprocessing,
    pub(crate) table: TableOptions,
    /// The name and shape of a mask that goes with a picture or sound that was read.
    mask: Option<(&'static str, Vec<usize>)>,
    notes: Vec<String>,
}

impl<'m> Inputs<'m> {
    /// No inputs yet.
    pub fn new(model: &'m impl AsModel) -> Self {
        let (values, sizes, preprocessing, table, notes) = Default::default();
        Self { model: model.model_data(), values, sizes, preprocessing, table, mask: None, notes }
    }

    /// Gives a named axis the size that later pictures and random values will have.
    pub fn set_dim(&mut self, name: &str, size: usize) -> Result<()> {
        let named = self.declared().iter().flat_map(ValueInfo::axes).filter_map(Axis::name);
        let known = named.sorted().dedup().collect_vec();
        if !known.contains(&name) {
            let error = err!(Input, "no input of the model has an axis named {name:?}")
                .with_detail(names::its("named axes", &known));
            return Err(names::suggest(error, name, known.into_iter()));
        }
        self.sizes.insert(0, (name.to_owned(), size));
        Ok(())
    }

    /// Sets how later pictures are scaled. Without it, their values run from 0 to 1.
    pub fn set_normalization(&mut self, normalization: Normalization) {
        self.preprocessing.normalization = Some(normalization);
    }

    /// Sets how later pictures are resized, and the order of their colours.
    pub fn set_picture_options(&mut self, options: PictureOptions) {
        self.preprocessing.picture = options;
    }

    /// Sets the rate that later sounds are resampled to.
    pub fn set_sample_rate(&mut self, hertz: u32) {
        self.preprocessing.sample_rate = Some(hertz);
    }

    /// Lets the files beside the model, such as `preprocessor_config.json`, supply what is not set here.
    pub fn set_model_file(&mut self, path: impl AsRef<Path>) {
        self.preprocessing.folder = Some(Arc::new(ModelFolder::of(path.as_ref())));
    }

    /// The rate that is set, or else that the model's folder states.
    pub fn sample_rate(&self) -> Result<Option<u32>> {
        match (self.preprocessing.sample_rate, &self.preprocessing.folder) {
            (None, Some(folder)) => folder.sample_rate(),
            (rate, _) => Ok(rate),
        }
    }

    /// The file in the model's folder that names its classes, if there is one.
    pub fn labels_file(&self) -> Option<std::path::PathBuf> {
        self.preprocessing.folder.as_ref()?.labels()
    }

    /// Sets how later tables and other text files are read.
    pub fn set_table_options(&mut self, options: TableOptions) {
        self.table = options;
    }

    /// Fills an input with a value.
    pub fn insert(&mut self, name: &str, value: impl IntoValue) -> Result<()> {
        let input = self.input(name)?;
        if self.is_filled(input) {
            bail!(Input, "input {name:?} is given twice");
        }
        self.values.push((input, value.into_value()?));
        Ok(())
    }

    /// Fills an input from JSON text, such as `16000` or `[[1, 2], [3, 4]]`.
    pub fn insert_json(&mut self, name: &str, json: &str) -> Result<()> {
        let value = self.reading(&[self.input(name)?]).literal(json);
        self.insert(name, value.map_err(|error| error.at(format_args!("input {name:?}")))?)
    }

    /// Reads a file. One of named values (`.npz`, `.safetensors`, a JSON object, a table whose header names
    /// inputs) fills inputs by name. One of a single value (`.npy`, `.pb`, a JSON list, any other table,
    /// a picture) fills the first input that has none.
    pub fn read(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (path, unfilled) = (path.as_ref(), self.unfilled());
        match (self.contents(path, &unfilled)?, unfilled.first()) {
            (Contents::One(value), Some(input)) => self.insert(&input.name, value),
            (Contents::One(_), None) => Err(err!(Input, "no input is left for {} to fill", path.display())
                .with_detail(names::its("inputs", self.model.inputs()))),
            (Contents::Named(values), _) if self.is_test_set(&values) => self.read_test_set(path),
            (Contents::Named(values), _) => values.into_iter().try_for_each(|(name, value)| {
                self.insert(&name, value).map_err(|error| error.at(path.display()))
            }),
        }
    }

    /// Fills one input from a file: with its only value, or with the one that has the input's name.
    pub fn read_as(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut values = match self.contents(path, &[self.input(name)?])? {
            Contents::One(value) => return self.insert(name, value),
            Contents::Named(values) => values,
        };
        match values.iter().position(|entry| entry.0 == name).or((values.len() == 1).then_some(0)) {
            Some(position) => self.insert(name, values.swap_remove(position).1),
            None => {
                let held: Vec<_> = values.iter().map(|entry| format!("{:?}", entry.0)).collect();
                let error = err!(Input, "{} holds no value named {name:?}", path.display());
                Err(error.with_detail(names::its("values", &held)))
            }
        }
    }

    /// Fills a `pixel_mask` or `attention_mask` that has no value with ones, as transformers does, if a picture or a sound
    /// was prepared as the model's folder says.
    pub fn fill_masks(&mut self) -> Result<()> {
        let Some((name, own)) = self.mask.take() else { return Ok(()) };
        let Some(input) = self.unfilled().into_iter().find(|input| input.name == name) else { return Ok(()) };
        let fixed = |axis: usize| input.axes().get(axis).and_then(Axis::fixed).filter(|_| axis > 0);
        let mut mask = Tensor::zeros(
            DType::U8,
            &own.iter().enumerate().map(|(axis, &size)| fixed(axis).unwrap_or(size)).collect_vec(),
        )?;
        mask.bytes_mut()?.fill(1);
        let dtype = input.ty.as_ref().and_then(|ty| ty.as_tensor()?.dtype);
        self.insert(name, mask.cast(dtype.unwrap_or(DType::I64))?)
    }

    /// Fills the remaining inputs with values that depend on the seed alone: floats are standard normal,
    /// and all others 0 or 1.
    ///
    /// A named axis has the size that was set for it, or else that it has in a given input, or else 1.
    pub fn fill_random(&mut self, seed: u64) -> Result<()> {
        let mut generator = fastrand::Rng::with_seed(seed);
        for input in self.unfilled() {
            let value = random::value(input.ty.as_ref(), &|axis| self.size_of(axis), &mut generator)
                .map_err(|error| error.at(format_args!("cannot make up input {:?}", input.name)))?;
            self.values.push((input, value));
        }
        Ok(())
    }

    /// The names and values, for [`Session::run`](crate::Session::run).
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.values.iter().map(|(input, value)| (input.name.as_str(), value))
    }

    /// Whether every input that a run needs has a value.
    pub fn is_complete(&self) -> bool {
        self.unfilled().is_empty()
    }

    /// Notes for the user on how the data was changed, such as by resizing or skipping a header.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn declared(&self) -> &'m [ValueInfo] {
        &self.model.ir().graph.inputs
    }

    fn input(&self, name: &str) -> Result<&'m ValueInfo> {
        let found = self.declared().iter().find(|input| input.name == name);
        found.ok_or_else(|| names::unknown_input(name, self.model.inputs(), self.model.optional_inputs()))
    }

    fn is_filled(&self, input: &ValueInfo) -> bool {
        self.values.iter().any(|(filled, _)| filled.name == input.name)
    }

    pub(crate) fn unfilled(&self) -> Vec<&'m ValueInfo> {
        self.model.ir().graph.required_inputs().filter(|input| !self.is_filled(input)).collect()
    }

    pub(crate) fn reading<'a>(&'a self, targets: &'a [&'a ValueInfo]) -> Reading<'a> {
        let (inputs, preprocessing) = (self.declared(), self.preprocessing.clone());
        Reading {
            inputs,
            targets,
            sizes: &self.sizes,
            preprocessing,
            table: self.table,
            ..Reading::default()
        }
    }

    fn contents(&mut self, path: &Path, targets: &[&ValueInfo]) -> Result<Contents> {
        let mut reading = self.reading(targets);
        let (contents, notes, mask) = (reading.file(path)?, reading.notes, reading.mask);
        self.mask = mask.or(self.mask.take());
        self.note(path, &notes);
        Ok(contents)
    }

    /// Whether these are the members of a Model Zoo `test_data_N.npz`, and not the model's own inputs.
    fn is_test_set(&self, values: &[(String, Value)]) -> bool {
        let names: Vec<&str> = values.iter().map(|entry| entry.0.as_str()).collect();
        matches!(names[..], ["inputs", "outputs"] | ["outputs", "inputs"]) && self.input("outputs").is_err()
    }

    fn read_test_set(&mut self, path: &Path) -> Result<()> {
        let set =
            zoo::read_test_set(path, &self.model.ir().graph).map_err(|error| error.at(path.display()))?;
        self.note(path, &set.notes);
        set.inputs.into_iter().try_for_each(|(name, value)| self.insert(&name, value))
    }

    fn note(&mut self, path: &Path, notes: &[String]) {
        self.notes.extend(notes.iter().map(|note| format!("{}: {note}", path.display())));
    }

    fn size_of(&self, axis: &Axis) -> usize {
        let chosen = self.sizes.iter().map(|(name, size)| (name.as_str(), *size));
        let given = self.values.iter().flat_map(|(input, value)| {
            let shape = if let Value::Tensor(tensor) = value { tensor.shape() } else { &[] };
            input.axes().iter().zip(shape).filter_map(|(axis, &size)| Some((axis.name()?, size)))
        });
        let by_name =
            || chosen.chain(given).find(|(name, _)| Some(*name) == axis.name()).map(|found| found.1);
        axis.fixed().or_else(by_name).unwrap_or(1)
    }
}
