//! Finds an operator by its name.

use std::collections::HashMap;
use std::sync::LazyLock;

use sardonyx_graph::canonical_domain;

use crate::prelude::*;

/// The `OPERATORS` of every file in this crate.
const FILES: &[&[Operator]] = include!(concat!(env!("OUT_DIR"), "/operators.rs"));

pub fn all() -> impl Iterator<Item = &'static Operator> {
    FILES.iter().copied().flatten()
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<(&str, &str), &Operator>> =
        LazyLock::new(|| all().map(|operator| ((operator.domain, operator.name), operator)).collect());
    BY_NAME.get(&(domain, name)).copied()
}

pub fn find_for(node: &Node) -> Option<&'static Operator> {
    find(canonical_domain(&node.domain), &node.op_type)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::schema;

    #[test]
    fn every_schema_has_an_operator() {
        let is_left_out = |name| name == "Gradient" || (name == "ImageDecoder" && !cfg!(feature = "images"));
        let missing: Vec<_> = (schema::all().iter())
            .filter(|schema| find(schema.domain, schema.name).is_none() && !is_left_out(schema.name))
            .map(|schema| (schema.domain, schema.name, schema.since))
            .collect();
        assert_eq!(missing, []);
    }

    #[test]
    fn every_operator_stands_once_and_adapts_versions_that_exist() {
        let mut seen = HashSet::new();
        for &Operator { domain, name, adapters, .. } in all() {
            let versions = schema::versions(domain, name);
            assert!(!versions.is_empty() && seen.insert((domain, name, None)), "{name}");
            for &Adapter { direction, version, .. } in adapters {
                let exists = versions.iter().any(|schema| schema.since == version);
                assert!(
                    exists && seen.insert((domain, name, Some((direction, version)))),
                    "{name} {version}"
                );
            }
        }
    }
}
