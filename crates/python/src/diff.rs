use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::DiffOptions;

use crate::errors::Result;
use crate::model::Model;
use crate::session::inputs_of;
use crate::values::serialized;

/// Gives the report, its text, and the text of each change in the order in which the report has them.
#[pyfunction]
pub fn diff<'py>(
    py: Python<'py>,
    first: &Model,
    second: &Model,
    feed: Option<&Bound<PyDict>>,
    limits: (Option<f64>, Option<f64>, Option<i32>),
    outputs_only: bool,
    rank: bool,
) -> Result<(Bound<'py, PyAny>, String, Vec<String>)> {
    let (rtol, atol, decimal) = limits;
    let options = DiffOptions::new().outputs_only(outputs_only).rank(rank);
    let options = rtol.into_iter().fold(options, DiffOptions::rtol);
    let options = atol.into_iter().fold(options, DiffOptions::atol);
    let options = decimal.into_iter().fold(options, DiffOptions::decimal);
    let ports = [first.0.inputs(), first.0.optional_inputs(), second.0.inputs(), second.0.optional_inputs()];
    let inputs = feed.map(|feed| inputs_of(feed, &ports, false)).transpose()?;
    let options = inputs.into_iter().fold(options, DiffOptions::inputs);
    let diff = py.detach(|| first.0.diff_with(&second.0, &options))?;
    let in_run = diff.run.iter().flat_map(|run| run.values.iter().chain(&run.outputs));
    let texts = diff.changes.iter().chain(in_run).map(ToString::to_string).collect();
    Ok((serialized(py, &diff)?, diff.to_string(), texts))
}
