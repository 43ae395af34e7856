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
    for function in functions {
        if !seen.insert((canonical_domain(&function.domain), &function.name, &function.overload)) {
            found.error(None, format!("it defines {function} twice"));
        }
    }
    // Kahn's algorithm on the call graph: the functions that remain are those that lead to recursion.
    let (index, mut callers) = (FunctionIndex::new(functions), vec![Vec::new(); functions.len()]);
    let mut open_calls = vec![0; functions.len()];
    for (caller, function) in functions.iter().enumerate() {
        for callee in Node::walk(&function.nodes).filter_map(|node| index.position(functions, node)) {
            callers[callee].push(caller);
            open_calls[caller] += 1;
        }
    }
    let mut ending: Vec<usize> = (0..functions.len()).filter(|&position| open_calls[position] == 0).collect();
    while let Some(callee) = ending.pop() {
        for &caller in &callers[callee] {
            open_calls[caller] -= 1;
            ending.extend((open_calls[caller] == 0).then_some(caller));
        }
    }
    for (function, _) in functions.iter().zip(open_calls).filter(|(_, open)| *open > 0) {
        found.error(None, format!("{function} never ends: it leads to a function that calls itself"));
    }
}
