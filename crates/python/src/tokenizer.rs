use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sardonyx::TokenizerOptions;

use crate::errors::Result;
use crate::model::Model;
use crate::values::parsed;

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
    let options = TokenizerOptions::new()
        .pairs(keywords.pairs)
        .pad_to_max_length(keywords.pad_to_max_length)
        .add_special_tokens(keywords.add_special_tokens);
    let options = keywords.max_length.into_iter().fold(options, TokenizerOptions::max_length);
    let options = parsed(keywords.truncation)?.fold(options, TokenizerOptions::truncation);
    let options = parsed(keywords.truncation_side)?.fold(options, TokenizerOptions::truncation_side);
    let options = parsed(keywords.padding_side)?.fold(options, TokenizerOptions::padding_side);
    let options = keywords.pad_token.into_iter().fold(options, TokenizerOptions::pad_token);
    Ok(Model(py.detach(|| match source {
        Source::Json(json) => sardonyx::tokenizer_from_bytes(json, &options),
        Source::Path(path) => sardonyx::tokenizer_with(path, &options),
    })?))
}
