use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::callbacks::detached;
use crate::errors::Result;
use crate::model::{Model, Port};
use crate::session::{CancelToken, CustomOperators, Settings, inputs_of, run_options, session_options};
use crate::values::to_list;

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Decoder(sardonyx::Decoder);

#[pyclass(frozen, module = "sardonyx._native")]
pub struct KeyValueCache(sardonyx::KeyValueCache);

#[pymethods]
impl Decoder {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        settings: Settings,
        custom: CustomOperators,
        pairs: Option<Vec<(String, String)>>,
    ) -> Result<Self> {
        let options = session_options(settings, custom);
        let decoder = detached(py, || match pairs {
            Some(pairs) => sardonyx::Decoder::with_pairs(&model.0, &options, pairs),
            None => sardonyx::Decoder::with_options(&model.0, &options),
        });
        Ok(Self(decoder?))
    }

    fn inputs(&self) -> Vec<Port> {
        Port::list(self.0.inputs())
    }

    fn outputs(&self) -> Vec<Port> {
        Port::list(self.0.outputs())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    /// Gives the next cache, and the outputs.
    fn step<'py>(
        &self,
        cache: &KeyValueCache,
        feed: &Bound<'py, PyDict>,
        timeout: Option<f64>,
        cancel: Option<&CancelToken>,
    ) -> Result<(KeyValueCache, Bound<'py, PyList>)> {
        let (options, inputs) = (run_options(timeout, cancel)?, inputs_of(feed, &[self.0.inputs()], false)?);
        let (mut cache, lent) = (cache.0.clone(), inputs.iter().map(|(name, value)| (&**name, value)));
        let outputs = detached(feed.py(), || self.0.step_with(&mut cache, lent, &options))?;
        Ok((KeyValueCache(cache), to_list(feed.py(), outputs.into_values())?))
    }
}

#[pymethods]
impl KeyValueCache {
    #[new]
    fn new() -> Self {
        Self(sardonyx::KeyValueCache::new())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}
