//! The rows of `sardonyx._ops`.

use pyo3::prelude::*;
use sardonyx::{Operator, OperatorUse};

pub type UseRow = (String, String, Option<i64>, String, usize, String);

#[pyfunction]
pub fn ops() -> Vec<(String, String, Vec<i64>)> {
    sardonyx::ops()
        .into_iter()
        .map(|Operator { domain, name, versions, .. }| (domain, name, versions))
        .collect()
}

pub fn use_row(used: OperatorUse) -> UseRow {
    (used.domain, used.name, used.opset, used.support.to_string(), used.count, used.first_node)
}
