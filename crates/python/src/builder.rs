//! The builder. `sardonyx/_builder.py` gives it its operators and its defaults.

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};
use sardonyx::{AttributeValue, Dim, NodeBuilder, Operand, Type};

use crate::arrays::{element_type, to_own_tensor};
use crate::callbacks::{pass_through, resumed};
use crate::errors::{Failure, Result};
use crate::model::{Model, Port};

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Builder(pub sardonyx::Builder);

#[pyclass(frozen, module = "sardonyx._native")]
pub struct Var(sardonyx::Var);

/// A branch or a body, for an attribute of a node. It comes from `Builder.subgraph`.
#[pyclass(frozen, module = "sardonyx")]
pub struct Subgraph(sardonyx::Subgraph);

/// From a number, a name or None.
pub struct Size(pub Dim);

/// From a NumPy type, and a shape or None.
pub struct TensorType(pub Type);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    fn extract(size: Borrowed<PyAny>) -> PyResult<Self> {
        if size.is_none() {
            return Ok(Self(Dim::Unknown));
        }
        if let Ok(name) = size.cast::<PyString>() {
            return Ok(Self(Dim::Named(name.to_string())));
        }
        match size.extract::<i64>()? {
            size @ 1.. => Ok(Self(Dim::Fixed(size as usize))),
            size => Err(Failure::input(format!(
                "an axis cannot have the size {size}; for any size, give a name or None"
            ))
            .into()),
        }
    }
}

impl FromPyObject<'_, '_> for TensorType {
    type Error = PyErr;

    fn extract(pair: Borrowed<PyAny>) -> PyResult<Self> {
        let (descr, shape): (Bound<PyArrayDescr>, Option<Vec<Size>>) = pair.extract()?;
        let dtype = element_type(&descr)?;
        Ok(Self(shape.map_or(Type::unranked(dtype), |shape| {
            Type::tensor(dtype, shape.into_iter().map(|size| size.0))
        })))
    }
}

/// The values that a Python function returned. Its exception comes out of [`resumed`].
pub fn returned(result: PyResult<Bound<PyAny>>) -> sardonyx::Result<Vec<sardonyx::Var>> {
    let vars = result.and_then(|list| {
        list.extract::<Vec<PyRef<Var>>>().map(|vars| vars.iter().map(|var| var.0.clone()).collect())
    });
    vars.map_err(pass_through)
}

fn operand(object: &Bound<PyAny>) -> Result<Operand> {
    Ok(if let Ok(var) = object.cast::<Var>() {
        var.get().0.clone().into()
    } else if object.is_none() {
        Operand::ABSENT
    } else if object.is_instance_of::<PyInt>() {
        object.extract::<i64>()?.into()
    } else if object.is_instance_of::<PyFloat>() {
        object.extract::<f64>()?.into()
    } else {
        to_own_tensor(object.cast().map_err(PyErr::from)?)?.into()
    })
}

fn attribute(object: &Bound<PyAny>) -> Result<AttributeValue> {
    Ok(if let Ok(subgraph) = object.cast::<Subgraph>() {
        subgraph.get().0.clone().into()
    } else if let Ok(array) = object.cast::<PyUntypedArray>() {
        to_own_tensor(array)?.into()
    } else if let Ok(descr) = object.cast::<PyArrayDescr>() {
        element_type(descr)?.into()
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        bytes.as_bytes().into()
    } else {
        let kinds = [
            extracted::<i64>,
            extracted::<f64>,
            extracted::<Vec<i64>>,
            extracted::<Vec<f32>>,
            extracted::<String>,
            extracted::<Vec<String>>,
        ];
        let wrong = "it must be a number, a string, a list of those, an array, a type or a subgraph";
        kinds.iter().find_map(|kind| kind(object)).ok_or_else(|| Failure::input(wrong))?
    })
}

fn extracted<'py, T: FromPyObjectOwned<'py> + Into<AttributeValue>>(
    object: &Bound<'py, PyAny>,
) -> Option<AttributeValue> {
    object.extract::<T>().ok().map(Into::into)
}

#[pymethods]
impl Builder {
    #[new]
    fn new(opset: i64) -> Result<Self> {
        Ok(Self(sardonyx::Builder::new(opset)?))
    }

    #[staticmethod]
    fn from_model(py: Python, model: &Model) -> Result<Self> {
        Ok(Self(py.detach(|| sardonyx::Builder::from_model(&model.0))?))
    }

    fn opset(&self) -> i64 {
        self.0.opset()
    }

    fn input(&self, name: &str, ty: TensorType) -> Result<Var> {
        Ok(Var(self.0.input(name, ty.0)?))
    }

    fn weight(&self, name: Option<&str>, array: &Bound<PyUntypedArray>) -> Result<Var> {
        let tensor = to_own_tensor(array)?;
        Ok(Var(match name {
            Some(name) => self.0.weight(name, tensor)?,
            None => self.0.constant(tensor),
        }))
    }

    fn value(&self, name: &str) -> Result<Var> {
        Ok(Var(self.0.value(name)?))
    }

    /// `identity` is the operator, its domain, the node's name, and the opset whose form it has.
    fn op(
        &self,
        identity: (String, String, String, Option<i64>),
        inputs: Vec<Bound<PyAny>>,
        attributes: Vec<(String, Bound<PyAny>)>,
        outputs: usize,
    ) -> Result<Vec<Var>> {
        let (op_type, domain, name, opset) = identity;
        let node = self.0.op(&op_type).domain(&domain).name(&name);
        let node = opset.into_iter().fold(node, NodeBuilder::opset);
        let mut node = node.inputs(inputs.iter().map(operand).collect::<Result<Vec<_>>>()?);
        for (name, value) in attributes {
            let value =
                attribute(&value).map_err(|error| error.at(format_args!("the attribute {name:?}")))?;
            node = node.attribute(&name, value);
        }
        Ok(Var::list(node.add_with_outputs(outputs)?))
    }

    fn import_domain(&self, domain: &str, version: i64) -> Result<()> {
        Ok(self.0.import(domain, version)?)
    }

    fn declare(&self, value: &Var, ty: TensorType) -> Result<()> {
        Ok(self.0.declare(&value.0, ty.0)?)
    }

    fn call(&self, model: &Model, inputs: Vec<Bound<PyAny>>) -> Result<Vec<Var>> {
        Ok(Var::list(self.0.call(&model.0, inputs.iter().map(operand).collect::<Result<Vec<_>>>()?)?))
    }

    fn subgraph(&self, inputs: Vec<TensorType>, write: &Bound<PyAny>) -> Result<Subgraph> {
        let types: Vec<_> = inputs.into_iter().map(|ty| ty.0).collect();
        resumed(self.0.subgraph(&types, |inputs| returned(write.call1((Var::list(inputs.to_vec()),)))))
            .map(Subgraph)
    }

    fn output(&self, name: &str, value: &Var) -> Result<()> {
        Ok(self.0.output(name, &value.0)?)
    }

    fn build(&self, py: Python) -> Result<Model> {
        Ok(Model(py.detach(|| self.0.build())?))
    }
}

impl Var {
    pub fn list(vars: Vec<sardonyx::Var>) -> Vec<Self> {
        vars.into_iter().map(Self).collect()
    }
}

#[pymethods]
impl Var {
    fn port(&self) -> Result<Port> {
        Ok(Port(self.0.port()?))
    }
}
