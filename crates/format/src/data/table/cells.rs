//! Turns a table's cells into a tensor.

use sardonyx_tensor::{DType, Error, Result, Tensor, err};

use super::rows::Row;
use crate::data::number::{self, Mark};
use crate::data::scalars::{Collector, Scalar};

/// The rows of a table that hold its data.
pub(super) struct Body<'a> {
    pub rows: &'a [Row],
    pub delimiter: u8,
}

impl Body<'_> {
    /// Refuses a row that goes on past the table's last column.
    pub fn check_width(&self, width: usize, width_from: &Row) -> Result<()> {
        let Some(row) = self.rows.iter().find(|row| row.width() > width) else { return Ok(()) };
        let (found, line) = (row.width(), width_from.line);
        let error = err!(Format, "row {} has {found} values, but row {line} has {width}", row.line);
        Err(match self.delimiter {
            b',' => {
                error.with_hint("a value with a comma in it needs quotes, or semicolons between the values")
            }
            _ => error,
        })
    }

    /// The decimal mark of the numbers in these columns. One such as `1,234` can be read in two ways,
    /// so it follows the others.
    pub fn decimal_mark(&self, columns: &[usize]) -> Result<Mark> {
        let mut ambiguous = None;
        for (row, column, cell) in self.cells(columns).filter(|(_, _, cell)| cell.contains([',', '.'])) {
            match (number::parse(cell, Mark::Point), number::parse(cell, Mark::Comma)) {
                (Some(_), None) => return Ok(Mark::Point),
                (None, Some(_)) => return Ok(Mark::Comma),
                (Some(_), Some(_)) if cell.contains(',') => {
                    ambiguous = ambiguous.or(Some((row, column, cell)))
                }
                _ => {}
            }
        }
        match ambiguous {
            None => Ok(Mark::Point),
            // Semicolons are what spreadsheets use where the comma is the decimal mark.
            Some(_) if self.delimiter == b';' => Ok(Mark::Comma),
            Some((row, column, cell)) => {
                let error = err!(Format, "the comma in {cell:?} may mark decimals or thousands");
                Err(locate(error, row, column)
                    .with_hint("write numbers with a decimal point and no grouping"))
            }
        }
    }

    /// A matrix of these columns.
    pub fn tensor(&self, columns: &[usize], dtype: DType, mark: Mark) -> Result<Tensor> {
        let mut collector = Collector::new(dtype);
        for (row, column, cell) in self.cells(columns) {
            let scalar = if dtype == DType::String { Ok(Scalar::Text(cell)) } else { parse(cell, mark) };
            scalar.and_then(|scalar| collector.push(scalar)).map_err(|error| locate(error, row, column))?;
        }
        collector.finish(&[self.rows.len(), columns.len()])
    }

    fn cells(&self, columns: &[usize]) -> impl Iterator<Item = (&Row, usize, &str)> {
        self.rows
            .iter()
            .flat_map(move |row| columns.iter().map(move |&column| (row, column, row.cell(column))))
    }
}

fn parse(cell: &str, mark: Mark) -> Result<Scalar<'static>> {
    number::parse(cell, mark).ok_or_else(|| {
        let (other_mark, name) =
            if mark == Mark::Point { (Mark::Comma, "point") } else { (Mark::Point, "comma") };
        if is_missing(cell) {
            err!(Format, "the value is missing").with_hint("fill it in, or write NaN if the model takes that")
        } else if number::parse(cell, other_mark).is_some() {
            err!(Format, "{cell:?} does not have the decimal {name} of the numbers before it")
        } else {
            err!(Format, "{cell:?} is not a number")
        }
    })
}

/// Whether a cell is one of the usual ways to write that there is no value.
pub(super) fn is_missing(cell: &str) -> bool {
    const MARKERS: [&str; 9] = ["", "NA", "N/A", "#N/A", "<NA>", "null", "None", "-", "?"];
    MARKERS.iter().any(|marker| cell.trim().eq_ignore_ascii_case(marker))
}

fn locate(error: Error, row: &Row, column: usize) -> Error {
    error.at(format_args!("row {}, column {}", row.line, column + 1))
}
