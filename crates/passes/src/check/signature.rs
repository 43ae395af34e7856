//! Checks of a node's inputs, outputs and attributes against its operator's schema.

use sardonyx_ops::schema::{self, Arity, Parameter, Presence, Schema};

use super::Diagnostics;
use crate::prelude::*;

/// An unknown operator is an error only in these domains. Elsewhere it may be a custom operator.
const STANDARD_DOMAINS: [&str; 4] = ["", "ai.onnx.ml", "ai.onnx.training", "ai.onnx.preview.training"];

pub(super) fn check_operator(node: &Node, opset: i64, found: &mut Diagnostics) {
    let (domain, at) = (canonical_domain(&node.domain), Some(node));
    let standard = schema::versions(domain, &node.op_type).iter().find(|schema| schema.is_standard);
    let is_closed = STANDARD_DOMAINS.contains(&domain);
    match (schema::find(domain, &node.op_type, opset), standard) {
        (Some(schema), _) if schema.deprecated => {
            found.error(at, format!("the operator is deprecated in opset {opset}"));
        }
        (Some(schema), _) if schema.is_standard || !is_closed => check_signature(node, schema, found),
        (_, Some(first)) => {
            found.error(
                at,
                format!("the model has opset {opset}, but the operator first appeared in {}", first.since),
            );
        }
        (Some(_), None) => {
            found.error(at, "ONNX Runtime and sardonyx run this operator, but no opset defines it")
        }
        (None, None) if is_closed => found.error(at, "no opset defines this operator"),
        (None, None) => {
            found.warn(at, format!("sardonyx does not know this operator of {domain:?}, and cannot run it"))
        }
    }
}

/// Fails with the first mismatch between a node and its schema.
pub fn check_node(node: &Node, schema: &Schema) -> Result<()> {
    let mut found = Diagnostics::default();
    check_signature(node, schema, &mut found);
    found.problems.first().map_or(Ok(()), |problem| Err(err!(Input, "{}", problem.message)))
}

fn check_signature(node: &Node, schema: &Schema, found: &mut Diagnostics) {
    check_arity(node, "input", schema.inputs, &node.inputs, found);
    check_arity(node, "output", schema.outputs, &node.outputs, found);
    for Attribute { name, value, .. } in &node.attributes {
        match schema.attribute(name) {
            None if schema::is_private(name) || schema.takes_any_attribute => {}
            None => found.error(
                Some(node),
                format!("version {} of the operator has no attribute {name:?}", schema.since),
            ),
            Some(formal) if formal.type_code != value.type_code() => {
                let (given, wanted) = (value.type_code(), formal.type_code);
                let [given, wanted] = [given, wanted].map(AttributeValue::describe_type);
                found.error(Some(node), format!("its attribute {name:?} is {given}, not {wanted}"));
            }
            Some(_) => {}
        }
    }
    for formal in schema.attributes.iter().filter(|formal| formal.presence == Presence::Needed) {
        if node.attribute(formal.name).is_none() {
            found.error(Some(node), format!("it lacks the attribute {:?}", formal.name));
        }
    }
}

fn check_arity(node: &Node, side: &str, parameters: &[Parameter], names: &[String], found: &mut Diagnostics) {
    let is_open = parameters.last().is_some_and(|last| last.arity == Arity::Variadic);
    if !is_open && names.len() > parameters.len() {
        found.error(
            Some(node),
            format!("it has {} {side}s, but takes at most {}", names.len(), parameters.len()),
        );
    }
    for (index, parameter) in parameters.iter().enumerate() {
        let is_missing = match parameter.arity {
            Arity::Required => names.get(index).is_none_or(String::is_empty),
            // A variadic parameter may be empty only if it follows other parameters.
            Arity::Variadic => names.is_empty(),
            Arity::Optional => false,
        };
        if is_missing {
            found.error(Some(node), format!("it lacks {side} {index} ({})", parameter.name));
        }
    }
}
