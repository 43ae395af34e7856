use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::{Change, DiffOptions};

use crate::errors::Result;
use crate::model::Model;
use crate::session::inputs_of;

/// The fields of `sardonyx.Gap`, `Change` and `RunDiff`.
type GapRow = (usize, usize, Vec<usize>, f64);
type ChangeRow = (String, String, String, Option<String>, Option<String>, Option<GapRow>, String);
type RunRow = (usize, Vec<ChangeRow>, Vec<ChangeRow>);

#[pyfunction]
pub fn diff(
    py: Python,
    first: &Model,
    second: &Model,
    feed: Option<&Bound<PyDict>>,
    limits: (Option<f64>, Option<f64>, Option<i32>),
    outputs_only: bool,
) -> Result<(bool, Vec<ChangeRow>, Option<RunRow>, String)> {
    let (rtol, atol, decimal) = limits;
    let options = rtol.into_iter().fold(DiffOptions::new(), DiffOptions::rtol);
    let options = atol.into_iter().fold(options, DiffOptions::atol);
    let options = decimal.into_iter().fold(options, DiffOptions::decimal).outputs_only(outputs_only);
    let ports = [first.0.inputs(), first.0.optional_inputs(), second.0.inputs(), second.0.optional_inputs()];
    let inputs = feed.map(|feed| inputs_of(feed, &ports)).transpose()?;
    let options = inputs.into_iter().fold(options, DiffOptions::inputs);
    let diff = py.detach(|| first.0.diff_with(&second.0, &options))?;
    let run = diff.run.as_ref().map(|run| (run.compared, rows(&run.values), rows(&run.outputs)));
    Ok((diff.is_same(), rows(&diff.changes), run, diff.to_string()))
}

fn rows(changes: &[Change]) -> Vec<ChangeRow> {
    let row = |change: &Change| {
        let Change { kind, name, place, first, second, gap, .. } = change.clone();
        let gap = gap.map(|gap| (gap.count, gap.total, gap.worst, gap.distance));
        (kind.to_string(), name, place, first, second, gap, change.to_string())
    };
    changes.iter().map(row).collect()
}
