//! Finds where a table's titles and header end, and its samples begin.
//!
//! A row is skipped only if it cannot be a sample. A doubtful row is read as a sample, so that a typing mistake in it
//! is reported, or else the doubt itself is an error.

use sardonyx_graph::{TensorType, ValueInfo};
use sardonyx_tensor::{DType, Error, Result, err};

use super::rows::Row;
use super::takes_one_column;
use crate::number::{self, is_missing};
use crate::{DecimalMark, Reading};

/// How many rows are searched for a header.
const MAX_TITLE_ROWS: usize = 20;

/// Positions among a table's rows.
pub(super) struct Top {
    pub header: Option<usize>,
    pub first_sample: usize,
}

impl Top {
    pub fn under(header: usize) -> Self {
        Self { header: Some(header), first_sample: header + 1 }
    }

    fn without_header(first_sample: usize) -> Self {
        Self { header: None, first_sample }
    }
}

/// The input that a heading names, if it is one that a single column can fill.
pub(super) fn input_for<'a>(heading: &str, reading: &Reading<'a>) -> Option<(&'a ValueInfo, &'a TensorType)> {
    let may_be_heading = reading.table.header.unwrap_or(!looks_numeric(heading));
    let input = reading.input_headed(heading.trim()).filter(|_| may_be_heading)?;
    Some((input, input.ty.as_ref()?.as_tensor().filter(|tensor| takes_one_column(tensor))?))
}

/// The row that names the most inputs, among those with nothing but titles above them.
pub(super) fn find_naming(rows: &[Row], reading: &Reading) -> Option<usize> {
    let named = |row: &Row| row.filled().filter(|cell| input_for(cell, reading).is_some()).count();
    let is_title_over = |header: &Row, row: &Row| {
        let takes_numbers = |column| {
            input_for(header.cell(column), reading).is_some_and(|(_, to)| to.dtype != Some(DType::String))
        };
        is_comment(row)
            || row.width() == 0
            || is_title(row, header.filled().count())
            || (0..header.width()).any(|column| takes_numbers(column) && is_word(row.cell(column)))
    };
    let top = rows.iter().take(MAX_TITLE_ROWS).enumerate();
    let headers =
        top.filter(|&(at, row)| named(row) > 0 && rows[..at].iter().all(|above| is_title_over(row, above)));
    headers.rev().max_by_key(|(_, row)| named(row)).map(|(at, _)| at)
}

/// The first row that has all the headings that the caller has named, or else the most of them.
pub(super) fn find_named(rows: &[Row], reading: &Reading) -> Option<usize> {
    let names =
        || reading.columns.names().filter(|name| reading.table.header.unwrap_or(!looks_numeric(name)));
    let named =
        |row: &Row| names().filter(|name| row.filled().any(|cell| cell.eq_ignore_ascii_case(name))).count();
    let top = rows.iter().take(MAX_TITLE_ROWS).map(named).enumerate();
    top.filter(|&(_, count)| count > 0).rev().max_by_key(|&(_, count)| count).map(|(at, _)| at)
}

/// Finds the header of a table of text, where it looks like any other row. `samples` is the number of rows that the
/// input's shape fixes.
pub(super) fn find_over_text(rows: &[Row], choice: Option<bool>, samples: Option<usize>) -> Result<Top> {
    match choice {
        Some(true) => Ok(Top::under(0)),
        None if rows.len() > 1 && samples != Some(rows.len()) => Err(doubt(&rows[0], "it names no input")),
        _ => Ok(Top::without_header(0)),
    }
}

/// Finds the header of a table of numbers.
pub(super) fn find_over_numbers(rows: &[Row], choice: Option<bool>, samples: Option<usize>) -> Result<Top> {
    let comments_from = |start: usize| start + rows[start..].iter().take_while(|row| is_comment(row)).count();
    if choice == Some(false) {
        return Ok(Top::without_header(comments_from(0)));
    }
    let usual_count = rows.iter().skip(rows.len() / 2).map(|row| row.filled().count()).max().unwrap_or(0);
    // A header has no heading over row labels.
    let is_wide = |row: &Row| row.width() >= usual_count;
    let mut start = 0;
    for (at, row) in rows.iter().enumerate() {
        let is_words = row.filled().any(is_word) && !row.filled().any(looks_numeric);
        if is_words && is_wide(row) && !is_comment(row) {
            return Ok(Top { header: Some(at), first_sample: comments_from(at + 1) });
        } else if is_comment(row) || is_words || row.width() == 0 && start == at && at > 0 {
            start = at + 1;
        } else if row.width() > 0 && !is_title(row, usual_count) {
            break;
        }
    }
    let Some((first, rest)) = rows[start..].split_first() else { return Ok(Top::without_header(start)) };
    if start > 0 && is_comment(&rows[start - 1]) && rows[start - 1].width() == first.cells.len() {
        return Ok(Top::under(start - 1));
    }
    if choice == Some(true) || is_over_row_labels(first, rest) {
        return Ok(Top::under(start));
    }
    if !rest.is_empty() && samples != Some(rest.len() + 1) && may_be_numbered_header(first, rest) {
        return Err(doubt(first, "its numbers look like the names of columns"));
    }
    Ok(Top::without_header(start))
}

