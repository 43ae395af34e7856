use pyo3::prelude::*;

use crate::errors::Result;
use crate::values::serialized;

#[pyfunction]
pub fn ops(py: Python<'_>) -> Result<Bound<'_, PyAny>> {
    serialized(py, &sardonyx::ops())
}
