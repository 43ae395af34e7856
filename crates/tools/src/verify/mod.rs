mod compare;
mod json;
mod report;
mod tolerance;

use std::path::{Path, PathBuf};

pub(crate) use compare::Comparison;
pub use compare::as_real;
pub use report::{Difference, Mismatch, ModelReport, Report, SetReport};
use sardonyx_data::zoo::{self, Unpacked, set_name};
use sardonyx_tensor::{Error, Result, Value};
pub(crate) use tolerance::{CommonOptions, Tolerance};

use crate::test_data::load_found;
use crate::{ModelData, RunOptions, Session};

/// How [`verify_with`] runs models and compares their outputs.
///
/// A float passes if `|got - expected| <= atol + rtol * |expected|`, and a NaN matches a NaN. Unless they
/// are set here, `rtol` and `atol` come from a `data.json` beside the model, or else are 1e-3 and 1e-7.
/// Integers must be equal unless a tolerance is set here.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct VerifyOptions {
    common: CommonOptions,
}

impl VerifyOptions {
    /// What [`verify`] does.
    pub fn new() -> Self {
        Self::default()
    }
}

/// Runs every model at a path on its test data, and compares the outputs with the stored ones.
///
/// The path is an `.onnx` file, a Model Zoo folder or `.tar.gz` archive, or a folder with many of those.
/// Whatever goes wrong, from a missing file to a wrong element, is a failure in the report. So is a model
/// without test data.
///
/// ```no_run
/// let report = sardonyx::verify("resnet50.tar.gz");
/// assert!(report.passed(), "{report}");
/// ```
pub fn verify(path: impl AsRef<Path>) -> Report {
    verify_with(path, &VerifyOptions::new())
}

/// Like [`verify`], with a choice of tolerances. To show progress, call it on each of
/// [`find_models`](crate::find_models).
pub fn verify_with(path: impl AsRef<Path>, options: &VerifyOptions) -> Report {
    let path = path.as_ref();
    let verify_found = |found: &PathBuf| match zoo::is_archive(found) {
        true => verify_archive(found, options).unwrap_or_else(|error| vec![failure(found, error)]),
        false => vec![verify_model(found, options)],
    };
    let models = match options.common.check().and_then(|()| zoo::find(path)) {
        Ok(found) => found.iter().flat_map(verify_found).collect(),
        Err(error) => vec![failure(path, error)],
    };
    Report { models }
}

fn failure(path: &Path, error: Error) -> ModelReport {
    ModelReport { path: path.to_owned(), sets: Vec::new(), warnings: Vec::new(), error: Some(error) }
}

/// Reports on the models as if the archive were a folder.
fn verify_archive(archive: &Path, options: &VerifyOptions) -> Result<Vec<ModelReport>> {
    let unpacked = Unpacked::new(archive)?;
    let relocate = |error: Error| unpacked.relocate_error(&error);
    let reports = zoo::find(unpacked.path()).map_err(relocate)?.into_iter().map(|found| {
        let mut report = verify_model(&found, options);
        report.path = unpacked.relocate(&found);
        let errors = report.sets.iter_mut().map(|set| &mut set.error).chain([&mut report.error]);
        errors.for_each(|error| *error = error.take().map(relocate));
        report
    });
    Ok(reports.collect())
}

fn verify_model(path: &Path, options: &VerifyOptions) -> ModelReport {
    verify_sets(path, options).unwrap_or_else(|error| failure(path, error))
}

fn verify_sets(path: &Path, options: &VerifyOptions) -> Result<ModelReport> {
    let model = load_found(path)?;
    let sets = zoo::find_test_sets(path)?;
    let (rtol, atol) = zoo::stated_tolerance(path)?;
    let tolerance = options.common.tolerance((rtol.unwrap_or(1e-3), atol.unwrap_or(1e-7)));
    let session = Session::with_options(&model, &options.common.session.with_declared_outputs())?;
    let reports = sets.iter().map(|set| {
        let mut report =
            SetReport { name: set_name(set), mismatches: Vec::new(), notes: Vec::new(), error: None };
        report.error = verify_set(set, &model, &session, &options.common.run, tolerance, &mut report).err();
        report
    });
    let warnings = session.warnings().to_vec();
    Ok(ModelReport { path: path.to_owned(), sets: reports.collect(), warnings, error: None })
}

fn verify_set(
    path: &Path,
    model: &ModelData,
    session: &Session,
    options: &RunOptions,
    tolerance: Tolerance,
    report: &mut SetReport,
) -> Result<()> {
    let set = zoo::read_test_set(path, &model.ir().graph)?;
    report.notes = set.notes;
    let outputs = session.run_with(set.inputs, options)?;
    let mut comparison = Comparison { tolerance, mismatches: &mut report.mismatches };
    for ((name, got), (_, mut expected)) in outputs.iter().zip(set.outputs) {
        if let (true, Value::Tensor(got), Value::Tensor(stored)) = (set.shapes_are_loose, got, &mut expected)
            && got.shape() != stored.shape()
            && got.len() == stored.len()
        {
            report.notes.push(zoo::matched_by_count(name, stored.shape(), got.shape()));
            *stored = stored.reshape(got.shape())?;
        }
        comparison.values(name, got, &expected)?;
    }
    Ok(())
}
