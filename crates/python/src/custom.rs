//! Operators that are written in Python. `sardonyx/_custom.py` makes the two functions of each node.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use sardonyx::{CustomOperator, Node, Operands, Type, Value};

use crate::arrays::to_own_tensor;
use crate::builder::TensorType;
use crate::callbacks::caused_by;
use crate::errors::Result;
use crate::graph::attributes_of;
use crate::model::Port;
use crate::values::to_object;

pub struct PythonOperator {
    input_names: Vec<String>,
    infer: Py<PyAny>,
    run: Py<PyAny>,
}

fn in_python<T>(call: impl FnOnce(Python) -> Result<T>) -> sardonyx::Result<T> {
    Python::attach(|py| call(py).map_err(|failure| caused_by(py, failure)))
}

impl PythonOperator {
    pub fn new(build: &Py<PyAny>, node: Node) -> sardonyx::Result<Self> {
        in_python(|py| {
            let (outputs, attributes) =
                (node.outputs().collect::<Vec<_>>(), attributes_of(py, node, std::iter::empty())?);
            let (infer, run) = build.call1(py, (outputs, attributes))?.extract(py)?;
            Ok(Self { input_names: node.inputs().map(String::from).collect(), infer, run })
        })
    }
}

impl CustomOperator for PythonOperator {
    fn infer(&self, inputs: &Operands<Type>) -> sardonyx::Result<Vec<Type>> {
        let port =
            |(ty, name): (Option<&Type>, &String)| ty.map(|ty| Port(sardonyx::Port::named(name, ty.clone())));
        let ports: Vec<_> = inputs.iter().zip(&self.input_names).map(port).collect();
        in_python(|py| {
            let types: Vec<TensorType> = self.infer.call1(py, (ports,))?.extract(py)?;
            Ok(types.into_iter().map(|ty| ty.0).collect())
        })
    }

    fn run(&self, inputs: &Operands<Value>) -> sardonyx::Result<Vec<Value>> {
        in_python(|py| {
            let objects = inputs.iter().map(|value| to_object(py, value.cloned().unwrap_or(Value::None)));
            let results = self.run.bind(py).call1((objects.collect::<Result<Vec<_>>>()?,))?;
            let arrays: Vec<Bound<PyUntypedArray>> = results.extract()?;
            arrays.iter().map(|array| to_own_tensor(array).map(Value::from)).collect()
        })
    }
}
