//! The operators of classical machine learning, in the domain `ai.onnx.ml`.

mod transform;
mod trees;
mod zip_map;

use crate::prelude::*;
use crate::registry::{Entry, entry};

const DOMAIN: &str = "ai.onnx.ml";

/// The labels of the classes, as a vector of integers or strings.
fn read_labels(node: &mut NodeReader) -> Result<Tensor> {
    let integers = node.ints("classlabels_int64s")?.unwrap_or_default();
    let strings = node.strings("classlabels_strings")?.unwrap_or_default();
    match (integers.len(), strings.len()) {
        (1.., 0) => Ok(Tensor::vector(integers.to_vec())),
        (0, count @ 1..) => Tensor::from_strings(&[count], strings.into_iter().map(String::from).collect()),
        _ => bail!(Invalid, "it needs exactly one of \"classlabels_int64s\" and \"classlabels_strings\""),
    }
}

/// The number of rows and their length. A vector is one row.
fn as_rows(shape: &[Dim]) -> Result<(Dim, &Dim)> {
    match shape {
        [width] => Ok((Dim::ONE, width)),
        [rows, width] => Ok((rows.clone(), width)),
        _ => bail!(Invalid, "its input has shape {}, but must be a matrix or one row", ShowDims(shape)),
    }
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<trees::Regression>("TreeEnsemble").in_domain(DOMAIN),
    entry::<trees::Classification>("TreeEnsembleClassifier").in_domain(DOMAIN),
    entry::<trees::Regression>("TreeEnsembleRegressor").in_domain(DOMAIN),
    entry::<zip_map::ZipMap>("ZipMap").in_domain(DOMAIN),
];
