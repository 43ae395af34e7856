//! Our own Tokenize operator, which runs a `tokenizer.json`. `docs/text.md` defines it. Saved models contain it,
//! so the meaning of version 1 can never change.
#![cfg(feature = "tokenizers")]

use std::iter::zip;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokenizers::{
    Encoding, ModelWrapper, PostProcessor, Tokenizer, TruncationDirection, TruncationParams,
    TruncationStrategy,
};

use super::unstack;
use crate::prelude::*;
use crate::schema::Presence::{Needed, Text};
use crate::schema::{self, Schema, int, one, only, opt, string, unofficial};

pub(crate) const OPERATORS: &[Operator] =
    &[composite(NAME, tokenize).in_domain(DOMAIN).schemas(&[VERSION_1])];

pub const DOMAIN: &str = "sardonyx";
pub const NAME: &str = "Tokenize";

/// Outputs: the ids, the attention mask and the type ids of each text, or of each pair of texts.
fn tokenize(node: &mut NodeReader) -> Result<Lowering> {
    let mut tokenizer = parse(node.required("tokenizer_json", NodeReader::string)?.as_bytes())?;
    let adds_special_tokens = node.flag("add_special_tokens", true)?;
    let processor = tokenizer.get_post_processor().filter(|_| adds_special_tokens);
    let special_count = processor.map_or(0, |processor| processor.added_tokens(node.has_input(1)));
    let truncation = truncation(node, special_count)?;
    let max_length = truncation.as_ref().map(|truncation| truncation.max_length);
    let is_fixed = node.flag("pad_to_max_length", false)?;
    ensure!(!is_fixed || max_length.is_some(), "it pads to its max_length, but has none");

    // The crate's setter subtracts the special tokens even if they are not added, so it gets a placeholder.
    let placeholder =
        truncation.as_ref().map(|_| TruncationParams { max_length: usize::MAX, ..Default::default() });
    tokenizer.with_padding(None).with_truncation(placeholder).map_err(|error| err!(Invalid, "{error}"))?;
    zip(tokenizer.get_truncation_mut(), truncation).for_each(|(slot, truncation)| *slot = truncation);
    let op = Tokenize {
        tokenizer: Shared::new(tokenizer),
        adds_special_tokens,
        length: max_length.filter(|_| is_fixed),
        pads_left: node.choice("padding_side", &[("right", false), ("left", true)])?,
        padding: [node.int("pad_id")?.unwrap_or(0), 0, node.int("pad_type_id")?.unwrap_or(0)],
    };
    lowering(move |to, inputs| {
        let stack = to.add(op, inputs.present())?;
        unstack(to, stack, 3)
    })
}

/// The primitive op, which stacks the three outputs in one tensor.
#[derive(Clone, Debug, PartialEq)]
struct Tokenize {
    /// The tokenizer, configured to truncate but not to pad.
    tokenizer: Shared<Tokenizer>,
    adds_special_tokens: bool,
    /// The length to pad to. If `None`, rows are padded to the longest.
    length: Option<usize>,
    pads_left: bool,
    /// The pad values of the ids, the attention mask and the type ids.
    padding: [i64; 3],
}

pub fn parse(json: &[u8]) -> Result<Tokenizer> {
    let tokenizer = guarded(|| Tokenizer::from_bytes(json))
        .map_err(|why| err!(Format, "it is no tokenizer.json: {why}"))?;
    if matches!(tokenizer.get_model(), ModelWrapper::BPE(model) if model.dropout.is_some_and(|share| share > 0.0))
    {
        let error = err!(Unsupported, "the tokenizer drops merges at random, as is done in training");
        return Err(error.with_hint("set the \"dropout\" of its model to null"));
    }
    Ok(tokenizer)
}

/// Turns a panic into an error, as the `tokenizers` crate panics on some inconsistent files.
fn guarded<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("the tokenizer is damaged".into()),
    }
}

