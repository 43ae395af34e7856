//! Finds the character between a table's cells.

use super::rows::{Row, sample};
use crate::number;
use crate::{DecimalMark, Reading};

/// `usual` is the default for the file's extension, and is used if no candidate splits the rows.
pub(super) fn find(text: &str, usual: u8, is_numeric: bool, reading: &Reading) -> u8 {
    if let Some(delimiter) = reading.table.delimiter {
        return delimiter.0;
    }
    // The comma is tried last, because tables with other delimiters have commas in their numbers.
    let commas_are_marks = reading.table.decimal_mark == Some(DecimalMark::Comma)
        && !text.contains("\",")
        && !text.contains(",\"");
    let (candidates, usual) = if commas_are_marks { (&b"\t;|"[..], b';') } else { (&b"\t;|,"[..], usual) };
    let samples: Vec<_> = candidates.iter().map(|&delimiter| (delimiter, sample(text, delimiter))).collect();
    let find =
        |fits: &dyn Fn(&[Row]) -> bool| samples.iter().find(|(_, rows)| fits(rows)).map(|found| found.0);

    let is_divided = |row: &Row| row.cells.len() > 1;
    let divides_evenly = |rows: &[Row]| {
        rows.first().is_some_and(|first| {
            is_divided(first) && rows.iter().all(|row| row.cells.len() == first.cells.len())
        })
    };
    // Title rows have no delimiter.
    let divides_most = |rows: &[Row]| {
        rows.iter().filter(|row| is_divided(row)).count() * 2 > rows.len()
            || is_numeric && rows.last().is_some_and(is_divided)
    };
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let names_one_input = || reading.input_headed(first_line).is_some();
    let is_spaced = || {
        let mut words = text.trim_end().lines().next_back().unwrap_or_default().split_ascii_whitespace();
        let mark = reading.table.decimal_mark.unwrap_or(DecimalMark::Point);
        words.clone().count() > 1 && words.all(|word| number::parse(word.trim_matches('"'), mark).is_some())
    };
    // A table of numbers has no semicolon or tab in a cell, but one of text may.
    let found = if is_numeric && !names_one_input() { find(&divides_most) } else { find(&divides_evenly) };
    let names_inputs = |rows: &[Row]| {
        let is_known = |cell: &str| {
            reading.input_headed(cell).is_some() || reading.columns.names().any(|name| name == cell)
        };
        rows.first().is_some_and(|row| row.filled().any(is_known))
    };
    let by_header = find(&|rows| rows.first().is_some_and(is_divided) && names_inputs(rows));
    match by_header.or(found) {
        Some(delimiter) => delimiter,
        None if names_one_input() => usual,
        // As `numpy.savetxt` writes it.
        None if is_numeric && is_spaced() => b' ',
        None => find(&divides_most).unwrap_or(usual),
    }
}
