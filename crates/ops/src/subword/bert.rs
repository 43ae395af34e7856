//! The BertTokenizer of onnxruntime-extensions. Its output matches that package, which is not always what
//! BERT's own tokenizer gives: `docs/text.md` lists the differences.

use std::collections::HashMap;
use std::iter::zip;

use super::characters::{Role, is_chinese, lowered, role, unaccented};
use super::unstack;
use crate::prelude::*;
use crate::schema::Presence::{Needed, Text};
use crate::schema::{self, Parameter, Schema, int, one, only, opt, string, unofficial};

pub(crate) const OPERATORS: &[Operator] = &[
    composite("BertTokenizer", bert_tokenizer).in_domain(CONTRIB).schemas(&[schema_in(CONTRIB)]),
    composite("BertTokenizer", bert_tokenizer).in_domain(EXTENSIONS).schemas(&[schema_in(EXTENSIONS)]),
];

const CONTRIB: &str = "ai.onnx.contrib";
const EXTENSIONS: &str = "com.microsoft.extensions";

/// The maximum word length in characters. A longer word becomes the unknown token.
const LONGEST_WORD: usize = 100;

/// Outputs: the ids, the type ids, the attention mask and the offsets of one text, or of one pair of texts.
fn bert_tokenizer(node: &mut NodeReader) -> Result<Lowering> {
    let lines = node.required("vocab_file", NodeReader::string)?.split(['\r', '\n']);
    let vocabulary: HashMap<_, _> =
        zip(lines.filter(|line| !line.is_empty()).map(str::to_owned), 0..).collect();
    let mut token = |attribute, default| {
        let token = node.string(attribute)?.unwrap_or(default);
        let missing = || err!(Invalid, "its vocabulary lacks the {attribute} {token:?}");
        vocabulary.get(token).map(|&id| (token, id)).ok_or_else(missing)
    };
    let unknown = token("unk_token", "[UNK]")?.0.to_owned();
    let frame = [token("cls_token", "[CLS]")?.1, token("sep_token", "[SEP]")?.1];
    token("pad_token", "[PAD]")?;
    token("mask_token", "[MASK]")?;
    let rules = Rules {
        lowers: node.flag("do_lower_case", true)?,
        strips_accents: node.flag("strip_accents", false)?,
        splits_chinese: node.flag("tokenize_chinese_chars", true)?,
    };
    let rules = node.flag("do_basic_tokenize", true)?.then_some(rules);
    ensure!(rules.is_some() || !node.has_output(3), "it has no offsets without do_basic_tokenize");
    // This attribute chooses how pairs are truncated, but pairs are never truncated.
    node.string("truncation_strategy_name")?;
    let max_length = node.int("max_length")?.filter(|&length| length > 2);
    let op = WordPieces {
        vocabulary: Shared::new(vocabulary),
        rules,
        continuation: node.string("suffix_indicator")?.unwrap_or("##").to_owned(),
        unknown,
        frame,
        most_pieces: max_length.map_or(usize::MAX, |length| length as usize - 2),
    };
    lowering(move |to, inputs| {
        let (stack, offset_rows) = (to.add(op, [inputs.get(0)?])?, to.ints([3, 4]));
        let (mut outputs, offsets) = (unstack(to, stack, 3)?, to.gather(stack, offset_rows, 0)?);
        outputs.push(to.permute(offsets, &[1, 0])?);
        Ok(outputs)
    })
}

/// The WordPiece op. Its output has five rows: the ids, type ids and mask, and the offsets' starts and ends.
#[derive(Clone, Debug, PartialEq)]
struct WordPieces {
    vocabulary: Shared<HashMap<String, i64>>,
    /// The basic tokenizer's settings. If `None`, words end only at spaces.
    rules: Option<Rules>,
    /// The prefix of a piece that does not start its word, usually `##`.
    continuation: String,
    unknown: String,
    /// The ids of `[CLS]`, which opens the row, and `[SEP]`, which closes each text.
    frame: [i64; 2],
    most_pieces: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct Rules {
    lowers: bool,
    strips_accents: bool,
    splits_chinese: bool,
}

impl Op for WordPieces {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, [Dim::Known(5), Dim::Unknown].as_slice())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let texts = cx.input(0)?.as_strings()?;
        ensure!(matches!(texts.len(), 1 | 2), "it takes one text or a pair, but got {}", texts.len());
        let most_pieces = if texts.len() == 1 { self.most_pieces } else { usize::MAX };
        let (mut tokens, mut spans) = (vec![(self.frame[0], 0)], Vec::new());
        for (type_id, text) in (0..).zip(texts) {
            let mut pieces = Vec::new();
            for word in self.rules.as_ref().map_or_else(|| between_spaces(text), |rules| rules.words(text)) {
                cx.control.check()?;
                self.split(&word, &mut pieces);
            }
            let ids = pieces.iter().take(most_pieces).map(|piece| self.vocabulary[piece]);
            tokens.extend(ids.chain([self.frame[1]]).map(|id| (id, type_id)));
            spans.extend([(0, 0)].into_iter().chain(offsets(&pieces)).chain([(0, 0)]));
        }
        let mut stack = cx.allocate_shaped(0, &[5, tokens.len()])?;
        let elements = stack.as_mut_slice::<i64>()?;
        for (column, (&(id, type_id), (start, end))) in zip(&tokens, spans).enumerate() {
            let slots = elements[column..].iter_mut().step_by(tokens.len());
            zip(slots, [id, type_id, 1, start, end]).for_each(|(slot, value)| *slot = value);
        }
        cx.set(0, stack)
    }
}

