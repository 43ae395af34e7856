use std::str::FromStr;

use derive_setters::Setters;
use sardonyx_tensor::{Error, Result, err};

/// How `tokenizer_with` makes a model. What is not set here comes from
/// the tokenizer's files.
#[derive(Clone, Debug, Default, Setters)]
#[setters(strip_option)]
#[must_use]
pub struct TokenizerOptions {
    /// Whether the model takes a second input, `text_pair`, and joins each of its strings to one of `text`.
    pub(super) pairs: bool,
    /// The most tokens in a row, special ones included. Zero means that nothing is truncated.
    pub(super) max_length: Option<usize>,
    /// Which text of a pair is truncated.
    pub(super) truncation: Option<Truncation>,
    /// The end from which tokens are dropped.
    pub(super) truncation_side: Option<Side>,
    /// Whether every row has `max_length` tokens, rather than as many as the longest of its batch.
    pub(super) pad_to_max_length: bool,
    /// The token that fills up short rows.
    #[setters(into)]
    pub(super) pad_token: Option<String>,
    /// The end at which short rows are filled up.
    pub(super) padding_side: Option<Side>,
    #[setters(skip)]
    pub(super) omits_special_tokens: bool,
}

/// Which text of a pair loses tokens. It parses from `longest_first`, `only_first` or `only_second`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Truncation {
    /// Whichever is longer, token by token.
    LongestFirst,
    /// The first. A run fails if that is not enough.
    OnlyFirst,
    /// The second. A run fails if that is not enough.
    OnlySecond,
}

/// An end of a row of tokens. It parses from `left` or `right`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The start.
    Left,
    /// The end.
    Right,
}

impl TokenizerOptions {
    /// What `tokenizer` does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether tokens such as `[CLS]` and `[SEP]` are put around the texts, as they are by default.
    pub fn add_special_tokens(mut self, add: bool) -> Self {
        self.omits_special_tokens = !add;
        self
    }
}

impl Truncation {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::LongestFirst => "longest_first",
            Self::OnlyFirst => "only_first",
            Self::OnlySecond => "only_second",
        }
    }
}

impl Side {
    pub(super) fn name(self) -> &'static str {
        if self == Self::Left { "left" } else { "right" }
    }
}

impl FromStr for Truncation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = [Self::LongestFirst, Self::OnlyFirst, Self::OnlySecond];
        let found = all.into_iter().find(|each| each.name() == text);
        found.ok_or_else(|| {
            err!(Input, "truncation is longest_first, only_first or only_second, not {text:?}")
        })
    }
}

impl FromStr for Side {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = [Self::Left, Self::Right].into_iter().find(|each| each.name() == text);
        found.ok_or_else(|| err!(Input, "a side is left or right, not {text:?}"))
    }
}
