use std::path::PathBuf;

use pyo3::prelude::*;
use sardonyx::{Loss, Optimizer, Progress, TableOptions, Tensor, TrainOptions};

use crate::arrays::to_tensor;
use crate::callbacks::{attached, detached};
use crate::errors::Result;
use crate::model::Model;
use crate::session::{CustomOperators, Settings, session_options};
use crate::values::parsed;

#[pyclass(module = "sardonyx._native")]
pub struct Trainer(sardonyx::Trainer);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    loss: String,
    train: Vec<String>,
    head: Option<usize>,
    output: Option<String>,
    target: Option<String>,
    epochs: usize,
    batch_size: Option<usize>,
    /// If this is set, the optimiser is SGD.
    momentum: Option<f64>,
    learning_rate: f64,
    weight_decay: f64,
    validation: f64,
    seed: u64,
    checkpoint: Option<PathBuf>,
    resume: bool,
    delimiter: Option<String>,
    decimal_mark: Option<String>,
    header: Option<bool>,
    encoding: String,
}

fn tensors(arrays: &Bound<PyAny>) -> PyResult<Vec<(String, Tensor)>> {
    let pairs: Vec<(String, Bound<PyAny>)> = arrays.extract()?;
    pairs.into_iter().map(|(name, array)| Ok((name, to_tensor(array.cast()?)?))).collect()
}

fn report(watch: &Py<PyAny>, progress: &Progress) -> sardonyx::Result<()> {
    let finished = progress.finished.map(|epoch| (epoch.validation_loss, epoch.validation_accuracy));
    attached(|py| {
        watch.call1(py, (progress.epoch, progress.batch, progress.batches, progress.loss, finished)).map(drop)
    })
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        choices: Choices,
        settings: Settings,
        custom: CustomOperators,
    ) -> Result<Self> {
        let table = TableOptions::new().encoding(choices.encoding.parse()?);
        let table = parsed(choices.delimiter)?.fold(table, TableOptions::delimiter);
        let table = parsed(choices.decimal_mark)?.fold(table, TableOptions::decimal_mark);
        let options = TrainOptions::new(Loss::named(&choices.loss))
            .table(choices.header.into_iter().fold(table, TableOptions::header))
            .weights(choices.train)
            .epochs(choices.epochs)
            .optimizer(choices.momentum.map_or(Optimizer::AdamW, |momentum| Optimizer::Sgd { momentum }))
            .learning_rate(choices.learning_rate)
            .weight_decay(choices.weight_decay)
            .validation(choices.validation)
            .seed(choices.seed)
            .resume(choices.resume)
            .session(session_options(settings, custom));
        let options = choices.head.into_iter().fold(options, TrainOptions::new_head);
        let options = choices.batch_size.into_iter().fold(options, TrainOptions::batch_size);
        let options = choices.output.into_iter().fold(options, TrainOptions::output);
        let options = choices.target.into_iter().fold(options, TrainOptions::target);
        let options = choices.checkpoint.into_iter().fold(options, TrainOptions::checkpoint);
        Ok(Self(detached(py, || sardonyx::Trainer::new(&model.0, &options))?))
    }

    fn fit(&mut self, arrays: &Bound<PyAny>, watch: Py<PyAny>) -> Result<()> {
        let (py, arrays) = (arrays.py(), tensors(arrays)?);
        detached(py, || self.0.fit(arrays.iter().cloned(), |progress| report(&watch, progress)))
    }

    fn fit_file(&mut self, py: Python, path: PathBuf, watch: Py<PyAny>) -> Result<()> {
        detached(py, || self.0.fit_file(path, |progress| report(&watch, progress)))
    }

    /// `start` begins an epoch, and gives a function that gives each batch and then `None`.
    fn fit_batches(&mut self, py: Python, start: Py<PyAny>, watch: Py<PyAny>) -> Result<()> {
        let batches = || {
            let next = attached(|py| start.call0(py))?;
            let batch = move |py: Python| {
                let batch = next.bind(py).call0()?;
                (!batch.is_none()).then(|| tensors(&batch)).transpose()
            };
            Ok(std::iter::from_fn(move || attached(&batch).transpose()))
        };
        detached(py, || self.0.fit_batches(batches, |progress| report(&watch, progress)))
    }

    fn model(&self) -> Result<Model> {
        Ok(Model(self.0.model()?))
    }

    fn has_diverged(&self) -> bool {
        self.0.has_diverged()
    }
}
