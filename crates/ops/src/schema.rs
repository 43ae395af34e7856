//! Looks up the schema of an operator in an opset.

use std::sync::LazyLock;

pub use sardonyx_ir::schema::*;

/// All schemas, sorted by domain, name and version.
pub fn all() -> &'static [Schema] {
    static ALL: LazyLock<Vec<Schema>> = LazyLock::new(|| {
        let own = crate::operator::all().flat_map(|operator| operator.schemas);
        let mut all: Vec<_> = GENERATED.iter().chain(own).cloned().collect();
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

/// The set of types that holds only tensors of one element type.
pub(crate) const fn only(dtype: sardonyx_tensor::DType) -> u128 {
    1 << dtype.code()
}

pub(crate) const fn int(name: &'static str, default: i64) -> Attribute {
    attr(name, 2, Presence::Int(default))
}

pub(crate) const fn string(name: &'static str, presence: Presence) -> Attribute {
    attr(name, 3, presence)
}
