//! Makes a model of a `tokenizer.json`.

mod class;
mod folder;
mod options;

use std::path::Path;

use folder::Folder;
pub use options::{Side, TokenizerOptions, Truncation};
use sardonyx_graph::{self as ir, AttributeValue};
use sardonyx_ops::subword::tokenize::{DOMAIN, NAME, parse};
use sardonyx_tensor::{DType, Result, err};
use tokenizers::{PaddingDirection, Tokenizer, TruncationDirection, TruncationStrategy};

use crate::{Dim, ModelData, Session, SessionOptions, Type};

const DESCRIPTION: &str =
    "Turns strings into the ids of tokens. Its operator, sardonyx:Tokenize, runs in sardonyx only.";

/// What pads where a file does not say. Models that have no token for it use the end of a text.
const USUAL_PAD_TOKENS: [&str; 6] = ["[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<|endoftext|>", "</s>"];

/// Makes a model of a `tokenizer.json` or its folder, with the settings that lie beside the file.
pub fn from_path(path: impl AsRef<Path>, options: &TokenizerOptions) -> Result<ModelData> {
    const FILE_NAME: &str = "tokenizer.json";
    let path = path.as_ref();
    let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
    let contents = sardonyx_format::file::read(&path)?;
    // The settings in a folder are for the file of this name, and for no other beside it.
    let folder = path.parent().filter(|_| path.ends_with(FILE_NAME)).map(Folder::read).transpose()?.flatten();
    let contents = match folder {
        Some(folder) => folder.apply(&contents),
        None => Ok(contents),
    };
    contents.and_then(|json| from_bytes(json, options)).map_err(|error| error.at(path.display()))
}

/// Makes a model of the contents of a `tokenizer.json` alone.
pub fn from_bytes(json: impl AsRef<[u8]>, options: &TokenizerOptions) -> Result<ModelData> {
    let json = json.as_ref();
    let tokenizer = parse(json).map_err(|error| match error.hint() {
        None => error.with_hint("in transformers, a tokenizer's save_pretrained writes that file"),
        Some(_) => error,
    })?;
    let max_length =
        options.max_length.or(tokenizer.get_truncation().map(|given| given.max_length)).unwrap_or(0);
    let mut attributes = settings(&tokenizer, max_length, options)?;
    attributes.push(ir::Attribute::new("tokenizer_json", AttributeValue::String(json.to_vec())));

    let batch = || Dim::Named("batch".into());
    let length =
        if options.pad_to_max_length { Dim::Fixed(max_length) } else { Dim::Named("sequence".into()) };
    let inputs = &["text", "text_pair"][..1 + usize::from(options.pairs)];
    let outputs = &["input_ids", "attention_mask", "token_type_ids"];
    let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let declared =
        |names: &[&str], ty: Type| names.iter().map(|&name| ir::ValueInfo::new(name, ty.0.clone())).collect();
    let node = ir::Node {
        name: "tokenizer".into(),
        domain: DOMAIN.into(),
        attributes,
        ..ir::Node::new(NAME, names(inputs), names(outputs))
    };
    let model = ModelData::new(ir::Model {
        ir_version: 7,
        // With no standard opset, it can be composed with a model of any.
        opsets: vec![ir::OpsetImport::new(DOMAIN, 1)],
        producer_name: "sardonyx".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: ir::Graph {
            name: "tokenizer".into(),
            inputs: declared(inputs, Type::tensor(DType::String, [batch()])),
            outputs: declared(outputs, Type::tensor(DType::I64, [batch(), length])),
            nodes: vec![node],
            ..Default::default()
        },
        annotations: ir::Annotations { doc: DESCRIPTION.into(), ..Default::default() },
        ..Default::default()
    });
    // The operator is the judge of its attributes.
    Session::with_options(&model, &SessionOptions::new().threads(1))?;
    Ok(model)
}

fn usual_pad_id(tokenizer: &Tokenizer) -> u32 {
    USUAL_PAD_TOKENS.iter().find_map(|token| tokenizer.token_to_id(token)).unwrap_or(0)
}

fn settings(
    tokenizer: &Tokenizer,
    max_length: usize,
    options: &TokenizerOptions,
) -> Result<Vec<ir::Attribute>> {
    let (padding, truncation) = (tokenizer.get_padding(), tokenizer.get_truncation());
    let pad_id = match &options.pad_token {
        Some(token) => tokenizer
            .token_to_id(token)
            .ok_or_else(|| err!(Input, "it has no token {token:?} to pad with"))?,
        None => padding.map_or_else(|| usual_pad_id(tokenizer), |given| given.pad_id),
    };
    let side =
        |asked: Option<Side>, is_left| asked.unwrap_or(if is_left { Side::Left } else { Side::Right }).name();
    let pads_left = padding.is_some_and(|given| matches!(given.direction, PaddingDirection::Left));
    let truncates_left = truncation.is_some_and(|given| given.direction == TruncationDirection::Left);
    let strategy = options.truncation.unwrap_or(match truncation.map(|given| given.strategy) {
        Some(TruncationStrategy::OnlyFirst) if options.pairs => Truncation::OnlyFirst,
        Some(TruncationStrategy::OnlySecond) if options.pairs => Truncation::OnlySecond,
        _ => Truncation::LongestFirst,
    });
    let int = |name, value| ir::Attribute::new(name, AttributeValue::Int(value));
    let text = |name, value: &str| ir::Attribute::new(name, AttributeValue::String(value.into()));
    Ok(vec![
        int("add_special_tokens", (!options.omits_special_tokens).into()),
        int("max_length", max_length.try_into().unwrap_or(i64::MAX)),
        text("truncation", strategy.name()),
        text("truncation_side", side(options.truncation_side, truncates_left)),
        int("pad_to_max_length", options.pad_to_max_length.into()),
        int("pad_id", pad_id.into()),
        int("pad_type_id", padding.map_or(0, |given| given.pad_type_id.into())),
        text("padding_side", side(options.padding_side, pads_left)),
    ])
}
