//! Splits a table's text into rows of cells.

use std::borrow::Cow;

use sardonyx_tensor::{Error, err};

use crate::text::{Record, check_decoded, count_lines, line_len};

/// How far a closing quote is looked for, before the opening one is taken to be stray.
const LONGEST_CELL: usize = 32 << 20;

/// A line that is not blank, or several if a quoted cell has line breaks.
#[derive(Default)]
pub(super) struct Row<'a> {
    /// The line number, from 1.
    pub line: u64,
    /// The number of the line after the row's last, and where that starts in the text.
    pub next: (u64, usize),
    pub cells: Vec<Cell<'a>>,
    /// Why the row cannot be decoded or split. After a stray quote, it ends with the line on which it starts.
    pub fault: Option<Error>,
}

#[derive(Default)]
pub(super) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Row<'_> {
    /// The cell in a column, which is empty past the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| &cell.text)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(|cell| cell.text.trim()).filter(|cell| !cell.is_empty())
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.text.trim().is_empty()).map_or(0, |last| last + 1)
    }

    fn is_blank(&self) -> bool {
        let is_empty = |cell: &Cell| !cell.is_quoted && cell.text.trim().is_empty();
        self.cells.len() < 2 && self.cells.iter().all(is_empty) && self.fault.is_none()
    }
}

/// How cells are divided.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether the spaces after a delimiter are layout, and not data.
    is_padded: bool,
}

/// A quote that does not close its cell.
struct StrayQuote {
    /// Whether more text might hold the closing quote.
    is_open: bool,
}

impl Dialect {
    /// The first delimiter in the text shows whether they are padded.
    pub fn of(text: &str, delimiter: u8) -> Self {
        let first = text.split('"').step_by(2).find_map(|part| part.split_once(char::from(delimiter)));
        Self { delimiter, is_padded: first.is_some_and(|(_, rest)| rest.starts_with(' ')) }
    }

    /// The rows of a text that starts on this line.
    pub fn split(self, text: &str, line: u64) -> Vec<Row<'_>> {
        let (mut rows, mut next, mut width) = (Vec::new(), (line, 0), 0);
        while next.1 < text.len() {
            let row = self.first_row(text, next, width);
            (next, width) = (row.next, row.cells.len());
            rows.extend((!row.is_blank()).then_some(row));
        }
        rows
    }

    /// Measures a text's first row, for [`TextReader::take`](crate::text::TextReader::take).
    pub fn first_record(self, text: &str, is_whole: bool) -> Option<Record> {
        let line = &text[..line_len(text, is_whole)?];
        if !line.contains('"') {
            let is_blank = line.trim_start().is_empty() && self.first_row(line, (1, 0), 0).is_blank();
            return Some(Record { len: line.len(), is_blank });
        }
        match self.scan(text, |_| ()) {
            Ok(len) => (is_whole || text[..len].ends_with('\n')).then_some(len),
            Err(StrayQuote { is_open: true }) if !is_whole && text.len() < LONGEST_CELL => None,
            Err(_) => Some(line.len()),
        }
        .map(|len| Record { len, is_blank: false })
    }

    fn first_row(self, text: &str, (line, start): (u64, usize), usual_width: usize) -> Row<'_> {
        let (text, mut cells) = (&text[start..], Vec::with_capacity(usual_width));
        let scanned = self.scan(text, |cell| cells.push(cell));
        let source = &text[..scanned.as_ref().copied().ok().or(line_len(text, true)).unwrap_or_default()];
        let mut fault =
            scanned.err().map(|_| stray_quote("is not closed at the end of its cell", line, cells.len()));
        let lines = count_lines(source.trim_end_matches('\n')) + 1;
        // Many programs write tabs without quoting, and two stray quotes would then swallow the rows between.
        if lines > 1
            && self.delimiter == b'\t'
            && cells.len() > 1
            && source.lines().all(|line| line.split('\t').count() == cells.len())
        {
            let column = cells.iter().position(|cell| cell.text.contains('\n')).unwrap_or_default();
            fault = Some(stray_quote("joins lines that look like rows of their own", line, column));
        }
        fault = check_decoded(source, line).err().or(fault);
        // The `# a b c` of `numpy.savetxt` has three headings.
        if self.delimiter == b' ' && cells.len() > 1 && cells[0].text == "#" {
            cells.remove(0);
            cells[0].text.to_mut().insert(0, '#');
        }
        Row { line, next: (line + lines, start + source.len()), cells, fault }
    }

    /// Hands over the cells of a text's first row, and gives that row's length.
    fn scan<'a>(self, text: &'a str, mut take: impl FnMut(Cell<'a>)) -> Result<usize, StrayQuote> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        let after_spaces = |at: usize| at + bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
        let is_end = |byte: &u8| *byte == self.delimiter || *byte == b'\n';
        loop {
            if bytes.get(at) == Some(&b'"') {
                let (inner, close) =
                    (at + 1, closing_quote(bytes, at + 1).ok_or(StrayQuote { is_open: true })?);
                at = if self.delimiter == b' ' { close + 1 } else { after_spaces(close + 1) };
                if !bytes.get(at).is_none_or(is_end) {
                    return Err(StrayQuote { is_open: false });
                }
                let inner = &text[inner..close];
                let text =
                    if inner.contains('"') { inner.replace("\"\"", "\"").into() } else { inner.into() };
                take(Cell { text, is_quoted: true });
            } else {
                let len = memchr::memchr2(self.delimiter, b'\n', &bytes[at..]).unwrap_or(bytes.len() - at);
                // Any number of spaces is one delimiter.
                if len > 0 || self.delimiter != b' ' {
                    take(Cell { text: text[at..at + len].into(), is_quoted: false });
                }
                at += len;
            }
            if bytes.get(at) != Some(&self.delimiter) {
                return Ok(bytes.len().min(at + 1));
            }
            at = if self.is_padded { after_spaces(at + 1) } else { at + 1 };
        }
    }
}

/// The first quote from `start` on that is not doubled.
fn closing_quote(bytes: &[u8], mut start: usize) -> Option<usize> {
    loop {
        let quote = start + memchr::memchr(b'"', &bytes[start..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        start = quote + 2;
    }
}

/// The first rows, without those whose quotes do not fit this delimiter.
pub(super) fn sample(text: &str, delimiter: u8) -> Vec<Row<'_>> {
    const LINES: usize = 200;
    let head = &text[..text.match_indices('\n').nth(LINES).map_or(text.len(), |(end, _)| end)];
    let mut rows = Dialect::of(head, delimiter).split(head, 1);
    rows.retain(|row| row.fault.is_none());
    rows
}

/// Puts in a row for each blank line from `first_line` to the last of `rows`. In a table of one column,
/// that is how a spreadsheet writes an empty cell.
pub(super) fn with_blank_lines(first_line: u64, rows: Vec<Row>) -> Vec<Row> {
    let (mut all, mut next_line) = (Vec::new(), first_line);
    for row in rows {
        all.extend((next_line..row.line).map(|line| Row {
            line,
            cells: vec![Cell::default()],
            ..Row::default()
        }));
        next_line = row.next.0;
        all.push(row);
    }
    all
}

fn stray_quote(problem: &str, line: u64, column: usize) -> Error {
    err!(Format, "row {line}, column {}: the quote that opens this cell {problem}", column + 1).with_hint(
        "if the quote is part of the text, put the whole cell in quotes and double those inside it",
    )
}
