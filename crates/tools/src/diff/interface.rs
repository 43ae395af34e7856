//! The differences that need no matching of nodes: inputs, outputs, opsets and operator counts.

use std::collections::HashMap;

use itertools::Itertools;
use sardonyx_graph::{self as ir, canonical_domain, domain_name, version_in};
use sardonyx_render::words;

use super::body::Body;
use super::pairing::by_name_or_position;
use super::{Change, ChangeKind};
use crate::{ModelData, Port};

pub fn changes(first: &ModelData, second: &ModelData) -> Vec<Change> {
    let mut changes = ports(ChangeKind::Input, "", first.inputs(), second.inputs());
    changes.extend(ports(ChangeKind::Input, "optional ", first.optional_inputs(), second.optional_inputs()));
    changes.extend(ports(ChangeKind::Output, "", first.outputs(), second.outputs()));
    let [ours, theirs] = [first, second].map(|model| Some(model.ir().ir_version.to_string()));
    changes.extend(Change::new(ChangeKind::Opset, "", "IR version".into()).unless_equal(ours, theirs));
    changes.extend(opsets("", &first.ir().opsets, &second.ir().opsets));
    changes.extend(operators(first.ir(), second.ir()));
    changes
}

fn ports(kind: ChangeKind, qualifier: &str, first: &[Port], second: &[Port]) -> Vec<Change> {
    let [ours, theirs] = [first, second].map(|ports| ports.iter().map(Port::name).collect::<Vec<_>>());
    let (pairs, mut changes) = (by_name_or_position(&ours, &theirs), Vec::new());
    for &(a, b) in &pairs {
        let (a, b) = (a.map(|index| &first[index]), b.map(|index| &second[index]));
        let name = a.or(b).map_or("", Port::name);
        let is_renamed = b.is_some_and(|b| b.name() != name);
        let spell = |port: &Port| if is_renamed { port.to_string() } else { port.ty().to_string() };
        let change = Change::new(kind, name, format!("{qualifier}{}", words::name(name)));
        changes.extend(change.unless_equal(a.map(spell), b.map(spell)));
    }
    // Order matters because callers may pass values by position, which they do not for optional inputs.
    if qualifier.is_empty() && !pairs.iter().filter_map(|&(a, b)| a.and(b)).is_sorted() {
        let [ours, theirs] = [ours, theirs].map(|names| Some(format!("{names:?}")));
        changes.push(Change::new(kind, "", "order".into()).between(ours, theirs));
    }
    changes
}

pub fn opsets(around: &str, first: &[ir::OpsetImport], second: &[ir::OpsetImport]) -> Vec<Change> {
    let domains = first.iter().chain(second).map(|import| canonical_domain(&import.domain));
    let change = |domain: &str| {
        let [ours, theirs] = [first, second].map(|imports| Some(version_in(imports, domain)?.to_string()));
        let name = domain_name(domain);
        Change::new(ChangeKind::Opset, name, format!("{around}{}", words::name(name)))
            .unless_equal(ours, theirs)
    };
    domains.sorted().dedup().filter_map(change).collect()
}

fn operators(first: &ir::Model, second: &ir::Model) -> Vec<Change> {
    let [ours, theirs] = [first, second].map(counts);
    let change = |name: &String| {
        let [ours, theirs] = [&ours, &theirs].map(|counts| counts.get(name).map(usize::to_string));
        Change::new(ChangeKind::Operator, name, name.clone()).unless_equal(ours, theirs)
    };
    ours.keys().chain(theirs.keys()).sorted().dedup().filter_map(change).collect()
}

/// Counts the nodes of each operator. Constant nodes count as weights instead.
fn counts(model: &ir::Model) -> HashMap<String, usize> {
    model.all_nodes().filter(|node| Body::stored_by(node).is_none()).counts_by(words::operator)
}
