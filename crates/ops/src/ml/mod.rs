//! The operators of classical machine learning, in the domain `ai.onnx.ml`.

pub(crate) mod encoders;
pub(crate) mod features;
pub(crate) mod linear;
mod lookup;
pub(crate) mod maps;
mod rows;
pub(crate) mod svm;
mod transform;
pub(crate) mod trees;
pub(crate) mod zip_map;

pub(crate) use lookup::Positions;

use crate::prelude::*;

/// A list of integers, floats or strings among the attributes, as a vector. An empty one counts as absent.
fn read_list(node: &mut NodeReader, name: &str) -> Result<Option<Tensor>> {
    let list = if name.contains("string") {
        let strings: Vec<_> = node.strings(name)?.into_iter().flatten().map(String::from).collect();
        Tensor::from_strings(&[strings.len()], strings)?
    } else if name.ends_with("tensor") {
        return node.tensor(name)?.map(|tensor| tensor.reshape(&[tensor.len()])).transpose();
    } else if name.contains("int64") || name.ends_with("ints") {
        Tensor::vector(node.ints(name)?.unwrap_or_default().to_vec())
    } else {
        Tensor::vector(node.floats(name)?.unwrap_or_default().to_vec())
    };
    Ok(Some(list).filter(|list| !list.is_empty()))
}

/// Reads the one list attribute among `names` that the node has.
pub(crate) fn read_one_of(node: &mut NodeReader, names: &[&str]) -> Result<Tensor> {
    let lists = names.iter().filter_map(|name| read_list(node, name).transpose());
    match <[Tensor; 1]>::try_from(lists.collect::<Result<Vec<_>>>()?) {
        Ok([list]) => Ok(list),
        Err(_) => bail!(Invalid, "it needs exactly one of the attributes {}", names.join(", ")),
    }
}

/// The labels of the classes, as a vector of integers or strings.
fn read_labels(node: &mut NodeReader) -> Result<Tensor> {
    let is_short = matches!(node.op_type(), "LinearClassifier" | "SVMClassifier");
    read_one_of(
        node,
        &[if is_short { "classlabels_ints" } else { "classlabels_int64s" }, "classlabels_strings"],
    )
}

/// The number of rows and their length. A vector is one row.
fn as_rows(shape: &[Dim]) -> Result<(Dim, &Dim)> {
    match shape {
        [width] => Ok((Dim::ONE, width)),
        [rows, width] => Ok((rows.clone(), width)),
        _ => bail!(Invalid, "its input has shape {}, but must be a matrix or one row", ShowDims(shape)),
    }
}
