//! Views of the parts of a model.

use sardonyx_graph::{self as ir, canonical_domain};
use sardonyx_tensor::{DType, Result, Tensor};

use super::{Attribute, AttributeType, Graph};

/// One use of an operator in a `Model`.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(#[doc(hidden)] pub &'a ir::Node);

/// A tensor that is stored in a `Model`, and may not have been read yet.
#[derive(Clone, Copy, Debug)]
pub struct Weight<'a>(#[doc(hidden)] pub &'a ir::Initializer);

impl<'a> Node<'a> {
    /// Its name, which may be empty.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The operator's name, such as `Conv`.
    pub fn op_type(self) -> &'a str {
        &self.0.op_type
    }

    /// The operator's domain. That of the standard operators is empty.
    pub fn domain(self) -> &'a str {
        canonical_domain(&self.0.domain)
    }

    /// The names of the values that it takes. One that is left out has an empty name.
    pub fn inputs(self) -> impl ExactSizeIterator<Item = &'a str> {
        self.0.inputs.iter().map(String::as_str)
    }

    /// The names of the values that it gives. One that is left out has an empty name.
    pub fn outputs(self) -> impl ExactSizeIterator<Item = &'a str> {
        self.0.outputs.iter().map(String::as_str)
    }

    /// The names of its attributes.
    pub fn attribute_names(self) -> impl ExactSizeIterator<Item = &'a str> {
        self.0.attributes.iter().map(|attribute| attribute.name.as_str())
    }

    /// Its attributes, by name.
    pub fn attributes(self) -> impl ExactSizeIterator<Item = (&'a str, Attribute<'a>)> {
        self.0.attributes.iter().map(|attribute| (attribute.name.as_str(), Attribute::new(&attribute.value)))
    }

    /// The graphs among its attributes.
    pub fn subgraphs(self) -> impl Iterator<Item = Graph<'a>> {
        self.0.subgraphs().map(|graph| Graph::new(graph, Default::default()))
    }

    /// An attribute, if the node has it. It is an error if that is of another type.
    pub fn attribute<T: AttributeType>(self, name: &str) -> Result<Option<T>> {
        let value = self.0.attribute(name).map(T::read).transpose();
        value.map_err(|error| error.at(format_args!("its attribute {name:?}")))
    }
}

impl<'a> Weight<'a> {
    /// The name by which nodes use it.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.0.weight.dtype()
    }

    /// The sizes of its axes.
    pub fn shape(self) -> &'a [usize] {
        self.0.weight.shape()
    }

    /// Its elements, read from the model's file if they are still there.
    pub fn read(self) -> Result<Tensor> {
        self.0.weight.tensor()
    }
}
