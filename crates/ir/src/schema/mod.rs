//! Operator schemas: every version of every standard operator, and of ONNX Runtime's common contrib operators.

mod parts;
mod table;

pub use parts::{Arity, Attribute, Parameter, Presence, attr, one, opt};
use sardonyx_graph::Node;
pub use table::SCHEMAS as GENERATED;

use crate::prelude::*;

/// One version of an operator.
#[derive(Clone, Debug)]
pub struct Schema {
    pub domain: &'static str,
    pub name: &'static str,
    /// The first opset that has this version.
    pub since: i64,
    /// The standard dropped the operator at this version.
    pub deprecated: bool,
    /// False if only ONNX Runtime defines the operator, whatever its domain.
    pub is_standard: bool,
    pub inputs: &'static [Parameter],
    pub outputs: &'static [Parameter],
    pub attributes: &'static [Attribute],
    /// Whether attributes that the schema does not list are valid.
    pub takes_any_attribute: bool,
}

impl Schema {
    pub fn attribute(&self, name: &str) -> Option<&'static Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The formal parameter of the input at `index`.
    pub fn input(&self, index: usize) -> Option<&'static Parameter> {
        parameter(self.inputs, index)
    }

    pub fn output(&self, index: usize) -> Option<&'static Parameter> {
        parameter(self.outputs, index)
    }

    /// An output's element type, if the schema allows only one or ties it to an input's.
    pub fn output_dtype(&self, output: usize, input_dtype: impl Fn(usize) -> Option<DType>) -> Option<DType> {
        let output = self.output(output)?;
        let tied = (0..self.inputs.len())
            .filter(|&input| output.group != 0 && self.inputs[input].group == output.group);
        let only = || DType::ALL.iter().copied().find(|dtype| output.types == 1 << dtype.code());
        tied.filter_map(input_dtype).next().or_else(only)
    }

    /// Checks the node's attribute names, and the number and types of its inputs and outputs.
    pub fn check(&self, node: &Node, inputs: &[Option<&Fact>]) -> Result<()> {
        check_arity("input", self.inputs, &node.inputs)?;
        check_arity("output", self.outputs, &node.outputs)?;
        for name in node.attributes.iter().map(|attribute| attribute.name.as_str()) {
            ensure!(
                self.attribute(name).is_some() || is_private(name) || self.takes_any_attribute,
                "version {} of the operator has no attribute {name:?}",
                self.since
            );
        }
        let mut first_of_group = [None::<(&str, DType)>; 16];
        for (index, fact) in inputs.iter().enumerate() {
            let (Some(fact), Some(parameter)) = (fact, self.input(index)) else {
                continue;
            };
            parameter.check(fact, self.since)?;
            if parameter.group != 0 && fact.container.is_none() {
                let (name, dtype) = (node.inputs[index].as_str(), fact.dtype);
                let (other, expected) =
                    *first_of_group[usize::from(parameter.group)].get_or_insert((name, dtype));
                ensure!(
                    dtype == expected,
                    "{other:?} is {expected} and {name:?} is {dtype}, but they must have one type"
                );
            }
        }
        Ok(())
    }
}

/// The standard reserves attributes that start with `__` for the tools that wrote them.
pub fn is_private(attribute: &str) -> bool {
    attribute.starts_with("__")
}

fn parameter(all: &'static [Parameter], index: usize) -> Option<&'static Parameter> {
    all.get(index).or(all.last().filter(|last| last.arity == Arity::Variadic))
}

fn check_arity(side: &str, parameters: &[Parameter], names: &[String]) -> Result<()> {
    let open_ended = parameters.last().is_some_and(|last| last.arity == Arity::Variadic);
    let given = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    ensure!(
        open_ended || given <= parameters.len(),
        "it has {given} {side}s, but takes at most {}",
        parameters.len()
    );
    for (index, parameter) in parameters.iter().enumerate() {
        let present = names.get(index).is_some_and(|name| !name.is_empty());
        ensure!(
            present || parameter.arity != Arity::Required,
            "it lacks {side} {index} ({})",
            parameter.name
        );
    }
    Ok(())
}

pub type Parameters = &'static [Parameter];

pub const fn op(
    domain: &'static str,
    name: &'static str,
    since: i64,
    inputs: Parameters,
    outputs: Parameters,
    attributes: &'static [Attribute],
) -> Schema {
    Schema {
        domain,
        name,
        since,
        deprecated: false,
        is_standard: true,
        takes_any_attribute: false,
        inputs,
        outputs,
        attributes,
    }
}

const fn removed(schema: Schema) -> Schema {
    Schema { deprecated: true, ..schema }
}

const fn open(schema: Schema) -> Schema {
    Schema { takes_any_attribute: true, ..schema }
}

pub const fn unofficial(schema: Schema) -> Schema {
    Schema { is_standard: false, ..schema }
}
