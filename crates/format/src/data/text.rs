//! Text in the encodings that editors and spreadsheets save.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use sardonyx_tensor::memory::check_room;
use sardonyx_tensor::{Result, bail, err};

/// Of the text, as it is decoded and cut up.
const COPIES: usize = 4;

/// What a cell, a row or a value of JSON takes while it is read, beside its text.
const BYTES_PER_PIECE: usize = 96;

pub(super) fn decode(bytes: &[u8], notes: &mut Vec<String>) -> Result<String> {
    check_room(bytes.len(), COPIES)?;
    let (encoding, mark_len) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let text = match encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_len..]) {
        Some(text) => text,
        None if encoding == UTF_8 && mark_len == 0 => {
            notes.push("the text is not UTF-8, and was read as Windows-1252".into());
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        }
        None => bail!(Format, "it is not valid {} text", encoding.name()),
    };
    // DOS ends a file with Ctrl-Z, and joining files can leave a second mark.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    if text.contains('\0') {
        return Err(err!(Format, "it holds binary data, not text").with_hint("save it as UTF-8 text"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let starts_piece = |pair: &&[u8]| {
        matches!(pair, [b',' | b';' | b'|' | b'\t' | b'\n' | b'[' | b':', _] | [b' ', b'0'..=b'9' | b'-'])
    };
    check_room(text.as_bytes().windows(2).filter(starts_piece).count(), BYTES_PER_PIECE)?;
    Ok(text)
}
