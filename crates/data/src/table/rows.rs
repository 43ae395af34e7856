//! Splits a table's text into rows of cells.

use std::borrow::Cow;

use sardonyx_tensor::{Error, Result, err};

/// A line that is not blank, or several if a quoted cell has line breaks.
pub(super) struct Row {
    /// The line number, from 1.
    pub line: u64,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub(super) struct Cell {
    pub text: String,
    pub is_quoted: bool,
}

impl Row {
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

    /// The number of the line after the row's last.
    fn next_line(&self) -> u64 {
        self.line + 1 + self.cells.iter().map(|cell| cell.text.matches('\n').count() as u64).sum::<u64>()
    }
}

pub(super) fn split(text: &str, delimiter: u8) -> Result<Vec<Row>> {
    parse(&without_padding(text, delimiter.into()), delimiter).collect()
}

/// The first rows, without those whose quotes do not fit this delimiter.
pub(super) fn sample(text: &str, delimiter: u8) -> Vec<Row> {
    const LINES: usize = 200;
    let head = &text[..text.match_indices('\n').nth(LINES).map_or(text.len(), |(end, _)| end)];
    parse(&without_padding(head, delimiter.into()), delimiter).flatten().collect()
}

/// Puts in a row for each blank line between `above` and the last of `rows`. In a table of one column,
/// that is how a spreadsheet writes an empty cell.
pub(super) fn with_blank_lines(above: Option<&Row>, rows: Vec<Row>) -> Vec<Row> {
    let (mut all, mut next_line) = (Vec::new(), above.map(Row::next_line));
    for row in rows {
        let blank = next_line.unwrap_or(row.line)..row.line;
        all.extend(blank.map(|line| Row { line, cells: vec![Cell::default()] }));
        next_line = Some(row.next_line());
        all.push(row);
    }
    all
}

/// Drops the spaces after each delimiter, if the first delimiter has one: they are then layout, not data.
fn without_padding(text: &str, delimiter: char) -> Cow<'_, str> {
    let mut unquoted = text.split('"').step_by(2);
    let is_padded =
        unquoted.find_map(|part| part.split_once(delimiter)).is_some_and(|(_, rest)| rest.starts_with(' '));
    if !is_padded {
        return text.into();
    }
    let (mut in_quotes, mut at_start) = (false, false);
    let is_kept = |&character: &char| {
        in_quotes ^= character == '"';
        let is_padding = at_start && character == ' ';
        at_start = is_padding || character == delimiter && !in_quotes;
        !is_padding
    };
    text.chars().filter(is_kept).collect()
}

fn parse(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(delimiter);
    let rows = reader.from_reader(text.as_bytes()).into_records().map(move |record| {
        let record = record.map_err(|error| err!(Format, "{error}"))?;
        // A record's position is that of the blank lines before it.
        let (byte, line) = record.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
        let source = text.get(byte..).unwrap_or_default();
        let start = source.trim_start_matches('\n');
        row_of(&record, start, line + (source.len() - start.len()) as u64, delimiter)
    });
    let is_blank =
        |row: &Row| row.cells.len() < 2 && row.cells.iter().all(|c| !c.is_quoted && c.text.trim().is_empty());
    rows.filter(move |row| !row.as_ref().is_ok_and(is_blank))
}

/// The csv crate accepts any quoting, so each cell is checked against the text that it came from.
fn row_of(record: &csv::StringRecord, mut source: &str, line: u64, delimiter: u8) -> Result<Row> {
    let (mut row, whole) = (Row { line, cells: Vec::with_capacity(record.len()) }, source);
    for (column, mut text) in record.iter().enumerate() {
        let (is_quoted, mut len) = (source.starts_with('"'), text.len());
        if is_quoted {
            let is_closed = |text: &&str| source.starts_with(&format!("\"{}\"", text.replace('"', "\"\"")));
            let inner = [text, text.trim_end_matches(' ')].into_iter().find(is_closed);
            text = inner.ok_or_else(|| stray_quote("is not closed at the end of its cell", line, column))?;
            len += 2 + text.matches('"').count();
        }
        source = source.get(len + 1..).unwrap_or_default();
        // Any number of spaces is one delimiter.
        if delimiter != b' ' || is_quoted || !text.is_empty() {
            row.cells.push(Cell { text: text.to_owned(), is_quoted });
        }
    }
    // Many programs write tabs without quoting, and two stray quotes would then swallow the rows between.
    if let Some(column) = record.iter().position(|text| delimiter == b'\t' && text.contains('\n')) {
        let mut lines = whole[..whole.len() - source.len()].lines();
        if record.len() > 1 && lines.all(|line| line.split('\t').count() == record.len()) {
            return Err(stray_quote("joins lines that look like rows of their own", line, column));
        }
    }
    // The `# a b c` of `numpy.savetxt` has three headings.
    if delimiter == b' ' && row.cells.len() > 1 && row.cell(0) == "#" {
        row.cells.remove(0);
        row.cells[0].text.insert(0, '#');
    }
    Ok(row)
}

fn stray_quote(problem: &str, line: u64, column: usize) -> Error {
    err!(Format, "row {line}, column {}: the quote that opens this cell {problem}", column + 1).with_hint(
        "if the quote is part of the text, put the whole cell in quotes and double those inside it",
    )
}
