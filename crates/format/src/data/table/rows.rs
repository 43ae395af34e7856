//! Splits a table's text into cells, at whichever delimiter it uses.

use std::borrow::Cow;

use sardonyx_tensor::{Result, err};

use crate::data::number::{self, Mark};

/// A row that is not blank.
pub(super) struct Row {
    /// From 1, as an editor counts.
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// A row may stop short of its last, empty cells.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// The rows and their delimiter. Spaces divide only a table of numbers, as `numpy.savetxt` writes it.
pub(super) fn split(text: &str, is_numeric: bool) -> Result<(Vec<Row>, u8)> {
    // Excel's way of naming the delimiter.
    if let [b's', b'e', b'p', b'=', delimiter, b'\n', ..] = *text.as_bytes() {
        return Ok((parse(text, delimiter).skip(1).collect::<Result<_>>()?, delimiter));
    }
    // A comma comes last, because the other tables have commas in their numbers.
    let divides = |&delimiter: &u8| {
        let sample: Vec<Row> = parse(text, delimiter).take(200).flatten().collect();
        let divided = sample.iter().filter(|row| row.cells.len() > 1).count();
        divided * 2 > sample.len() || is_numeric && sample.last().is_some_and(|row| row.cells.len() > 1)
    };
    let delimiter = b"\t;|,".iter().copied().find(divides);
    let text = &*without_padding(text, delimiter.unwrap_or(b',').into());
    let mut rows: Vec<Row> = parse(text, delimiter.unwrap_or(b',')).collect::<Result<_>>()?;
    let is_spaced = |row: &Row| {
        let mut words = row.cell(0).split_ascii_whitespace();
        words.clone().count() > 1 && words.all(|word| number::parse(word, Mark::Point).is_some())
    };
    if delimiter.is_none() && is_numeric && rows.last().is_some_and(is_spaced) {
        for row in &mut rows {
            row.cells = row.cells.join(",").split_ascii_whitespace().map(str::to_owned).collect();
        }
        return Ok((rows, b' '));
    }
    Ok((rows, delimiter.unwrap_or(b',')))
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
    let rows = reader.from_reader(text.as_bytes()).into_records().map(|record| {
        let record = record.map_err(|error| err!(Format, "{error}"))?;
        // A record's position is that of the blank lines before it.
        let (byte, line) = record.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
        let blank_lines = text.as_bytes().iter().skip(byte).take_while(|&&byte| byte == b'\n').count();
        Ok(Row { line: line + blank_lines as u64, cells: record.iter().map(str::to_owned).collect() })
    });
    // A lone `""` is no blank line: it is how an empty value in a single column is written.
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0 && row.cells != [""]))
}
