use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList};
use sardonyx::{RunOptions, SessionOptions, Value};
use smallvec::SmallVec;

use crate::errors::{Failure, Result};
use crate::model::{Model, Port};
use crate::values::{to_list, to_value};

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Session(sardonyx::Session);

#[pyclass(frozen, module = "sardonyx._native")]
pub struct CancelToken(sardonyx::CancelToken);

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        threads: usize,
        optimize: bool,
        outputs: Option<Vec<String>>,
    ) -> Result<Self> {
        let options = SessionOptions::new().threads(threads).optimize(optimize);
        let options = outputs.into_iter().fold(options, SessionOptions::outputs);
        Ok(Self(py.detach(|| sardonyx::Session::with_options(&model.0, &options))?))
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

    #[pyo3(signature = (feed, names, timeout = None, cancel = None, /))]
    fn run<'py>(
        &self,
        feed: &Bound<'py, PyDict>,
        names: Option<Vec<PyBackedStr>>,
        timeout: Option<f64>,
        cancel: Option<&CancelToken>,
    ) -> Result<Bound<'py, PyList>> {
        let mut options =
            cancel.iter().fold(RunOptions::new(), |options, token| options.cancel_token(&token.0));
        if let Some(seconds) = timeout.filter(|&seconds| seconds != f64::INFINITY) {
            let refused = |_| Failure::input(format!("a timeout cannot be {seconds} seconds"));
            options = options.timeout(Duration::try_from_secs_f64(seconds).map_err(refused)?);
        }
        // Lent to the run, so that the arrays are let go of here, with the GIL held.
        let inputs = self.inputs_of(feed)?;
        let lent = inputs.iter().map(|(name, value)| (&**name, value));
        let outputs = feed.py().detach(|| self.0.run_with(lent, &options))?;
        let values = match names {
            None => outputs.into_values(),
            Some(names) => {
                let chosen =
                    names.iter().map(|name| outputs.get(name).cloned()).collect::<sardonyx::Result<_>>()?;
                // Else the chosen would be shared, and so copied.
                drop(outputs);
                chosen
            }
        };
        to_list(feed.py(), values)
    }
}

impl Session {
    fn inputs_of(&self, feed: &Bound<PyDict>) -> Result<SmallVec<[(PyBackedStr, Value); 4]>> {
        // Converting a value can run Python code, which must not change the dict while it is being read.
        let entries: SmallVec<[_; 4]> = feed.iter().collect();
        let inputs = entries.into_iter().map(|(key, object)| {
            let not_text = |_| Failure::input(format!("an input's name must be a string, not {key:?}"));
            let name: PyBackedStr = key.extract().map_err(not_text)?;
            let declared = || {
                let mut ports = self.0.inputs().iter().chain(self.0.optional_inputs());
                ports.find(|port| port.name() == &*name).map(|port| port.ty().clone())
            };
            let value =
                to_value(&object, &declared).map_err(|error| error.at(format!("input {:?}", &*name)))?;
            Ok((name, value))
        });
        inputs.collect()
    }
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
