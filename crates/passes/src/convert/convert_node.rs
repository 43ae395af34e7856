//! Converting one node to another opset: by version adapters, or else by constant folding or decomposition.

use sardonyx_ops::operator::{Direction, Rewrite};
use sardonyx_ops::schema::{self, Arity, Parameter, Presence, Schema};

use super::decompose::decompose;
use super::retype::{push_typed, push_unchanged};

use crate::prelude::*;

/// As a last resort, a node is constant-folded if its outputs have at most this many elements.
const MAX_STORED: usize = 1 << 20;

/// Converts a node from `opset` to the rewriter's target opset, pushes the new nodes, and returns their outputs.
///
/// The node's outputs must already be inferred. On failure, nothing is pushed.
pub fn convert_node(to: &mut GraphRewriter, node: &Node, opset: i64) -> Result<Vec<String>> {
    let domain = canonical_domain(&node.domain);
    let versions = schema::versions(domain, &node.op_type);
    // A deprecated version only repeats the version before it, so that one is used.
    let source = versions.iter().rposition(|schema| schema.since <= opset);
    let source = source.map(|index| index - usize::from(versions[index].deprecated && index > 0));
    let is_known = versions.iter().any(|schema| schema.is_standard);
    let (Some(source), Some(target), true) = (source, to.opset(domain), is_known) else {
        return Ok(push_unchanged(to, node.clone()));
    };

    let first = to.nodes().len();
    let obstacle = match apply_adapters(to, node.clone(), versions, source, target) {
        Ok(values) => return Ok(values),
        Err(obstacle) => obstacle,
    };
    to.truncate(first);
    if let Some(constants) = to.as_constants(node, if node.is("Constant") { usize::MAX } else { 64 }) {
        return Ok(constants);
    }
    // An Identity lowers to no ops, so its decomposition would need an Identity again.
    if to.unavailable.contains(&node.op_type) || node.is("Identity") {
        return Err(obstacle);
    }
    to.unavailable.push(node.op_type.clone());
    let written = decompose(to, node, opset);
    to.unavailable.pop();
    written.or_else(|second| {
        to.truncate(first);
        let says_more = !second.message().contains(obstacle.message())
            && !second.message().contains("has no decomposition");
        let error = match says_more && node.subgraphs().next().is_none() {
            true => {
                err!(Unsupported, "{}; decomposing it failed too: {}", obstacle.message(), second.message())
            }
            false => obstacle,
        };
        to.as_constants(node, MAX_STORED).ok_or(error)
    })
}

/// Steps a node through each version of its operator up or down to the target, applying the version adapters.
fn apply_adapters(
    to: &mut GraphRewriter,
    mut node: Node,
    versions: &'static [Schema],
    mut at: usize,
    target: i64,
) -> Result<Vec<String>> {
    let first_standard = versions.iter().find(|schema| schema.is_standard && !schema.deprecated);
    let lacks = || match first_standard.filter(|first| first.since > target) {
        Some(first) => err!(Unsupported, "the operator first appeared in opset {}", first.since),
        None => err!(Unsupported, "opset {target} has dropped the operator"),
    };
    let source = at;
    loop {
        let schema = &versions[at];
        let (direction, boundary, next) = match versions.get(at + 1) {
            Some(newer) if newer.since <= target => (Direction::Up, newer.since, Some(at + 1)),
            _ if schema.since > target => (Direction::Down, schema.since, at.checked_sub(1)),
            _ if schema.deprecated || !schema.is_standard => return Err(lacks()),
            _ if at == source => return Ok(push_unchanged(to, node)),
            _ => return push_typed(to, node, schema),
        };
        let adapters = find_for(&node).map_or(&[][..], |operator| operator.adapters);
        if let Some(adapter) =
            adapters.iter().find(|own| (own.direction, own.version) == (direction, boundary))
        {
            if node.has_references() {
                bail!(Unsupported, "it refers to the attributes of a function that is never called");
            }
            let opset = if direction == Direction::Up { boundary } else { boundary - 1 };
            let mut rewrite = Rewrite::new(to, &mut node, schema, opset);
            (adapter.rule)(&mut rewrite)?;
            if let Some(values) = rewrite.into_replacement() {
                return Ok(values);
            }
        }
        at = next.ok_or_else(lacks)?;
        fit(&mut node, schema, &versions[at], boundary)?;
    }
}

/// Fits a node to the `new` schema: drops unsupported attributes that have no effect, and fails on other mismatches.
fn fit(node: &mut Node, old: &Schema, new: &Schema, boundary: i64) -> Result<()> {
    let when = if new.since < boundary {
        format!("before opset {boundary}")
    } else {
        format!("from opset {boundary} on")
    };
    for attribute in std::mem::take(&mut node.attributes) {
        let Attribute { name, value, .. } = &attribute;
        let is_taken = new.attribute(name).is_some_and(|formal| formal.type_code == value.type_code());
        let is_neutral = match name.as_str() {
            // A hint about memory, which changes no result.
            "consumed_inputs" => true,
            "dilations" => value.as_ints().is_some_and(|all| all.iter().all(|&dilation| dilation == 1)),
            _ => old.attribute(name).and_then(|formal| formal.default()).as_ref() == Some(value),
        };
        if is_taken || schema::is_private(name) {
            node.attributes.push(attribute);
        } else if !is_neutral {
            bail!(Unsupported, "{when}, there is no such attribute as its {name:?}");
        }
    }
    let needed = new.attributes.iter().filter(|formal| formal.presence == Presence::Needed);
    if let Some(missing) = needed.map(|formal| formal.name).find(|name| node.attribute(name).is_none()) {
        bail!(Unsupported, "{when}, it needs the attribute {missing:?}");
    }
    fit_arity("input", &mut node.inputs, new.inputs, &when)?;
    fit_arity("output", &mut node.outputs, new.outputs, &when)
}

fn fit_arity(side: &str, names: &mut Vec<String>, parameters: &[Parameter], when: &str) -> Result<()> {
    if parameters.last().is_some_and(|last| last.arity == Arity::Variadic) {
        return Ok(());
    }
    while names.pop_if(|name| name.is_empty()).is_some() {}
    if names.len() > parameters.len() {
        bail!(Unsupported, "{when}, it has no {side} {}", names.len() - 1);
    }
    let is_missing = |&(index, parameter): &(usize, &Parameter)| {
        parameter.arity == Arity::Required && names.get(index).is_none_or(String::is_empty)
    };
    match parameters.iter().enumerate().find(is_missing) {
        Some((_, parameter)) => bail!(Unsupported, "{when}, it needs the {side} {}", parameter.name),
        None => Ok(()),
    }
}
