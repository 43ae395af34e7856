//! The nodes and values of a graph, as plain rows. `sardonyx/_graph.py` makes objects of them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use sardonyx::{Attribute, ValueKind};

use crate::arrays::to_array;
use crate::errors::{Failure, Result};
use crate::model::{Model, Port};

/// A graph, identified by its path from the model.
#[pyclass(frozen, module = "sardonyx._native")]
pub struct Graph {
    model: sardonyx::Model,
    function: Option<usize>,
    /// The position of a node, and that of one of its subgraphs.
    path: Vec<(usize, usize)>,
}

/// Its name, operator, domain, inputs and outputs.
type NodeRow = (String, String, String, Vec<String>, Vec<String>);
/// Its name and type, its kind, whether it is an output, and the positions of its producer and consumers.
type ValueRow = (Port, &'static str, bool, Option<usize>, Vec<usize>);

impl Graph {
    fn view(&self) -> Result<sardonyx::Graph<'_>> {
        let root =
            self.function.map_or(Some(self.model.graph()), |position| self.model.functions().nth(position));
        let inner = self
            .path
            .iter()
            .fold(root, |graph, &(node, position)| graph?.node(node)?.subgraphs().nth(position));
        inner.ok_or_else(|| Failure::input("the model has no such graph"))
    }

    fn inner(&self, node: usize, position: usize) -> Self {
        let path = self.path.iter().copied().chain([(node, position)]).collect();
        Self { model: self.model.clone(), function: self.function, path }
    }
}

#[pymethods]
impl Graph {
    /// The main graph, and then each function.
    #[staticmethod]
    fn all(py: Python, model: &Model) -> Vec<Self> {
        let functions = (0..py.detach(|| model.0.functions().len())).map(Some);
        let graph = |function| Self { model: model.0.clone(), function, path: Vec::new() };
        [None].into_iter().chain(functions).map(graph).collect()
    }

    /// Its name, its domain if it is a function, and the names of its inputs and outputs.
    #[allow(clippy::type_complexity)]
    fn about(&self) -> Result<(&str, Option<&str>, Vec<&str>, Vec<&str>)> {
        self.view().map(|graph| (graph.name(), graph.domain(), graph.inputs(), graph.outputs()))
    }

    fn nodes(&self) -> Result<Vec<NodeRow>> {
        let row = |node: sardonyx::Node| {
            let (inputs, outputs) =
                (node.inputs().map(String::from).collect(), node.outputs().map(String::from).collect());
            (node.name().into(), node.op_type().into(), node.domain().into(), inputs, outputs)
        };
        Ok(self.view()?.nodes().map(row).collect())
    }

    fn values(&self) -> Result<Vec<ValueRow>> {
        let row = |value: sardonyx::ValueInfo| {
            let kind = match value.kind() {
                ValueKind::Input => "input",
                ValueKind::Weight => "weight",
                ValueKind::Computed => "computed",
                _ => "outer",
            };
            let (producer, consumers) = value.positions();
            (Port(value.port().clone()), kind, value.is_output(), producer, consumers.to_vec())
        };
        Ok(self.view()?.values().map(row).collect())
    }

    fn weight_names(&self) -> Result<Vec<&str>> {
        Ok(self.view()?.weights().map(|weight| weight.name()).collect())
    }

    fn weight<'py>(&self, py: Python<'py>, position: usize) -> Result<Bound<'py, PyAny>> {
        let weight =
            self.view()?.weights().nth(position).ok_or_else(|| Failure::input("there is no such weight"))?;
        to_array(py, py.detach(|| weight.read())?)
    }

    fn subgraphs(&self, position: usize) -> Result<Vec<Self>> {
        let count = self.view()?.node(position).map_or(0, |node| node.subgraphs().count());
        Ok((0..count).map(|index| self.inner(position, index)).collect())
    }

    fn attributes(&self, py: Python, position: usize) -> Result<Vec<(&str, Py<PyAny>)>> {
        let node = self.view()?.node(position).ok_or_else(|| Failure::input("there is no such node"))?;
        attributes_of(py, node, (0..).map(|index| self.inner(position, index)))
    }
}

/// A subgraph is None once `subgraphs` has no more.
pub fn attributes_of<'a>(
    py: Python,
    node: sardonyx::Node<'a>,
    mut subgraphs: impl Iterator<Item = Graph>,
) -> Result<Vec<(&'a str, Py<PyAny>)>> {
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => PyString::new(py, text).into_any(),
        Err(_) => PyBytes::new(py, bytes).into_any(),
    };
    let array = |weight: sardonyx::Weight| to_array(py, weight.read()?);
    let mut attributes = Vec::new();
    for (name, attribute) in node.attributes() {
        let value = match attribute {
            Attribute::Int(value) => value.into_py_any(py),
            Attribute::Float(value) => value.into_py_any(py),
            Attribute::String(bytes) => text(bytes).into_py_any(py),
            Attribute::Tensor(weight) => array(weight)?.into_py_any(py),
            Attribute::Graph(_) => subgraphs.next().into_py_any(py),
            Attribute::Type(ty) => ty.to_string().into_py_any(py),
            Attribute::Ints(values) => values.into_py_any(py),
            Attribute::Floats(values) => values.into_py_any(py),
            Attribute::Strings(all) => all.into_iter().map(text).collect::<Vec<_>>().into_py_any(py),
            Attribute::Tensors(all) => {
                all.into_iter().map(array).collect::<Result<Vec<_>>>()?.into_py_any(py)
            }
            Attribute::Graphs(all) => subgraphs.by_ref().take(all.len()).collect::<Vec<_>>().into_py_any(py),
            Attribute::Reference(name) => format!("@{name}").into_py_any(py),
            _ => Ok(py.None()),
        };
        attributes.push((name, value?));
    }
    Ok(attributes)
}
