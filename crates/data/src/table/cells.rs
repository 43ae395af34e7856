//! Turns a table's cells into a tensor.

use sardonyx_graph::wording::counted;
use sardonyx_tensor::{DType, Error, Result, Tensor, err};

use super::rows::{Cell, Row};
use crate::DecimalMark::{self, Comma, Point};
use crate::number::{self, is_missing};
use crate::scalars::{Collector, Scalar};

/// The rows of a table that hold its samples.
pub(super) struct Body<'a> {
    pub rows: &'a [Row<'a>],
    pub delimiter: u8,
}

impl Body<'_> {
    /// Refuses a row that goes on past the table's last column, or stops before the last that is read.
    pub fn check_width(&self, needed: usize, width: usize, line: u64) -> Result<()> {
        let is_uneven = |row: &&Row| row.width() > width || row.cells.len() < needed;
        let Some(row) = self.rows.iter().find(is_uneven) else { return Ok(()) };
        let found = row.width().max(row.cells.len().min(needed));
        let error =
            err!(Format, "row {} has {}, but row {line} has {width}", row.line, counted(found, "value"));
        let delimiter = char::from(self.delimiter);
        Err(error.with_hint(match found > width {
            true => format!("put a value that holds {delimiter:?} in quotes, or name another --delimiter"),
            false => {
                format!("remove the row if it is no sample; a missing value still needs its {delimiter:?}")
            }
        }))
    }

    /// Refuses empty rows at the end, which pandas reads as samples but a spreadsheet writes by accident.
    pub fn check_end(&self) -> Result<()> {
        let empty = self.rows.iter().rev().take_while(|row| row.cells.len() > 1 && row.width() == 0);
        let Some(row) = empty.last() else { return Ok(()) };
        Err(err!(Format, "from row {} on the cells are empty, which may or may not be samples", row.line)
            .with_hint("remove those rows, or write NaN in the last if they are samples"))
    }

    /// The decimal mark of the numbers in these columns. An ambiguous number such as `1,234` follows the others.
    /// `None` if no number has a mark.
    pub fn decimal_mark(&self, columns: &[usize]) -> Result<Option<DecimalMark>> {
        let (mut with_comma, mut with_point) = (None, None);
        for (row, column, cell) in self.cells(columns).filter(|(_, _, cell)| cell.text.contains([',', '.'])) {
            let first = if cell.text.contains(',') { &mut with_comma } else { &mut with_point };
            match (number::parse(&cell.text, Point), number::parse(&cell.text, Comma)) {
                (Some(_), None) => return Ok(Some(Point)),
                (None, Some(_)) => return Ok(Some(Comma)),
                (Some(_), Some(_)) => *first = first.or(Some((row, column, cell))),
                (None, None) => {}
            }
        }
        // Spreadsheets use semicolons where the comma is the decimal mark, and tabs everywhere.
        let (usual, doubtful, sign) = match self.delimiter {
            b';' => (Comma, with_point, "point"),
            b'\t' if with_point.is_some() => (Point, with_point, "point"),
            _ => (Point, with_comma, "comma"),
        };
        let Some((row, column, cell)) = doubtful else { return Ok(with_comma.or(with_point).map(|_| usual)) };
        let error = err!(Format, "the {sign} in {:?} may mark decimals or thousands", cell.text);
        Err(locate(error, row, column).with_hint("say which with --decimal-mark . or --decimal-mark ,"))
    }

    /// A matrix of these columns.
    pub fn tensor(&self, columns: &[usize], dtype: DType, mark: DecimalMark) -> Result<Tensor> {
        let mut collector = Collector::new(dtype);
        for (row, column, cell) in self.cells(columns) {
            let scalar = if dtype == DType::String { text(cell) } else { parse(&cell.text, mark) };
            scalar.and_then(|scalar| collector.push(scalar)).map_err(|error| locate(error, row, column))?;
        }
        collector.finish(&[self.rows.len(), columns.len()])
    }

    /// Says where the first missing value in these columns is, if there is one.
    pub fn note_missing(&self, columns: &[usize]) -> Option<String> {
        let mut missing = self.cells(columns).filter(|(_, _, cell)| is_missing(&cell.text));
        let (row, column, _) = missing.next()?;
        let (line, column, count) = (row.line, column + 1, missing.count() + 1);
        Some(format!("missing values were read as NaN: {count}, the first in row {line}, column {column}"))
    }

    fn cells(&self, columns: &[usize]) -> impl Iterator<Item = (&Row<'_>, usize, &Cell<'_>)> {
        self.rows.iter().flat_map(move |row| {
            columns.iter().filter_map(move |&column| Some((row, column, row.cells.get(column)?)))
        })
    }
}

fn text<'a>(cell: &'a Cell) -> Result<Scalar<'a>> {
    if !cell.is_quoted && ["", "NA", "N/A", "#N/A", "<NA>", "null", "NULL"].contains(&&*cell.text) {
        let hint = format!("fill it in, or write {:?} with its quotes if that is the text", cell.text);
        return Err(err!(Format, "the value is missing").with_hint(hint));
    }
    Ok(Scalar::Text(&cell.text))
}

fn parse(cell: &str, mark: DecimalMark) -> Result<Scalar<'static>> {
    number::parse(cell, mark).or_else(|| is_missing(cell).then_some(Scalar::Missing)).ok_or_else(|| {
        let (other_mark, name) = if mark == Point { (Comma, "point") } else { (Point, "comma") };
        match number::parse(cell, other_mark) {
            Some(_) => err!(Format, "{cell:?} does not have the table's decimal {name}"),
            None => err!(Format, "{cell:?} is not a number"),
        }
    })
}

fn locate(error: Error, row: &Row, column: usize) -> Error {
    error.at(format_args!("row {}, column {}", row.line, column + 1))
}
