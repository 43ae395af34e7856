use super::pattern::Pattern;
use super::{check_room_for_pieces, infer_lists, set_lists};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Tokenizer>("Tokenizer").in_domain(MICROSOFT)];

#[derive(Clone, Debug, PartialEq)]
pub struct Tokenizer {
    rule: Shared<Rule>,
    /// `mincharnum`: tokens with fewer characters are dropped.
    shortest: usize,
    /// Whether to put the characters "start of text" and "end of text" around each list.
    marks: bool,
    padding: String,
}

enum Rule {
    Characters,
    Matches(Pattern),
    /// The patterns apply in turn, each splitting the parts that the previous ones left.
    Separators(Vec<Pattern>),
}

impl Read for Tokenizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let separators = node.strings("separators")?.unwrap_or_default();
        let rule = match (node.string("tokenexp")?.unwrap_or_default(), &separators[..]) {
            (".", []) | ("", [""]) => Rule::Characters,
            ("", [_, ..]) => {
                Rule::Separators(separators.into_iter().map(Pattern::new).collect::<Result<_>>()?)
            }
            (token, []) if !token.is_empty() => Rule::Matches(Pattern::new(token)?),
            _ => bail!(Invalid, "it needs exactly one of the attributes separators, tokenexp"),
        };
        let shortest = node.required("mincharnum", NodeReader::int)?;
        let fits = shortest == 1 || (shortest > 1 && !matches!(rule, Rule::Characters));
        ensure!(fits, "its tokens cannot have a mincharnum of {shortest}");
        Ok(Self {
            rule: Shared::new(rule),
            shortest: shortest as usize,
            marks: node.required("mark", NodeReader::int)? != 0,
            padding: node.required("pad_value", NodeReader::string)?.into(),
        })
    }
}

impl Tokenizer {
    fn tokens<'t>(&self, text: &'t str) -> Vec<&'t str> {
        match &*self.rule {
            Rule::Characters => text.split_inclusive(|_| true).collect(),
            Rule::Matches(pattern) => self.matches(pattern, text),
            Rule::Separators(patterns) => patterns.iter().fold(vec![text], |parts, pattern| {
                parts.into_iter().flat_map(|part| self.between(pattern, part)).collect()
            }),
        }
    }

    fn is_long_enough(&self, token: &str) -> bool {
        token.chars().nth(self.shortest - 1).is_some()
    }

    fn matches<'t>(&self, pattern: &Pattern, text: &'t str) -> Vec<&'t str> {
        let (mut tokens, mut from) = (Vec::new(), 0);
        while let Some(found) = pattern.find(text, from) {
            from = after_character(text, found.start);
            if self.is_long_enough(&text[found.clone()]) {
                from = found.end;
                tokens.push(&text[found]);
            }
        }
        tokens
    }

    fn between<'t>(&self, pattern: &Pattern, text: &'t str) -> Vec<&'t str> {
        let (mut tokens, mut from) = (Vec::new(), 0);
        while let Some(found) = pattern.find(text, from) {
            tokens.push(&text[from..found.start]);
            from = found.end.max(after_character(text, found.start));
        }
        tokens.extend(text.get(from..));
        tokens.retain(|token| self.is_long_enough(token));
        tokens
    }
}

fn after_character(text: &str, start: usize) -> usize {
    start + text[start..].chars().next().map_or(1, char::len_utf8)
}

impl Op for Tokenizer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_lists(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        check_room_for_pieces(cx.input(0)?.as_strings()?)?;
        let tokens = |text| cx.control.check().map(|()| self.tokens(text));
        let mut lists =
            cx.input(0)?.as_strings()?.iter().map(String::as_str).map(tokens).collect::<Result<Vec<_>>>()?;
        if self.marks && lists.iter().any(|list| !list.is_empty()) {
            for list in &mut lists {
                list.insert(0, "\u{2}");
                list.push("\u{3}");
            }
        }
        set_lists(cx, &lists, &self.padding)
    }
}
