use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList};
use sardonyx::{RunOptions, SessionOptions, Value, config};
use smallvec::SmallVec;

use crate::arrays::objects_to_tensor;
use crate::callbacks::{detached, signal_watch};
use crate::custom::PythonOperator;
use crate::errors::{Failure, Result};
use crate::model::{Model, Port};
use crate::values::{serialized, to_list, to_value};

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Session(sardonyx::Session, Leniency);

/// Whether to take the inputs that ONNX Runtime does, and the standard does not.
type Leniency = bool;

#[pyclass(frozen, module = "sardonyx._native")]
pub struct CancelToken(sardonyx::CancelToken);

/// The threads, whether to optimise, whether to round strictly, and the seed.
pub type Settings = (usize, bool, bool, Option<u64>);

/// The domain and name of each, and what builds it from a node.
pub type CustomOperators = Vec<(String, String, Py<PyAny>)>;

pub fn session_options(
    (threads, optimize, strict, seed): Settings,
    custom: CustomOperators,
) -> SessionOptions {
    let options = SessionOptions::new().threads(threads).optimize(optimize).strict_rounding(strict);
    let mut options = seed.into_iter().fold(options, SessionOptions::seed);
    for (domain, name, build) in custom {
        options = options.custom_operator(&domain, &name, move |node| PythonOperator::new(&build, node));
    }
    options
}

#[pyfunction]
pub fn check_config_entry(key: &str, value: &str) -> Result<()> {
    Ok(config::check(key, value)?)
}

/// Whether these config entries ask for strict rounding, and the folder of external data that they name.
#[pyfunction]
pub fn read_config(entries: HashMap<String, String>) -> (bool, Option<String>) {
    let is_strict = entries.iter().any(|(key, value)| config::asks_for_strict_rounding(key, value));
    (is_strict, entries.get(config::DATA_FOLDER).filter(|folder| !folder.is_empty()).cloned())
}

pub fn run_options(timeout: Option<f64>, cancel: Option<&CancelToken>) -> Result<RunOptions> {
    let options = RunOptions::new().stop_if(signal_watch());
    let mut options = cancel.iter().fold(options, |options, token| options.cancel_token(&token.0));
    if let Some(seconds) = timeout.filter(|&seconds| seconds != f64::INFINITY) {
        let refused = |_| Failure::input(format!("a timeout cannot be {seconds} seconds"));
        options = options.timeout(Duration::try_from_secs_f64(seconds).map_err(refused)?);
    }
    Ok(options)
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        settings: Settings,
        outputs: Option<Vec<String>>,
        custom: CustomOperators,
        profiling: bool,
        is_lenient: Leniency,
    ) -> Result<Self> {
        let options = session_options(settings, custom).profiling(profiling).squeeze_scalars(is_lenient);
        let options = outputs.into_iter().fold(options, SessionOptions::outputs);
        Ok(Self(detached(py, || sardonyx::Session::with_options(&model.0, &options))?, is_lenient))
    }

    fn inputs(&self) -> Vec<Port> {
        Port::list(self.0.inputs())
    }

    fn optional_inputs(&self) -> Vec<Port> {
        Port::list(self.0.optional_inputs())
    }

    fn outputs(&self) -> Vec<Port> {
        Port::list(self.0.outputs())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn fallback_count(&self) -> u64 {
        self.0.fallback_count()
    }

    fn overridable_weights(&self) -> Vec<Port> {
        Port::list(self.0.overridable_weights())
    }

    fn inferred_outputs(&self, py: Python, model: &Model) -> Result<Vec<Port>> {
        Ok(Port::list(&py.detach(|| self.0.inferred_outputs(&model.0))?))
    }

    fn metadata<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        serialized(py, self.0.metadata())
    }

    fn end_profiling(&self, py: Python, stem: PathBuf) -> Result<Option<PathBuf>> {
        Ok(py.detach(|| self.0.end_profiling(stem))?)
    }

    fn profiling_start_ns(&self) -> u128 {
        let start = self.0.profiling_start().and_then(|start| start.duration_since(UNIX_EPOCH).ok());
        start.unwrap_or_default().as_nanos()
    }

    #[pyo3(signature = (feed, names, timeout = None, cancel = None, /))]
    fn run<'py>(
        &self,
        feed: &Bound<'py, PyDict>,
        names: Option<Vec<PyBackedStr>>,
        timeout: Option<f64>,
        cancel: Option<&CancelToken>,
    ) -> Result<Bound<'py, PyList>> {
        let options = run_options(timeout, cancel)?;
        // The run only borrows the inputs, so that the arrays are released here, with the GIL held.
        let inputs = inputs_of(feed, &[self.0.inputs(), self.0.optional_inputs()], self.1)?;
        let borrowed = inputs.iter().map(|(name, value)| (&**name, value));
        let outputs = detached(feed.py(), || match &names {
            Some(names) => self.0.run_for(names, borrowed, &options),
            None => self.0.run_with(borrowed, &options),
        })?;
        to_list(feed.py(), outputs.into_values())
    }
}

/// Converts a feed. A list or a number takes the type of the first port that has its name.
pub fn inputs_of(
    feed: &Bound<PyDict>,
    ports: &[&[sardonyx::Port]],
    is_lenient: Leniency,
) -> Result<SmallVec<[(PyBackedStr, Value); 4]>> {
    // Converting a value can run Python code, which must not change the dict while it is being read.
    let entries: SmallVec<[_; 4]> = feed.iter().collect();
    let inputs = entries.into_iter().map(|(key, object)| {
        let not_text = |_| Failure::input(format!("an input's name must be a string, not {key:?}"));
        let name: PyBackedStr = key.extract().map_err(not_text)?;
        let declared = || {
            let mut ports = ports.iter().copied().flatten();
            ports.find(|port| port.name() == &*name).map(|port| port.ty().clone())
        };
        let value = match object.cast::<PyUntypedArray>() {
            Ok(array) if is_lenient && array.dtype().kind() == b'O' => {
                objects_to_tensor(array).map(Value::from)
            }
            _ => to_value(&object, &declared),
        };
        let value = value.map_err(|error| error.at(format!("input {:?}", &*name)))?;
        Ok((name, value))
    });
    inputs.collect()
}

#[pymethods]
impl CancelToken {
    #[new]
    fn new() -> Self {
        Self(sardonyx::CancelToken::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
