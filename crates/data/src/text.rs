//! Turns a file's bytes into text.

use encoding_rs::DecoderResult;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, err};

use super::Encoding;

/// How many copies of the text exist while it is decoded and split.
const COPIES: usize = 6;

/// The memory that a cell, a row or a JSON value takes while it is read, apart from its text.
const BYTES_PER_PIECE: usize = 96;

/// A byte-order mark overrides the encoding. Every line of the result ends in `\n`.
pub(super) fn decode(bytes: &[u8], encoding: Encoding) -> Result<String> {
    ensure_memory(bytes.len(), COPIES)?;
    let mut decoder = encoding.0.new_decoder();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
    let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    // DOS ends a file with Ctrl-Z, and joining files can leave a second mark.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    // Python's csv module doubles the carriage return on Windows.
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    if let Some(end) = text.find('\0').or((outcome != DecoderResult::InputEmpty).then_some(text.len())) {
        let line = text[..end].matches('\n').count() + 1;
        let likely = if end < text.len() { "utf-16le" } else { "windows-1252" };
        let cause = if end < text.len() { ": it holds a NUL byte" } else { "" };
        return Err(err!(Format, "line {line} is not {} text{cause}", decoder.encoding().name())
            .with_hint(format!("save the file as UTF-8, or name its encoding, as in --encoding {likely}")));
    }
    let starts_piece = |pair: &&[u8]| {
        matches!(pair, [b',' | b';' | b'|' | b'\t' | b'\n' | b'[' | b':', _] | [b' ', b'0'..=b'9' | b'-'])
    };
    ensure_memory(text.as_bytes().windows(2).filter(starts_piece).count(), BYTES_PER_PIECE)?;
    Ok(text)
}
