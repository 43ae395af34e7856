//! The functions that make a model out of others.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use sardonyx::reports::CheckReport;
use sardonyx::{ComposeOptions, Overrides};

use crate::arrays::to_own_tensor;
use crate::builder::{Builder, Size, TensorType, Var, returned};
use crate::callbacks::resumed;
use crate::errors::Result;
use crate::model::Model;
use crate::values::serialized;

fn made(py: Python, make: impl FnOnce() -> sardonyx::Result<sardonyx::Model> + Send) -> Result<Model> {
    Ok(Model(py.detach(make)?))
}

fn names(all: &[String]) -> Vec<&str> {
    all.iter().map(String::as_str).collect()
}

#[pyfunction]
pub fn problems<'py>(py: Python<'py>, model: &Model) -> Result<Bound<'py, PyAny>> {
    serialized(py, &py.detach(|| CheckReport::new(&model.0)))
}

#[pyfunction]
pub fn check(py: Python, model: &Model) -> Result<()> {
    Ok(py.detach(|| model.0.check())?)
}

#[pyfunction]
pub fn convert(py: Python, model: &Model, opset: i64) -> Result<Model> {
    made(py, || model.0.convert(opset))
}

#[pyfunction]
pub fn simplify(py: Python, model: &Model) -> Result<Model> {
    made(py, || model.0.simplify())
}

#[pyfunction]
pub fn infer_shapes(py: Python, model: &Model) -> Result<Model> {
    made(py, || model.0.infer_shapes())
}

#[pyfunction]
pub fn grad(py: Python, model: &Model, of: &str, wrt: Vec<String>) -> Result<Model> {
    made(py, || model.0.grad(of, &names(&wrt)))
}

#[pyfunction]
pub fn extract(py: Python, model: &Model, inputs: Vec<String>, outputs: Vec<String>) -> Result<Model> {
    made(py, || model.0.extract(&names(&inputs), &names(&outputs)))
}

#[pyfunction]
pub fn compose(
    py: Python,
    models: Vec<PyRef<Model>>,
    connect: Option<Vec<(String, String)>>,
    keep: Vec<String>,
    bridge: bool,
    share_inputs: bool,
) -> Result<Model> {
    let options = ComposeOptions::new().bridge(bridge).share_inputs(share_inputs);
    let mut options = keep.into_iter().fold(options, ComposeOptions::keep);
    if let Some(pairs) = connect {
        options = pairs.into_iter().fold(options.side_by_side(), |all, (from, to)| all.connect(from, to));
    }
    let models: Vec<_> = models.iter().map(|model| &model.0).collect();
    made(py, || sardonyx::compose_with(&models, &options))
}

#[pyfunction]
pub fn with_weights(
    py: Python,
    model: &Model,
    weights: Vec<(String, Bound<PyUntypedArray>)>,
) -> Result<Model> {
    let copied = |(name, array)| Ok((name, to_own_tensor(&array)?));
    let weights = weights.into_iter().map(copied).collect::<Result<Vec<_>>>()?;
    made(py, || model.0.with_weights(weights))
}

#[pyfunction]
pub fn with_overrides(
    py: Python,
    model: &Model,
    weights: Vec<(String, Bound<PyUntypedArray>)>,
    sizes_by_name: Vec<(String, usize)>,
    sizes_by_denotation: Vec<(String, usize)>,
) -> Result<Model> {
    let mut overrides = Overrides::new();
    for (name, array) in weights {
        overrides = overrides.weight(&name, to_own_tensor(&array)?);
    }
    overrides = sizes_by_name.iter().fold(overrides, |all, (name, size)| all.dim(name, *size));
    overrides =
        sizes_by_denotation.iter().fold(overrides, |all, (name, size)| all.dim_by_denotation(name, *size));
    made(py, || model.0.with_overrides(&overrides))
}

#[pyfunction]
pub fn rename(py: Python, model: &Model, names: Vec<(String, String)>) -> Result<Model> {
    made(py, || model.0.rename(names))
}

#[pyfunction]
pub fn add_outputs(py: Python, model: &Model, outputs: Vec<String>) -> Result<Model> {
    made(py, || model.0.add_outputs(&names(&outputs)))
}

#[pyfunction]
pub fn drop_outputs(py: Python, model: &Model, outputs: Vec<String>) -> Result<Model> {
    made(py, || model.0.drop_outputs(&names(&outputs)))
}

#[pyfunction]
pub fn with_dims(py: Python, model: &Model, sizes: Vec<(String, usize)>) -> Result<Model> {
    made(py, || model.0.with_dims(sizes))
}

#[pyfunction]
pub fn with_axis(py: Python, model: &Model, inputs: Vec<String>, axis: i64, size: Size) -> Result<Model> {
    made(py, || model.0.with_axis(&names(&inputs), axis, size.0))
}

#[pyfunction]
pub fn with_type(py: Python, model: &Model, name: &str, ty: TensorType) -> Result<Model> {
    made(py, || model.0.with_type(name, ty.0))
}

#[pyfunction]
pub fn replace_node(py: Python, model: &Model, node: &str, replacement: &Model) -> Result<Model> {
    made(py, || model.0.replace_node(node, &replacement.0))
}

#[pyfunction]
pub fn replace_node_with(model: &Model, node: &str, write: &Bound<PyAny>) -> Result<Model> {
    let write = |builder: &sardonyx::Builder, inputs: &[sardonyx::Var]| {
        returned(write.call1((Builder(builder.clone()), Var::list(inputs.to_vec()))))
    };
    resumed(model.0.replace_node_with(node, write)).map(Model)
}
