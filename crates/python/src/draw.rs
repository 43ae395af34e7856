use std::path::PathBuf;

use pyo3::prelude::*;

use crate::errors::Result;
use crate::model::Model;

#[pyfunction]
pub fn draw(py: Python, model: &Model, path: PathBuf) -> Result<()> {
    Ok(py.detach(|| model.0.draw(path))?)
}

#[pyfunction]
pub fn to_text(py: Python, model: &Model) -> String {
    py.detach(|| model.0.to_string())
}

#[pyfunction]
pub fn to_svg(py: Python, model: &Model) -> String {
    py.detach(|| model.0.to_svg())
}

#[pyfunction]
pub fn to_html(py: Python, model: &Model) -> String {
    py.detach(|| model.0.to_html())
}

#[pyfunction]
pub fn to_dot(py: Python, model: &Model) -> String {
    py.detach(|| model.0.to_dot())
}
