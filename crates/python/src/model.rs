use std::path::PathBuf;

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use sardonyx::{DType, Dim, LoadOptions, SaveOptions, Type, TypeKind};

use crate::arrays::{numpy_type, to_own_tensor};
use crate::errors::Result;
use crate::values::serialized;

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Model(pub sardonyx::Model);

/// The name and declared type of an input or an output.
#[pyclass(frozen, eq, module = "sardonyx")]
#[derive(PartialEq)]
pub struct Port(pub sardonyx::Port);

/// The folder of the data files, some of those files by name, and some of the weights by name.
type ExternalData<'py> = (Option<PathBuf>, Vec<(String, Vec<u8>)>, Vec<(String, Bound<'py, PyUntypedArray>)>);

fn load_options(external: Option<ExternalData>) -> Result<LoadOptions> {
    let (folder, files, weights) = external.unwrap_or_default();
    let options = folder.into_iter().fold(LoadOptions::new(), LoadOptions::data_folder);
    let options = files.into_iter().fold(options, |options, (name, bytes)| options.data_file(&name, bytes));
    weights.iter().try_fold(options, |options, (name, array)| Ok(options.weight(name, to_own_tensor(array)?)))
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, external: Option<ExternalData>) -> Result<Self> {
        let options = load_options(external)?;
        Ok(Self(py.detach(|| sardonyx::Model::load_with(path, &options))?))
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8], external: Option<ExternalData>) -> Result<Self> {
        let options = load_options(external)?;
        Ok(Self(py.detach(|| sardonyx::Model::from_bytes_with(data, &options))?))
    }

    fn save(&self, py: Python, path: PathBuf, external_data: Option<bool>) -> Result<()> {
        let options = external_data.into_iter().fold(SaveOptions::new(), SaveOptions::external_data);
        Ok(py.detach(|| self.0.save_with(path, &options))?)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_bytes())?))
    }

    fn inputs(&self) -> Vec<Port> {
        Port::list(self.0.inputs())
    }

    fn outputs(&self) -> Vec<Port> {
        Port::list(self.0.outputs())
    }

    fn opsets(&self) -> Vec<(&str, i64)> {
        self.0.opsets()
    }

    fn ir_version(&self) -> i64 {
        self.0.ir_version()
    }

    fn ops<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        serialized(py, &self.0.ops())
    }

    fn to_unlimited_bytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_unlimited_bytes())?))
    }

    fn metadata(&self) -> Vec<(&str, &str)> {
        self.0.metadata().collect()
    }

    fn draw(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.draw(path))?)
    }

    fn to_text(&self, py: Python) -> String {
        py.detach(|| self.0.to_string())
    }

    fn to_svg(&self, py: Python) -> String {
        py.detach(|| self.0.to_svg())
    }

    fn to_html(&self, py: Python) -> String {
        py.detach(|| self.0.to_html())
    }

    fn to_dot(&self, py: Python) -> String {
        py.detach(|| self.0.to_dot())
    }
}

impl Port {
    pub fn list(ports: &[sardonyx::Port]) -> Vec<Self> {
        ports.iter().cloned().map(Self).collect()
    }
}

#[pymethods]
impl Port {
    /// The name by which it is fed or fetched.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The NumPy type of its elements, or None if it is not a tensor.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArrayDescr>>> {
        self.0.dtype().map(|dtype| numpy_type(py, dtype)).transpose()
    }

    /// A size, a name or None for each axis; or None if not even their number is known.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(shape) = self.0.shape() else { return Ok(None) };
        let dims = shape.into_iter().map(|dim| match dim {
            Dim::Fixed(size) => size.into_py_any(py),
            Dim::Named(name) => name.into_py_any(py),
            _ => Ok(py.None()),
        });
        PyTuple::new(py, dims.collect::<PyResult<Vec<_>>>()?).map(Some)
    }

    /// Its type as the ONNX specification writes it, such as "tensor(float)".
    #[getter]
    fn r#type(&self) -> String {
        specified(self.0.ty())
    }

    /// What each axis stands for, such as "DATA_BATCH". Most models leave these empty.
    #[getter]
    fn denotations(&self) -> Vec<&str> {
        self.0.ty().denotations()
    }

    fn __repr__(&self) -> String {
        format!("<{}>", self.0)
    }
}

fn specified(ty: &Type) -> String {
    let element = |dtype: Option<DType>| dtype.map_or("undefined", DType::onnx_name);
    match (ty.kind(), ty.item().as_ref().map(specified)) {
        (TypeKind::Tensor, _) => format!("tensor({})", element(ty.dtype())),
        (TypeKind::SparseTensor, _) => format!("sparse_tensor({})", element(ty.dtype())),
        (TypeKind::Sequence, Some(item)) => format!("seq({item})"),
        (TypeKind::Optional, Some(item)) => format!("optional({item})"),
        (TypeKind::Map, Some(item)) => format!("map({},{item})", element(ty.key())),
        _ => "undefined".into(),
    }
}
