use std::str::FromStr;

use sardonyx_tensor::{Error, Result, err};

/// How `tokenizer_with` makes a model. What is not set here comes from
/// the tokenizer's files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TokenizerOptions {
    pub(super) pairs: bool,
    pub(super) max_length: Option<usize>,
    pub(super) truncation: Option<Truncation>,
    pub(super) truncation_side: Option<Side>,
    pub(super) pad_to_max_length: bool,
    pub(super) pad_token: Option<String>,
    pub(super) padding_side: Option<Side>,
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

    /// Whether the model takes a second input, `text_pair`, and joins each of its strings to one of `text`.
    pub fn pairs(mut self, pairs: bool) -> Self {
        self.pairs = pairs;
        self
    }

    /// The most tokens in a row, special ones included. Zero means that nothing is truncated.
    pub fn max_length(mut self, max_length: usize) -> Self {
        self.max_length = Some(max_length);
        self
    }

    /// Which text of a pair is truncated.
    pub fn truncation(mut self, truncation: Truncation) -> Self {
        self.truncation = Some(truncation);
        self
    }

    /// The end from which tokens are dropped.
    pub fn truncation_side(mut self, side: Side) -> Self {
        self.truncation_side = Some(side);
        self
    }

    /// Whether every row has `max_length` tokens, rather than as many as the longest of its batch.
    pub fn pad_to_max_length(mut self, fixed: bool) -> Self {
        self.pad_to_max_length = fixed;
        self
    }

    /// The token that fills up short rows.
    pub fn pad_token(mut self, token: impl Into<String>) -> Self {
        self.pad_token = Some(token.into());
        self
    }

    /// The end at which short rows are filled up.
    pub fn padding_side(mut self, side: Side) -> Self {
        self.padding_side = Some(side);
        self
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
        let found = [Self::LongestFirst, Self::OnlyFirst, Self::OnlySecond]
            .into_iter()
            .find(|each| each.name() == text);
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
