use pyo3::prelude::*;
use sardonyx::Limit;

use crate::errors::Result;

#[pyfunction]
pub fn limits() -> Vec<(&'static str, usize)> {
    Limit::ALL.iter().map(|limit| (limit.name(), limit.get())).collect()
}

#[pyfunction]
pub fn set_limit(name: &str, value: Option<usize>) -> Result<()> {
    let limit: Limit = name.parse()?;
    match value {
        Some(value) => limit.set(value)?,
        None => limit.reset(),
    }
    Ok(())
}