/// Like [`find_over_numbers`], for a table with columns of labels. A label can make a sample look like a title or a
/// comment, so a row that has all the table's cells is not skipped unless it is the header or above it.
pub(super) fn find_beside_labels(rows: &[Row], choice: Option<bool>) -> Result<Top> {
    let top = find_over_numbers(rows, choice, None)?;
    let header = top.header.filter(|&at| {
        choice == Some(true) || !rows[at].filled().any(looks_numeric) || !is_comment(&rows[at])
    });
    let is_full = |&at: &usize| {
        rows[at].cells.len() > 1 && rows.last().is_some_and(|last| last.cells.len() == rows[at].cells.len())
    };
    match (header.map_or(0, |at| at + 1)..top.first_sample).find(is_full) {
        Some(at) if header.is_none() && choice.is_none() => {
            Err(doubt(&rows[at], "it has a cell for each column"))
        }
        Some(first_sample) => Ok(Top { header, first_sample }),
        None => Ok(top),
    }
}

fn doubt(row: &Row, why: &str) -> Error {
    err!(Format, "row {} may be a header or a sample: {why}", row.line)
        .with_hint("say which with --header or --no-header")
}

/// Whether a row is the `,0,1,2` that pandas puts over its index and unnamed columns.
fn is_over_row_labels(first: &Row, rest: &[Row]) -> bool {
    let are_labels =
        counts_from(0, rest.iter().map(|row| row.cell(0))) || rest.iter().all(|row| is_word(row.cell(0)));
    !rest.is_empty()
        && first.cell(0).is_empty()
        && first.width() > 1
        && counts_from(0, first.filled())
        && are_labels
}

/// Whether a row of numbers counts from 0 as pandas names columns, has years, or is written unlike the rest.
fn may_be_numbered_header(first: &Row, rest: &[Row]) -> bool {
    let labels = || rest.iter().map(|row| row.cell(0));
    let has_corner = first.cell(0).is_empty();
    if has_corner
        && first.width() > 1
        && rest.len() > 1
        && (counts_from(0, labels()) || counts_from(1, labels()))
    {
        return true;
    }
    let Ok(numbers) = first.filled().map(str::parse).collect::<Result<Vec<u64>, _>>() else { return false };
    let is_full = !numbers.is_empty() && numbers.len() + usize::from(has_corner) == first.width();
    let rises = numbers.len() > 1 && numbers.is_sorted_by(|a, b| a < b);
    let are_years = numbers.iter().all(|number| (1900..2100).contains(number));
    let below = || rest.iter().flat_map(Row::filled).filter(|cell| !is_missing(cell));
    let over_fractions = || below().next().is_some() && below().all(|cell| cell.contains(['.', ',', 'e']));
    is_full && (counts_from(0, first.filled()) || rises && (are_years || over_fractions()))
}

fn counts_from<'a>(start: usize, cells: impl Iterator<Item = &'a str>) -> bool {
    cells.zip(start..).all(|(cell, number)| cell == number.to_string())
}

/// Whether a row is a title: it starts with a word, and has fewer cells filled than a row of the table.
fn is_title(row: &Row, usual_count: usize) -> bool {
    row.filled().count() < usual_count
        && row.filled().next().is_some_and(|cell| !is_value(cell) && !is_placeholder(cell))
}

fn is_comment(row: &Row) -> bool {
    row.cell(0).starts_with('#') && !is_value(row.cell(0)) && !is_placeholder(row.cell(0))
}

/// Whether a cell is a spreadsheet's error value, such as `#DIV/0!`.
fn is_formula_error(cell: &str) -> bool {
    let is_code = cell.ends_with(['!', '?']) && !cell.contains(|c: char| c.is_lowercase() || c == ' ');
    cell.starts_with('#') && is_code
}

/// Whether a cell is a number or a missing value.
fn is_value(cell: &str) -> bool {
    let is_number =
        number::parse(cell, DecimalMark::Point).or_else(|| number::parse(cell, DecimalMark::Comma));
    is_number.is_some() || is_missing(cell) || is_formula_error(cell) || matches!(cell.trim(), "-" | "?")
}

/// Whether a cell is a number, or looks like a mistyped or miscalculated one.
fn looks_numeric(cell: &str) -> bool {
    is_value(cell) && !is_missing(cell)
        || cell.chars().find(|c| c.is_alphanumeric()).is_some_and(|c| c.is_ascii_digit())
}

/// Whether a cell is some program's placeholder for a missing number. Among words, it may be a heading instead.
fn is_placeholder(cell: &str) -> bool {
    const KNOWN: [&str; 7] = ["\\n", "#nv", "n.a.", "n.d.", "nil", "nat", "missing"];
    let cell = cell.trim().to_lowercase();
    let is_symbol = cell.chars().count() <= 2 && !cell.contains(|c: char| c.is_alphanumeric() || c == '#');
    is_symbol || KNOWN.contains(&&*cell) || cell.contains("nan(")
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !looks_numeric(cell) && !is_placeholder(cell)
}
