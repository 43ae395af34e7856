//! The signature of every version of every standard operator, and of the common ones of ONNX Runtime.

mod table;

use sardonyx_graph::Node;

use crate::prelude::*;

/// One version of an operator.
#[derive(Debug)]
pub struct Schema {
    pub domain: &'static str,
    pub name: &'static str,
    /// The first opset that has this version.
    pub since: i64,
    /// The standard dropped the operator at this version.
    pub deprecated: bool,
    pub inputs: &'static [Parameter],
    pub outputs: &'static [Parameter],
    pub attributes: &'static [&'static str],
}

/// An input or output of an operator.
#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub arity: Arity,
    /// Parameters in one group, other than 0, have one type.
    group: u8,
    /// Bit N allows tensors whose element type has code N. Bit 0 allows values that are no tensors.
    types: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Required,
    Optional,
    Variadic,
}

/// In order of domain, name and version.
pub fn all() -> &'static [Schema] {
    table::SCHEMAS
}

/// An operator's versions, from the oldest.
pub fn versions(domain: &str, name: &str) -> &'static [Schema] {
    let start = table::SCHEMAS.partition_point(|schema| (schema.domain, schema.name) < (domain, name));
    let rest = &table::SCHEMAS[start..];
    &rest[..rest.iter().take_while(|schema| (schema.domain, schema.name) == (domain, name)).count()]
}

/// The version of an operator that an opset has.
pub fn find(domain: &str, name: &str, opset: i64) -> Option<&'static Schema> {
    versions(domain, name).iter().rfind(|schema| schema.since <= opset)
}

/// The last opset of a domain in which an operator changed. None if the domain is not known.
pub fn newest_opset(domain: &str) -> Option<i64> {
    all().iter().filter(|schema| schema.domain == domain).map(|schema| schema.since).max()
}

impl Schema {
    /// An output's element type, if it can have only one or has that of an input.
    pub(crate) fn output_dtype(
        &self,
        output: usize,
        input_dtype: impl Fn(usize) -> Option<DType>,
    ) -> Option<DType> {
        let output = self.outputs.get(output).or(self.outputs.last())?;
        let tied = (0..self.inputs.len())
            .filter(|&input| output.group != 0 && self.inputs[input].group == output.group);
        let only = || DType::ALL.iter().copied().find(|dtype| output.types == 1 << dtype.code());
        tied.filter_map(input_dtype).next().or_else(only)
    }

    /// Checks the node's attribute names, and the number and types of its inputs and outputs.
    pub(crate) fn check(&self, node: &Node, inputs: &[Option<&Fact>]) -> Result<()> {
        check_arity("input", self.inputs, &node.inputs)?;
        check_arity("output", self.outputs, &node.outputs)?;
        for name in node.attributes.iter().map(|attribute| attribute.name.as_str()) {
            ensure!(
                self.attributes.contains(&name) || is_private(name),
                "version {} of the operator has no attribute {name:?}",
                self.since
            );
        }
        let mut first_of_group = [None::<(&str, DType)>; 16];
        for (index, fact) in inputs.iter().enumerate() {
            let (Some(fact), Some(parameter)) = (fact, self.inputs.get(index).or(self.inputs.last())) else {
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

/// The standard leaves such attributes to the tools that wrote them.
pub(crate) fn is_private(attribute: &str) -> bool {
    attribute.starts_with("__")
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

impl Parameter {
    pub fn allows(&self, dtype: DType) -> bool {
        self.types >> dtype.code() & 1 == 1
    }

    fn check(&self, fact: &Fact, version: i64) -> Result<()> {
        let found = match &fact.container {
            Some(container) if self.types & 1 == 0 => container.to_string(),
            None if !self.allows(fact.dtype) => fact.dtype.to_string(),
            _ => return Ok(()),
        };
        let allowed: Vec<_> =
            DType::ALL.iter().filter(|&&dtype| self.allows(dtype)).map(|dtype| dtype.name()).collect();
        let error =
            err!(Invalid, "its input {} is {found}, which version {version} does not take", self.name);
        Err(if allowed.is_empty() {
            error
        } else {
            error.with_detail(format!("it takes: {}", allowed.join(", ")))
        })
    }
}

type Parameters = &'static [Parameter];

const fn op(
    domain: &'static str,
    name: &'static str,
    since: i64,
    inputs: Parameters,
    outputs: Parameters,
    attributes: &'static [&'static str],
) -> Schema {
    Schema { domain, name, since, deprecated: false, inputs, outputs, attributes }
}

const fn removed(schema: Schema) -> Schema {
    Schema { deprecated: true, ..schema }
}

const fn one(name: &'static str, group: u8, types: u32) -> Parameter {
    Parameter { name, arity: Arity::Required, group, types }
}

const fn opt(name: &'static str, group: u8, types: u32) -> Parameter {
    Parameter { name, arity: Arity::Optional, group, types }
}

const fn many(name: &'static str, group: u8, types: u32) -> Parameter {
    Parameter { name, arity: Arity::Variadic, group, types }
}
