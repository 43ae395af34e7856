use std::collections::HashSet;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<StringNormalizer>("StringNormalizer")];

/// Drops the stop words from one row of strings, and changes the case of the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct StringNormalizer {
    stop_words: HashSet<String>,
    /// The case in which words are compared with the stop words.
    compared_in: Case,
    given_in: Case,
    /// Turkish and Azerbaijani pair `i` with `İ`, and `ı` with `I`. Other locales change nothing.
    is_turkic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Unchanged,
    Lower,
    Upper,
}

impl Case {
    fn of(self, text: &str, is_turkic: bool) -> String {
        match (self, is_turkic) {
            (Self::Unchanged, _) => text.into(),
            (Self::Lower, false) => text.to_lowercase(),
            (Self::Lower, true) => text.replace('I', "ı").replace('İ', "i").to_lowercase(),
            (Self::Upper, false) => text.to_uppercase(),
            (Self::Upper, true) => text.replace('i', "İ").to_uppercase(),
        }
    }
}

impl Read for StringNormalizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let cases = [("NONE", Case::Unchanged), ("LOWER", Case::Lower), ("UPPER", Case::Upper)];
        let language = node.string("locale")?.unwrap_or_default().split(['_', '-', '.']).next();
        let is_turkic = matches!(language, Some("tr" | "az"));
        let compared_in = if node.flag("is_case_sensitive", false)? { Case::Unchanged } else { Case::Lower };
        let stop_words = node.strings("stopwords")?.unwrap_or_default();
        Ok(Self {
            stop_words: stop_words.into_iter().map(|word| compared_in.of(word, is_turkic)).collect(),
            compared_in,
            given_in: node.choice("case_change_action", &cases)?,
            is_turkic,
        })
    }
}

impl Op for StringNormalizer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        let is_row = shape.len() == 1 || may_be_equal(&shape, &[Dim::ONE, Dim::Unknown]);
        ensure!(is_row, "its input has shape {}, but must be a vector or one row", ShowDims(&shape));
        if let Some(len) = shape.last_mut().filter(|_| !self.stop_words.is_empty()) {
            *len = Dim::Unknown;
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?;
        let stays = |word: &&String| {
            self.stop_words.is_empty()
                || !self.stop_words.contains(&self.compared_in.of(word, self.is_turkic))
        };
        ensure_memory(input.len(), 2 * mean_size(input.as_strings()?))?;
        let words = input.as_strings()?.iter().filter(stays);
        let mut words: Vec<_> = words.map(|word| self.given_in.of(word, self.is_turkic)).collect();
        if words.is_empty() && !input.is_empty() {
            words.push(String::new());
        }
        cx.set(0, Tensor::from_strings(&[1, words.len()][2 - input.rank()..], words)?)
    }
}
