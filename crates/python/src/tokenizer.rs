use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sardonyx::TokenizerOptions;

use crate::errors::Result;
use crate::model::Model;

#[derive(FromPyObject)]
pub enum Source {
    Json(PyBackedBytes),
    Path(PathBuf),
}

/// The keywords of `sardonyx.tokenizer`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    pairs: bool,
    max_length: Option<usize>,
    truncation: Option<String>,
    truncation_side: Option<String>,
    pad_to_max_length: bool,
    pad_token: Option<String>,
    padding_side: Option<String>,
    add_special_tokens: bool,
}

#[pyfunction]
pub fn tokenizer(py: Python, source: Source, keywords: Keywords) -> Result<Model> {
    let mut options = TokenizerOptions::new()
        .pairs(keywords.pairs)
        .pad_to_max_length(keywords.pad_to_max_length)
        .add_special_tokens(keywords.add_special_tokens);
    options = keywords.max_length.into_iter().fold(options, TokenizerOptions::max_length);
    options = keywords.pad_token.into_iter().fold(options, TokenizerOptions::pad_token);
    if let Some(truncation) = keywords.truncation {
        options = options.truncation(truncation.parse()?);
    }
    if let Some(side) = keywords.truncation_side {
        options = options.truncation_side(side.parse()?);
    }
    if let Some(side) = keywords.padding_side {
        options = options.padding_side(side.parse()?);
    }
    Ok(Model(py.detach(|| match source {
        Source::Json(json) => sardonyx::tokenizer_from_bytes(json, &options),
        Source::Path(path) => sardonyx::tokenizer_with(path, &options),
    })?))
}
