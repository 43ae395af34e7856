//! Looks up the schema of an operator in an opset.

use std::sync::LazyLock;

pub use sardonyx_ir::schema::*;

/// In order of domain, name and version.
pub fn all() -> &'static [Schema] {
    static ALL: LazyLock<Vec<Schema>> = LazyLock::new(|| {
        let mut all = [GENERATED, &crate::written::SCHEMAS].concat();
        all.sort_by_key(|schema| (schema.domain, schema.name, schema.since));
        all
    });
    &ALL
}

/// An operator's versions, from the oldest.
pub fn versions(domain: &str, name: &str) -> &'static [Schema] {
    let start = all().partition_point(|schema| (schema.domain, schema.name) < (domain, name));
    let rest = &all()[start..];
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
