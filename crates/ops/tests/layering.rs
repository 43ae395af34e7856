//! Operator families must not import one another in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The frame that every family builds on, and that gathers them all.
const FRAME: [&str; 3] = ["import", "operator", "prelude"];

/// The types that the prelude passes on from a family, whose use is an import of that family.
const IN_PRELUDE: [(&str, &str); 2] = [("Reduction::", "reduce"), ("Require::", "shape")];

fn add_imports(folder: &Path, imports: &mut BTreeSet<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            add_imports(&path, imports);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(path).unwrap();
            let module = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
            imports.extend(source.split("crate::").skip(1).map(module));
            let used = IN_PRELUDE.iter().filter(|(name, _)| source.contains(name));
            imports.extend(used.map(|(_, family)| family.to_string()));
        }
    }
}

#[test]
fn families_import_one_another_in_one_direction() {
    let mut families = BTreeMap::<String, BTreeSet<String>>::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() && !FRAME.contains(&name.as_str()) {
            add_imports(&entry.path(), families.entry(name).or_default());
        }
    }
    assert!(families["window"].contains("linear"));
    let is_leaf = |families: &BTreeMap<String, BTreeSet<String>>, name: &String| {
        families[name].iter().all(|other| other == name || !families.contains_key(other))
    };
    while let Some(leaf) = families.keys().find(|name| is_leaf(&families, name)).cloned() {
        families.remove(&leaf);
    }
    assert!(families.is_empty(), "these are in a circle, or import one: {families:#?}");
}
