//! Regular expressions in RE2's syntax, with leftmost-longest matching.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

use crate::prelude::*;

pub struct Pattern {
    /// Finds where a match starts.
    leftmost: Regex,
    /// Finds the longest match from a given start.
    longest: Regex,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let translated = translate(source);
        let build = |kind| {
            let mut builder = Regex::builder();
            builder.syntax(syntax::Config::new().octal(true)).configure(Regex::config().match_kind(kind));
            builder.build(&translated).map_err(|error| {
                let reason = error.syntax_error().map_or(error.to_string(), ToString::to_string);
                let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
                err!(Invalid, "its regular expression {source:?} is not valid: {reason}")
            })
        };
        Ok(Self { leftmost: build(MatchKind::LeftmostFirst)?, longest: build(MatchKind::All)? })
    }

    pub fn matches_all_of(&self, text: &str) -> bool {
        self.reach(text, 0) == Some(text.len())
    }

    /// The first match that starts at `from` or later. Past the end of the text there is none.
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        text.get(from..)?;
        let start = self.leftmost.search(&Input::new(text).range(from..))?.start();
        Some(start..self.reach(text, start)?)
    }

    /// Replaces up to `most` matches. Matching here is leftmost-first, not leftmost-longest.
    pub fn replace(&self, text: &str, rewrite: &str, most: usize) -> Result<String> {
        let (mut result, mut done) = (String::new(), 0);
        for groups in self.leftmost.captures_iter(text).take(most) {
            let Some(whole) = groups.get_match() else { continue };
            result.push_str(&text[std::mem::replace(&mut done, whole.end())..whole.start()]);
            let mut rest = rewrite;
            while let Some((plain, escaped)) = rest.split_once('\\') {
                result.push_str(plain);
                result.push_str(match escaped.bytes().next() {
                    Some(b'\\') => "\\",
                    Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.group_len() => {
                        groups.get_group(usize::from(digit - b'0')).map_or("", |span| &text[span.range()])
                    }
                    _ => bail!(Invalid, "its replacement {rewrite:?} has a backslash that names no group"),
                });
                rest = &escaped[1..];
            }
            result.push_str(rest);
        }
        Ok(result + &text[done..])
    }

    fn reach(&self, text: &str, start: usize) -> Option<usize> {
        Some(self.longest.search_half(&Input::new(text).range(start..).anchored(Anchored::Yes))?.offset())
    }
}

/// Translates RE2's syntax to that of Rust's regex engine. In RE2, `\d`, `\s`, `\w` and `\b` match only
/// ASCII, classes have no nesting and no set operations, and a brace that starts no repetition is a literal.
fn translate(mut rest: &str) -> String {
    let (mut output, mut in_class) = (String::new(), false);
    while let Some(next) = rest.chars().next() {
        let (written, taken) = match (next, in_class) {
            ('\\', _) => translate_escape(rest),
            ('[', false) => {
                in_class = true;
                let opening = if rest.starts_with("[^") { 2 } else { 1 };
                let taken = opening + usize::from(rest[opening..].starts_with(']'));
                (rest[..taken].to_owned(), taken)
            }
            ('[', true) => match rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
                Some(len) => (rest[..len + 4].to_owned(), len + 4),
                None => (literal(next), 1),
            },
            (']', true) => {
                in_class = false;
                (next.into(), 1)
            }
            ('&' | '~', true) => (literal(next), 1),
            // The first of two hyphens makes a range, unless it is the start of one.
            ('-', true) if rest.starts_with("--") && output.ends_with(['[', '^']) => (literal(next), 1),
            ('-', true) if output.ends_with('-') => (literal(next), 1),
            ('{', false) if !starts_with_count(rest) => (literal(next), 1),
            _ => (next.into(), next.len_utf8()),
        };
        output += &written;
        rest = &rest[taken..];
    }
    output
}

/// Translates the escape at the start of `rest`. Also returns the number of bytes consumed.
fn translate_escape(rest: &str) -> (String, usize) {
    let Some(letter) = rest[1..].chars().next() else { return (rest.into(), 1) };
    let (head, tail) = rest.split_at(1 + letter.len_utf8());
    let written = match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' => "<",
        '>' => ">",
        'Q' => {
            let quoted = tail.split(r"\E").next().unwrap_or_default();
            return (quoted.chars().map(literal).collect(), rest.len().min(quoted.len() + 4));
        }
        'p' | 'P' | 'x' if tail.starts_with('{') => {
            let whole = &rest[..rest.find('}').map_or(rest.len(), |end| end + 1)];
            return (whole.replace(r"\p{^", r"\P{"), whole.len());
        }
        _ => head,
    };
    (written.into(), head.len())
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Whether `text` starts with `{n}`, `{n,}` or `{n,m}`.
fn starts_with_count(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let rest = text[1..].trim_start_matches(is_digit);
    let after = rest.strip_prefix(',').map_or(rest, |rest| rest.trim_start_matches(is_digit));
    rest.len() < text.len() - 1 && after.starts_with('}')
}
