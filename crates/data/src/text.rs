//! Turns a file's bytes into text, whole or a few records at a time.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Decoder, DecoderResult};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, err};

use super::Encoding;

/// How many copies of the text exist while it is decoded and split.
const COPIES: usize = 6;

/// The memory that a cell, a row or a JSON value takes while it is read, apart from its text.
const BYTES_PER_PIECE: usize = 96;

/// How many bytes are read at a time, and how many end an excerpt early.
const STEP: usize = 1 << 20;

/// Stands for bytes that do not decode, so that only their record is lost. No text has it otherwise.
const UNDECODED: char = '\0';

const NAME_THE_ENCODING: &str = "save the file as UTF-8, or name its encoding, as in --encoding";

/// Refuses a record of a [`TextReader`] that has bytes which did not decode.
pub(super) fn check_decoded(record: &str, line: u64) -> Result<()> {
    match record.contains(UNDECODED) {
        true => Err(err!(Format, "line {line} is not text in the file's encoding")
            .with_hint(format!("{NAME_THE_ENCODING} windows-1252"))),
        false => Ok(()),
    }
}

/// The whole of a text. Every line of the result ends in `\n`.
pub(super) fn decode(bytes: &[u8], encoding: Encoding) -> Result<String> {
    ensure_memory(bytes.len(), COPIES)?;
    let mut reader = TextReader { marks_faults: false, ..TextReader::new(bytes, encoding) };
    reader.look_ahead(usize::MAX)?;
    check_memory(&reader.text).map(|()| reader.text)
}

fn check_memory(text: &str) -> Result<()> {
    let starts_piece = |pair: &&[u8]| {
        matches!(pair, [b',' | b';' | b'|' | b'\t' | b'\n' | b'[' | b':', _] | [b' ', b'0'..=b'9' | b'-'])
    };
    ensure_memory(text.as_bytes().windows(2).filter(starts_piece).count(), BYTES_PER_PIECE)
}

pub(super) fn count_lines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

/// Decodes a stream. A byte-order mark overrides the encoding.
pub(super) struct TextReader<R> {
    source: R,
    decoder: Decoder,
    /// What is decoded and not yet taken starts at `start`, on this `line`.
    text: String,
    start: usize,
    line: u64,
    /// Trailing characters whose meaning depends on what follows them.
    held: String,
    is_at_end: bool,
    /// Whether bytes that do not decode become [`UNDECODED`], and not an error.
    marks_faults: bool,
}

/// Some whole records.
pub(super) struct Excerpt {
    pub text: String,
    /// The number of the first line, from 1.
    pub line: u64,
    pub is_last: bool,
}

/// The first record of a text.
pub(super) struct Record {
    pub len: usize,
    pub is_blank: bool,
}

/// The length of a text's first line, if that is all there.
pub(super) fn line_len(text: &str, is_whole: bool) -> Option<usize> {
    memchr::memchr(b'\n', text.as_bytes()).map(|end| end + 1).or(is_whole.then_some(text.len()))
}

impl<R: Read> TextReader<R> {
    pub fn new(source: R, encoding: Encoding) -> Self {
        let (text, held) = Default::default();
        Self {
            source,
            decoder: encoding.0.new_decoder(),
            text,
            start: 0,
            line: 1,
            held,
            is_at_end: false,
            marks_faults: true,
        }
    }

    /// At least `len` bytes of the text ahead, or else all of it, and whether that is all.
    pub fn look_ahead(&mut self, len: usize) -> Result<(&str, bool)> {
        while self.text.len() - self.start < len && !self.is_at_end {
            self.read_more()?;
        }
        Ok((&self.text[self.start..], self.is_at_end))
    }

    pub fn skip(&mut self, len: usize) {
        self.line += count_lines(&self.text[self.start..][..len]);
        self.start += len;
    }

    /// Takes `count` records, or fewer if they are long. With `usize::MAX`, it takes all. Blank records do not count,
    /// and go with the next record, so those at the end of the text are dropped.
    ///
    /// `first_record` gets the text ahead and whether that is all, and gives `None` if it needs more.
    pub fn take(
        &mut self,
        count: usize,
        first_record: impl Fn(&str, bool) -> Option<Record>,
    ) -> Result<Option<Excerpt>> {
        let (mut scanned, mut len, mut found) = (0, 0, 0);
        let is_last = loop {
            let ahead = &self.text[self.start + scanned..];
            match first_record(ahead, self.is_at_end) {
                _ if ahead.is_empty() && self.is_at_end => break true,
                None => _ = self.look_ahead(scanned + 2 * ahead.len() + 1)?,
                Some(record) if record.is_blank => scanned += record.len,
                Some(_) if found == count || len >= STEP && count < usize::MAX => break false,
                Some(record) => {
                    scanned += record.len;
                    (len, found) = (scanned, found + 1);
                }
            }
        };
        let excerpt = Excerpt { text: self.text[self.start..][..len].to_owned(), line: self.line, is_last };
        if len > 2 * STEP {
            check_memory(&excerpt.text)?;
        }
        self.skip(len);
        Ok((found > 0).then_some(excerpt))
    }

    fn read_more(&mut self) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.start));
        ensure_memory(self.text.len() + STEP, 2)?;
        let mut bytes = Vec::new();
        let read = self.source.by_ref().take(STEP as u64).read_to_end(&mut bytes);
        self.is_at_end = read.map_err(|error| err!(Io, "{error}"))? < STEP;
        let mut new = std::mem::take(&mut self.held);
        let (mut rest, mut is_malformed) = (&bytes[..], true);
        while is_malformed {
            let start = new.len();
            new.reserve(self.decoder.max_utf8_buffer_length(rest.len()).unwrap_or_default());
            let (outcome, len) =
                self.decoder.decode_to_string_without_replacement(rest, &mut new, self.is_at_end);
            (rest, is_malformed) = (&rest[len..], outcome != DecoderResult::InputEmpty);
            let nul = new[start..].find('\0').map(|at| start + at);
            if let Some(end) = nul.or((is_malformed && !self.marks_faults).then_some(new.len())) {
                let line = self.line + count_lines(&self.text) + count_lines(&with_plain_breaks(&new[..end]));
                let (cause, likely) =
                    if nul.is_some() { (": it holds a NUL byte", "utf-16le") } else { ("", "windows-1252") };
                let error = err!(Format, "line {line} is not {} text{cause}", self.decoder.encoding().name());
                return Err(error.with_hint(format!("{NAME_THE_ENCODING} {likely}")));
            }
            new.extend(is_malformed.then_some(UNDECODED));
        }
        // DOS ends a file with Ctrl-Z, and joining files can leave a second mark.
        let open_ends: &[char] = if self.is_at_end { &['\u{1a}'] } else { &['\u{1a}', '\r'] };
        self.held = new.split_off(new.trim_end_matches(open_ends).len());
        let is_first = self.line == 1 && self.text.is_empty();
        self.text.push_str(&with_plain_breaks(if is_first {
            new.trim_start_matches('\u{feff}')
        } else {
            &new
        }));
        Ok(())
    }
}

fn with_plain_breaks(text: &str) -> Cow<'_, str> {
    // Python's csv module doubles the carriage return on Windows.
    if text.contains('\r') {
        text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}