impl WordPieces {
    /// Splits a word by greedy longest match. Any remainder that matches no piece becomes one unknown token.
    fn split(&self, word: &str, pieces: &mut Vec<String>) {
        let mut rest = word;
        while !rest.is_empty() {
            let prefix = if rest.len() == word.len() { "" } else { &self.continuation };
            let ends = rest.char_indices().rev().map(|(start, character)| start + character.len_utf8());
            let mut candidates = ends.map(|end| (end, format!("{prefix}{}", &rest[..end])));
            let is_short = word.chars().nth(LONGEST_WORD).is_none();
            let found = is_short.then(|| candidates.find(|(_, piece)| self.vocabulary.contains_key(piece)));
            let (end, piece) = found.flatten().unwrap_or_else(|| (rest.len(), self.unknown.clone()));
            pieces.push(piece);
            rest = &rest[end..];
        }
    }
}

impl Rules {
    fn words(&self, text: &str) -> Vec<String> {
        let mut words = vec![String::new()];
        for character in
            text.chars().filter_map(|each| if self.strips_accents { unaccented(each) } else { Some(each) })
        {
            let character = if self.lowers { lowered(character) } else { character };
            match if self.splits_chinese && is_chinese(character) { Role::Alone } else { role(character) } {
                Role::Letter => words.last_mut().into_iter().for_each(|word| word.push(character)),
                Role::Alone => words.extend([character.into(), String::new()]),
                Role::Space => words.push(String::new()),
                Role::Dropped => {}
            }
        }
        words
    }
}

/// Splits at spaces. A space that does not end a word becomes the first character of the next.
fn between_spaces(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    for character in text.chars() {
        match character == ' ' && !word.is_empty() {
            true => words.push(std::mem::take(&mut word)),
            false => word.push(character),
        }
    }
    words.push(word);
    words
}

/// The pieces' byte offsets, as if their words were separated by single spaces. The original text is not consulted.
fn offsets(pieces: &[String]) -> impl Iterator<Item = (i64, i64)> {
    pieces.iter().scan(0, |next, piece| {
        let start = *next - i64::from(piece.starts_with('#'));
        let end = start + if piece == "[UNK]" { 1 } else { piece.trim_start_matches('#').len() as i64 };
        *next = end + 1;
        Some((start, end))
    })
}

const fn schema_in(domain: &'static str) -> Schema {
    const STRINGS: u128 = only(DType::String);
    const IDS: u128 = only(DType::I64);
    const INPUTS: &[Parameter] = &[one("text", 0, STRINGS)];
    const OUTPUTS: &[Parameter] = &[
        one("input_ids", 0, IDS),
        opt("token_type_ids", 0, IDS),
        opt("attention_mask", 0, IDS),
        opt("offset_mapping", 0, IDS),
    ];
    const ATTRIBUTES: &[schema::Attribute] = &[
        string("cls_token", Text("[CLS]")),
        int("do_basic_tokenize", 1),
        int("do_lower_case", 1),
        string("mask_token", Text("[MASK]")),
        int("max_length", -1),
        string("pad_token", Text("[PAD]")),
        string("sep_token", Text("[SEP]")),
        int("strip_accents", 0),
        string("suffix_indicator", Text("##")),
        int("tokenize_chinese_chars", 1),
        string("truncation_strategy_name", Text("longest_first")),
        string("unk_token", Text("[UNK]")),
        string("vocab_file", Needed),
    ];
    unofficial(schema::op(domain, "BertTokenizer", 1, INPUTS, OUTPUTS, ATTRIBUTES))
}
