//! Checks of the IR version, opset imports, metadata and function definitions.

use sardonyx_graph::FunctionIndex;
use sardonyx_ops::schema;

use super::Diagnostics;
use crate::convert::NEWEST_IR_VERSION;
use crate::prelude::*;

pub(super) fn check(model: &Model, found: &mut Diagnostics) {
    match model.ir_version {
        ..=0 => found.error(None, "the model has no IR version"),
        version if version > NEWEST_IR_VERSION => {
            found.error(
                None,
                format!("its IR version is {version}, and the newest known is {NEWEST_IR_VERSION}"),
            );
        }
        ..3 if !model.opsets.is_empty() => found.error(None, "it imports opsets, which needs IR version 3"),
        3.. if model.opsets.is_empty() => found.error(None, "it imports no opset"),
        _ => {}
    }
    let mut keys = HashSet::new();
    for (key, _) in model.annotations.metadata.iter().filter(|(key, _)| !keys.insert(key)) {
        found.error(None, format!("its metadata has the key {key:?} twice"));
    }
    check_imports(model, found);
    check_calls(model, found);
}

fn check_imports(model: &Model, found: &mut Diagnostics) {
    let used: HashSet<&str> = model.all_nodes().map(|node| canonical_domain(&node.domain)).collect();
    let mut seen = HashSet::new();
    for OpsetImport { domain, version } in &model.opsets {
        let canonical = canonical_domain(domain);
        if !seen.insert(canonical) {
            found.warn(None, format!("it imports the domain {domain:?} twice"));
        } else if !canonical.is_empty() && !used.contains(canonical) {
            found.warn(None, format!("it imports the domain {domain:?}, but does not use it"));
        }
        if i32::try_from(*version).is_err() {
            found.error(
                None,
                format!("it imports the domain {domain:?} at version {version}, which is out of range"),
            );
        } else if let Some(known) = schema::newest_opset(canonical).filter(|known| known < version) {
            found.warn(
                None,
                format!("it imports {domain:?} at version {version}, and the newest known is {known}"),
            );
        }
    }
}

fn check_calls(model: &Model, found: &mut Diagnostics) {
    let functions = &model.functions;
    let mut seen = HashSet::new();
    for function in functions.iter().filter(|function| !seen.insert(function.id())) {
        found.error(None, format!("it defines {function} twice"));
    }
    let index = FunctionIndex::new(functions);
    for (function, _) in functions.iter().zip(index.never_ends(functions)).filter(|(_, never)| **never) {
        found.error(None, format!("{function} never ends: it leads to a function that calls itself"));
    }
}
