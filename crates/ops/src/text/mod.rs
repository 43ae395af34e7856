//! Operators on strings.

pub(crate) mod concat;
pub(crate) mod extensions;
pub(crate) mod full_match;
pub(crate) mod hash;
pub(crate) mod ngrams;
pub(crate) mod normalizer;
mod pattern;
pub(crate) mod split;
pub(crate) mod tokenizer;

use crate::prelude::*;

/// Shape inference for an output that has a list of strings per input string, along a new last axis.
fn infer_lists(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.shape(0)?.iter().cloned().chain([Dim::Unknown]).collect::<Dims>())
}

/// Sets the output to one list per input string, with the shorter lists padded with `padding`.
fn set_lists(cx: &mut Run, lists: &[Vec<&str>], padding: &str) -> Result<()> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    let mut output = cx.allocate_shaped(0, &[cx.input(0)?.shape(), &[longest]].concat())?;
    ensure_memory(output.len(), padding.len())?;
    for (row, list) in output.as_mut_strings()?.chunks_exact_mut(longest.max(1)).zip(lists) {
        for (index, string) in row.iter_mut().enumerate() {
            string.push_str(list.get(index).unwrap_or(&padding));
        }
    }
    cx.set(0, output)
}

/// Fails unless there is memory for one `&str` per two bytes of these texts.
fn check_room_for_pieces(texts: &[String]) -> Result<()> {
    ensure_memory(texts.len(), mean_size(texts) * size_of::<&str>() / 2)
}
