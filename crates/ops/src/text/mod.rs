//! Operators on strings.

mod concat;
mod extensions;
mod full_match;
mod hash;
mod ngrams;
mod normalizer;
mod pattern;
mod split;
mod tokenizer;

use crate::prelude::*;
use crate::registry::{Entry, entry};

const EXTENSIONS: &str = "ai.onnx.contrib";

/// The shape rule of an output that has a list of strings in the place of each one of the input.
fn infer_lists(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.shape(0)?.iter().cloned().chain([Dim::Unknown]).collect::<Dims>())
}

/// Makes such an output, in which the shorter lists are filled up with `padding`.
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

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<full_match::RegexFullMatch>("RegexFullMatch"),
    entry::<concat::StringConcat>("StringConcat"),
    entry::<normalizer::StringNormalizer>("StringNormalizer"),
    entry::<split::StringSplit>("StringSplit"),
    entry::<ngrams::TfIdfVectorizer>("TfIdfVectorizer"),
    entry::<tokenizer::Tokenizer>("Tokenizer").in_domain("com.microsoft"),
    entry::<hash::MurmurHash3>("MurmurHash3").in_domain("com.microsoft"),
    entry::<extensions::StringEqual>("StringEqual").in_domain(EXTENSIONS),
    entry::<extensions::StringJoin>("StringJoin").in_domain(EXTENSIONS),
    entry::<extensions::StringRegexReplace>("StringRegexReplace").in_domain(EXTENSIONS),
    entry::<extensions::SparseStringSplit>("StringSplit").in_domain(EXTENSIONS),
    entry::<extensions::StringToHashBucketFast>("StringToHashBucketFast").in_domain(EXTENSIONS),
];

/// Fails unless there is room to list a piece for every other byte of these texts.
fn check_room_for_pieces(texts: &[String]) -> Result<()> {
    ensure_memory(texts.len(), mean_size(texts) * size_of::<&str>() / 2)
}
