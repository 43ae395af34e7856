use pyo3::prelude::*;
use pyo3::types::PyIterator;
use sardonyx::{QuantizeOptions, QuantizeProgress, Quantizer};

use crate::callbacks::{attached, detached};
use crate::errors::Result;
use crate::model::Model;
use crate::session::{CustomOperators, Settings, inputs_of, session_options};
use crate::values::serialized;

/// Gives the model, the report and its text. `samples` yields dicts.
#[pyfunction]
pub fn quantize<'py>(
    model: &Model,
    samples: Bound<'py, PyIterator>,
    to: &str,
    max_error: Option<f64>,
    settings: Settings,
    custom: CustomOperators,
    watch: Py<PyAny>,
) -> Result<(Model, Bound<'py, PyAny>, String)> {
    let (py, model) = (samples.py(), &model.0);
    let options = QuantizeOptions::new().to(to.parse()?).session(session_options(settings, custom));
    let options = max_error.into_iter().fold(options, QuantizeOptions::max_error);
    let show = |progress: &QuantizeProgress| {
        attached(|py| watch.call1(py, (progress.stage, progress.done, progress.total)).map(drop))
    };
    let mut quantizer = detached(py, || Quantizer::new(model, &options))?;
    for (index, sample) in samples.enumerate() {
        let place = format!("sample {index}");
        let inputs = inputs_of(
            sample?.cast().map_err(PyErr::from)?,
            &[model.inputs(), model.optional_inputs()],
            false,
        );
        let inputs = inputs.map_err(|error| error.at(place.clone()))?;
        detached(py, || quantizer.add(inputs, show).map_err(|error| error.at(place)))?;
    }
    let (quantized, report) = detached(py, || quantizer.finish(show))?;
    Ok((Model(quantized), serialized(py, &report)?, report.to_string()))
}
