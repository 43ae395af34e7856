//! Which operators a model uses, in its subgraphs and in the functions that it calls too.

use std::collections::{BTreeMap, HashSet};

use sardonyx_graph::{Model, OpsetImport, canonical_domain};

use super::{Context, CustomOperators};
use crate::prelude::*;
use crate::schema::{self, Schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    BuiltIn,
    /// A model-local function defines the operator.
    Function,
    Custom,
    Missing,
}

#[derive(Clone, Debug)]
pub struct Need<'m> {
    pub domain: &'m str,
    pub name: &'m str,
    pub opset: Option<i64>,
    pub support: Support,
    /// Each node of a function counts once, however often the function is called.
    pub count: usize,
    pub first: &'m Node,
}

/// The schemas of each built-in operator, sorted by domain and name.
pub fn built_in() -> impl Iterator<Item = &'static [Schema]> {
    let operators = schema::all().chunk_by(|a, b| (a.domain, a.name) == (b.domain, b.name));
    operators.filter(|versions| find(versions[0].domain, versions[0].name).is_some())
}

/// The operators that a model uses, sorted by domain and name.
pub fn needs<'m>(model: &'m Model, custom: &CustomOperators) -> Vec<Need<'m>> {
    needs_of(&Context::new(model, custom), model.graph.nodes.iter())
}

fn needs_of<'m>(context: &Context<'m>, nodes: impl DoubleEndedIterator<Item = &'m Node>) -> Vec<Need<'m>> {
    let (mut needs, mut called) = (BTreeMap::new(), HashSet::new());
    let mut pending: Vec<(&Node, &[OpsetImport])> = nodes.rev().map(|node| (node, &[][..])).collect();
    while let Some((node, opsets)) = pending.pop() {
        let (domain, name, first_new) =
            (canonical_domain(&node.domain), node.op_type.as_str(), pending.len());
        let support = if context.custom_reader(node).is_some() {
            Support::Custom
        } else if let Some(function) = context.called_by(node) {
            if called.insert((domain, name, &node.overload)) {
                pending.extend(function.nodes.iter().map(|node| (node, &function.opsets[..])));
            }
            Support::Function
        } else {
            find(domain, name).map_or(Support::Missing, |_| Support::BuiltIn)
        };
        pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes).map(|node| (node, opsets)));
        pending[first_new..].reverse();
        let need =
            || Need { domain, name, opset: context.opset(opsets, domain), support, count: 0, first: node };
        needs.entry((domain, name, support as u8)).or_insert_with(need).count += 1;
    }
    needs.into_values().collect()
}

pub(super) fn check<'m>(
    context: &Context<'m>,
    nodes: impl DoubleEndedIterator<Item = &'m Node>,
) -> Result<()> {
    let mut missing = needs_of(context, nodes);
    missing.retain(|need| need.support == Support::Missing);
    let error = match missing.len() {
        0 => return Ok(()),
        1 => err!(Unsupported, "1 operator in this model is not supported"),
        count => err!(Unsupported, "{count} operators in this model are not supported"),
    };
    let error = missing.iter().map(describe).fold(error, Error::with_detail);
    let general = "register them as custom operators, or ask for the values before them as the outputs";
    Err(error.with_hint(missing.iter().find_map(hint_for).unwrap_or(general)))
}

fn hint_for(need: &Need) -> Option<&'static str> {
    match (need.domain, need.name) {
        ("com.microsoft.nchwc" | "com.ms.internal.nhwc", _) | ("com.microsoft", "NhwcFusedConv") => Some(
            "ONNX Runtime saved this file in a layout for one kind of processor; use the original model that it optimised",
        ),
        ("com.microsoft", "BeamSearch" | "GreedySearch" | "Sampling" | "WhisperBeamSearch") => {
            Some("export the model without the search, and step it with a Decoder")
        }
        _ => None,
    }
}

fn describe(need: &Need) -> String {
    let Need { domain, name, first, count, .. } = *need;
    let name = if domain.is_empty() { name.to_owned() } else { format!("{domain}:{name}") };
    let opset = need.opset.map_or(String::new(), |opset| format!(" (opset {opset})"));
    let place = match (count, first.outputs.first().filter(|_| first.name.is_empty())) {
        (1, None) => format!("in node {:?}", first.name),
        (1, Some(output)) => format!("in the node that computes {output:?}"),
        (_, None) => format!("in {count} nodes, first {:?}", first.name),
        (_, Some(output)) => format!("in {count} nodes, first the one that computes {output:?}"),
    };
    format!("{}{opset}, {place}", name.escape_debug())
}
