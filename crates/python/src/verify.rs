use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::{RunOptions, SessionOptions, Value, VerifyOptions};

use crate::callbacks::{detached, signal_watch};
use crate::errors::Result;
use crate::values::{serialized, to_object};

/// Gives each model's report, with its text.
#[pyfunction]
pub fn verify(
    py: Python<'_>,
    path: PathBuf,
    limits: (Option<f64>, Option<f64>, Option<i32>),
    threads: usize,
) -> Result<Vec<(Bound<'_, PyAny>, String)>> {
    let (rtol, atol, decimal) = limits;
    let options = VerifyOptions::new().session(SessionOptions::new().threads(threads));
    let options = rtol.into_iter().fold(options, VerifyOptions::rtol);
    let options = atol.into_iter().fold(options, VerifyOptions::atol);
    let options = decimal.into_iter().fold(options, VerifyOptions::decimal);
    let mut rows = Vec::new();
    // One at a time, so that Ctrl-C is not just one more failure in the report.
    for found in py.detach(|| sardonyx::find_models(&path)).unwrap_or(vec![path]) {
        let options = options.clone().run(RunOptions::new().stop_if(signal_watch()));
        let models = detached(py, || {
            let models = sardonyx::verify_with(found, &options).models;
            let mut errors = models.iter().flat_map(|model| &model.sets).filter_map(|set| set.error.clone());
            errors.find(|error| error.kind() == sardonyx::ErrorKind::Interrupted).map_or(Ok(models), Err)
        })?;
        for model in models {
            rows.push((serialized(py, &model)?, model.to_string()));
        }
        py.check_signals()?;
    }
    Ok(rows)
}

#[pyfunction]
pub fn load_test_data(py: Python<'_>, path: PathBuf) -> Result<Vec<(Bound<'_, PyDict>, Bound<'_, PyDict>)>> {
    let by_name = |values: Vec<(String, Value)>| {
        let dict = PyDict::new(py);
        for (name, value) in values {
            dict.set_item(name, to_object(py, value)?)?;
        }
        Result::Ok(dict)
    };
    let sets = py.detach(|| sardonyx::load_test_data(path))?;
    sets.into_iter().map(|set| Ok((by_name(set.inputs)?, by_name(set.outputs)?))).collect()
}