fn truncation(node: &mut NodeReader, special_count: usize) -> Result<Option<TruncationParams>> {
    use TruncationStrategy::{LongestFirst, OnlyFirst, OnlySecond};
    let strategies =
        [("longest_first", LongestFirst), ("only_first", OnlyFirst), ("only_second", OnlySecond)];
    let strategy = node.choice("truncation", &strategies)?;
    let sides = [("right", TruncationDirection::Right), ("left", TruncationDirection::Left)];
    let direction = node.choice("truncation_side", &sides)?;
    ensure!(
        strategy != OnlySecond || node.has_input(1),
        "it truncates the second of a pair, but takes no pairs"
    );
    let length = node.int("max_length")?.unwrap_or(0);
    match usize::try_from(length) {
        Ok(0) => Ok(None),
        Ok(max_length) if max_length > special_count => {
            Ok(Some(TruncationParams { max_length, strategy, direction, stride: 0 }))
        }
        _ => bail!(Invalid, "a max_length of {length} leaves no room beside {special_count} special tokens"),
    }
}

impl Op for Tokenize {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        let shape = cx.shape(0)?;
        if cx.has(1) {
            let other = cx.shape(1)?;
            let is_alike = may_be_equal(shape, other);
            let (shape, other) = (ShowDims(shape), ShowDims(other));
            ensure!(is_alike, "its texts have shape {shape}, but those to pair them with have {other}");
        }
        let length = self.length.map_or(Dim::Unknown, |length| Dim::Known(length as i64));
        cx.set_shape(
            0,
            [Dim::Known(3)].into_iter().chain(shape.iter().cloned()).chain([length]).collect::<Dims>(),
        )
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (texts, pairs) = (cx.input(0)?, cx.optional(1).map(Tensor::as_strings).transpose()?);
        let mut rows = Vec::new();
        for (index, text) in texts.as_strings()?.iter().enumerate() {
            cx.control.check()?;
            let row = self.encode(text, pairs.map(|pairs| &*pairs[index]));
            rows.push(row.map_err(|why| err!(Input, "cannot tokenize text {index}: {why}"))?);
        }
        let longest = rows.iter().map(Encoding::len).max().unwrap_or(0);
        let length = self.length.unwrap_or(longest);
        ensure!(longest <= length, "the tokenizer gave {longest} tokens, which is more than the max_length");

        let mut stack = cx.allocate_shaped(0, &[&[3], texts.shape(), &[length]].concat())?;
        let parts = [Encoding::get_ids, Encoding::get_attention_mask, Encoding::get_type_ids];
        let sources =
            zip(parts, self.padding).flat_map(|(part, pad)| rows.iter().map(move |row| (part(row), pad)));
        for (target, (ids, pad)) in zip(stack.as_mut_slice::<i64>()?.chunks_exact_mut(length.max(1)), sources)
        {
            target.fill(pad);
            let start = if self.pads_left { length.saturating_sub(ids.len()) } else { 0 };
            zip(&mut target[start..], ids).for_each(|(slot, &id)| *slot = id.into());
        }
        cx.set(0, stack)
    }
}

impl Tokenize {
    fn encode(&self, text: &str, pair: Option<&str>) -> Result<Encoding, String> {
        let mut encoding = guarded(|| match pair {
            Some(pair) => self.tokenizer.encode_fast((text, pair), self.adds_special_tokens),
            None => self.tokenizer.encode_fast(text, self.adds_special_tokens),
        })?;
        encoding.take_overflowing();
        Ok(encoding)
    }
}

const STRINGS: u128 = only(DType::String);
const IDS: u128 = only(DType::I64);

const VERSION_1: Schema = unofficial(schema::op(
    DOMAIN,
    NAME,
    1,
    &[one("text", 0, STRINGS), opt("text_pair", 0, STRINGS)],
    &[one("input_ids", 0, IDS), opt("attention_mask", 0, IDS), opt("token_type_ids", 0, IDS)],
    &[
        int("add_special_tokens", 1),
        int("max_length", 0),
        int("pad_id", 0),
        int("pad_to_max_length", 0),
        int("pad_type_id", 0),
        string("padding_side", Text("right")),
        string("tokenizer_json", Needed),
        string("truncation", Text("longest_first")),
        string("truncation_side", Text("right")),
    ],
));
