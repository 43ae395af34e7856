//! Helpers for error messages: lists, plurals and "did you mean" hints.

use std::fmt::Display;

use sardonyx_tensor::{Error, err};

/// How many items a message lists.
const LISTED: usize = 8;

/// Formats a list as `its inputs: a float32[1], b int64[2]`.
pub fn its(what: &str, items: &[impl Display]) -> String {
    if items.is_empty() { format!("it has no {what}") } else { format!("its {what}: {}", list(items)) }
}

pub fn list(items: &[impl Display]) -> String {
    let mut shown: Vec<String> = items.iter().take(LISTED).map(ToString::to_string).collect();
    if items.len() > LISTED {
        shown.push(format!("and {} more", items.len() - LISTED));
    }
    shown.join(", ")
}

/// Adds a hint that names the candidate most like `name`, if any is close.
pub fn suggest<'a>(error: Error, name: &str, candidates: impl Iterator<Item = &'a str>) -> Error {
    let wanted = name.to_lowercase();
    let likeness = candidates.map(|other| (strsim::jaro_winkler(&wanted, &other.to_lowercase()), other));
    match likeness.reduce(|best, next| if next.0 > best.0 { next } else { best }) {
        Some((1.0.., other)) => error.with_hint(format!("names are case-sensitive; did you mean {other:?}?")),
        Some((0.8.., other)) => error.with_hint(format!("did you mean {other:?}?")),
        _ => error,
    }
}

/// The error for a name that is none of the model's inputs, weights or other `noun`s.
pub fn no_such<'a>(noun: &str, name: &str, candidates: impl Iterator<Item = &'a str>) -> Error {
    suggest(err!(Input, "the model has no {noun} named {name:?}"), name, candidates)
}

/// Formats a count as `1 node` or `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a value as `name float32[batch, 3]`.
pub fn typed(value: &crate::ValueInfo) -> String {
    let ty = value.ty.as_ref().map_or("?".into(), ToString::to_string);
    format!("{} {ty}", value.name.escape_debug())
}
