//! CSV and its relatives: one row for each sample.
//!
//! A header that names the model's inputs fills each from its column. Any other table is one matrix.

mod cells;
mod rows;
mod write;

use cells::{Body, is_missing};
use rows::Row;
use sardonyx_graph::{Axis, TensorType, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, bail};
pub(super) use write::encode;

use super::fit::{add_leading_axes, fits};
use super::number::{self, Mark};
use super::{Contents, Reading};

/// How far down a header is looked for.
const MAX_TITLE_ROWS: usize = 20;

pub(super) fn read(text: &str, reading: &mut Reading) -> Result<Contents> {
    let dtype = reading.target_tensor().and_then(|tensor| tensor.dtype).unwrap_or(DType::F32);
    let (rows, delimiter) = rows::split(text, dtype != DType::String)?;
    if let Some(header) = find_naming_header(&rows, reading) {
        return read_columns(&rows[header], &Body { rows: &rows[header + 1..], delimiter }, reading);
    }
    let start = if dtype == DType::String { 0 } else { first_data_row(&rows) };
    let (above, body) = (&rows[..start], Body { rows: &rows[start..], delimiter });
    let Some(first) = body.rows.first() else { bail!(Format, "it has no rows of data") };
    let header = above.last().filter(|row| match is_comment(row) {
        true => row.width() == first.width(),
        false => row.width() >= first.width(),
    });
    let width = header.unwrap_or(first).width().max(1);
    body.check_width(width, header.unwrap_or(first))?;

    // Columns with no heading at the left are row labels, as pandas and R write them, or a margin.
    let is_blank = |column: &usize| body.rows.iter().all(|row| row.cell(*column).trim().is_empty());
    let is_label = |column: &usize| header.is_some_and(|header| header.cell(*column).trim().is_empty());
    let columns: Vec<usize> = (0..width)
        .skip_while(|column| column + 1 < width && (is_label(column) || is_blank(column)))
        .collect();
    if !above.is_empty() {
        reading.notes.push(format!("the data starts at row {}, column {}", first.line, columns[0] + 1));
    }
    reading.headings =
        header.iter().flat_map(|header| columns.iter().map(|&column| header.cell(column).into())).collect();
    if let [first, .., last] = &reading.headings[..] {
        reading.notes.push(format!("its columns are taken in the file's order, from {first:?} to {last:?}"));
    }
    let mark = if dtype == DType::String { Mark::Point } else { body.decimal_mark(&columns)? };
    let matrix = body.tensor(&columns, dtype, mark)?;
    Ok(Contents::One(shape_matrix(matrix, reading.target_tensor())?.into()))
}

/// Reads a string from each line, whatever is in it, for an input that [`takes_one_column`].
pub(super) fn read_lines(text: &str, declared: &TensorType) -> Result<Tensor> {
    let lines: Vec<String> = text.trim_end_matches('\n').lines().map(str::to_owned).collect();
    shape_column(Tensor::from_strings(&[lines.len()], lines)?, declared)
}

/// The input that a heading names, if it is one that a single column can fill.
fn input_for<'a>(heading: &str, reading: &Reading<'a>) -> Option<(&'a ValueInfo, &'a TensorType)> {
    let input = reading.input_headed(heading.trim()).filter(|_| !looks_numeric(heading))?;
    Some((input, input.ty.as_ref()?.as_tensor().filter(|tensor| takes_one_column(tensor))?))
}

/// The row near the top that names the most inputs.
fn find_naming_header(rows: &[Row], reading: &Reading) -> Option<usize> {
    let named = |row: &Row| row.filled().filter(|cell| input_for(cell, reading).is_some()).count();
    let counts = rows.iter().take(MAX_TITLE_ROWS).map(named).enumerate();
    let (index, _) = counts.rev().filter(|&(_, count)| count > 0).max_by_key(|&(_, count)| count)?;
    // Further down a single column, such a word is data.
    (index == 0 || rows[index].width() > 1).then_some(index)
}

fn read_columns(header: &Row, body: &Body, reading: &mut Reading) -> Result<Contents> {
    if body.rows.is_empty() {
        bail!(Format, "it has no rows of data");
    }
    body.check_width(header.width(), header)?;
    let (mut named, mut unused) = (Vec::<(usize, &ValueInfo, &TensorType)>::new(), Vec::new());
    for (column, heading) in header.cells.iter().enumerate() {
        match input_for(heading, reading) {
            Some((input, _)) if named.iter().any(|other| other.1.name == input.name) => {
                bail!(Format, "row {}: two columns are headed {:?}", header.line, input.name)
            }
            Some((input, declared)) => named.push((column, input, declared)),
            None if heading.trim().is_empty() => {}
            None => unused.push(format!("{heading:?}")),
        }
    }
    if !unused.is_empty() {
        reading.notes.push(format!("these columns name no input, and were left out: {}", unused.join(", ")));
    }
    let numeric = named.iter().filter(|(_, _, declared)| declared.dtype != Some(DType::String));
    let mark = body.decimal_mark(&numeric.map(|&(column, ..)| column).collect::<Vec<_>>())?;
    let values = named.into_iter().map(|(column, input, declared)| {
        let values = body.tensor(&[column], declared.dtype.unwrap_or(DType::F32), mark)?;
        Ok((input.name.clone(), shape_column(values, declared)?.into()))
    });
    values.collect::<Result<_>>().map(Contents::Named)
}

/// Passes over titles, comments and headers. A row that only might be data is taken for data, so that
/// a typing mistake in it is reported and does not make it vanish.
fn first_data_row(rows: &[Row]) -> usize {
    let usual_count = rows.get(rows.len() * 3 / 4).map_or(0, |row| row.filled().count());
    let is_data = |row: &Row| {
        let starts_with_number = row.filled().next().is_some_and(|c| is_number(c) || is_formula_error(c));
        let is_title = row.filled().count() < usual_count && !starts_with_number;
        row.width() == 0
            || !is_title && !is_comment(row) && row.filled().any(|c| looks_numeric(c) || is_missing(c))
    };
    let start = rows.iter().position(is_data).unwrap_or(rows.len().min(1));
    start + usize::from(start == 0 && is_numbered_header(rows))
}

/// Whether the first row is the `0,1,2` that pandas puts over unnamed columns, and cannot be data:
/// it has no heading over the row labels, or it alone is written without fractions.
fn is_numbered_header(rows: &[Row]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let counts_up = first.filled().enumerate().all(|(index, cell)| cell == index.to_string());
    let over_labels = first.cell(0).is_empty() && rest.iter().all(|row| !row.cell(0).is_empty());
    let over_fractions = rest.iter().flat_map(Row::filled).all(|cell| cell.contains(['.', ',', 'e']));
    counts_up && !rest.is_empty() && (over_labels || over_fractions && first.width() > 2)
}

fn is_comment(row: &Row) -> bool {
    row.cell(0).starts_with('#') && !is_missing(row.cell(0)) && !is_formula_error(row.cell(0))
}

/// Whether it is what a spreadsheet shows for a formula that failed, such as `#DIV/0!` or `#NAME?`.
fn is_formula_error(cell: &str) -> bool {
    cell.starts_with('#')
        && cell.ends_with(['!', '?'])
        && !cell.contains(|c: char| c.is_lowercase() || c == ' ')
}

fn is_number(cell: &str) -> bool {
    number::parse(cell, Mark::Point).or_else(|| number::parse(cell, Mark::Comma)).is_some()
}

/// True of numbers, and of mistyped or miscalculated ones.
fn looks_numeric(cell: &str) -> bool {
    is_number(cell)
        || is_formula_error(cell)
        || cell.chars().find(|c| c.is_alphanumeric()).is_some_and(|c| c.is_ascii_digit())
}

/// Whether an input has one value for each sample.
pub(super) fn takes_one_column(declared: &TensorType) -> bool {
    declared.shape.as_ref().is_some_and(|axes| axes.iter().skip(1).all(|axis| axis.fixed() == Some(1)))
}

/// Lays out one value for each sample, for an input that [`takes_one_column`].
pub(super) fn shape_column(values: Tensor, declared: &TensorType) -> Result<Tensor> {
    let rank = declared.shape.as_ref().map_or(1, Vec::len).max(usize::from(values.len() != 1));
    values.reshape(&(0..rank).map(|axis| if axis == 0 { values.len() } else { 1 }).collect::<Vec<_>>())
}

/// Gives a matrix the declared rank: as a vector, as a flattened sample in each row, or as one sample.
fn shape_matrix(matrix: Tensor, declared: Option<&TensorType>) -> Result<Tensor> {
    let Some(axes) = declared.and_then(|declared| declared.shape.as_deref()) else { return Ok(matrix) };
    let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
    let shape = match axes {
        [] => Some(Vec::new()),
        [_] => (rows == 1 || columns == 1).then(|| vec![matrix.len()]),
        [_, sample @ ..] => [Some(rows)].into_iter().chain(sample.iter().map(Axis::fixed)).collect(),
    };
    match shape.filter(|shape| fits(shape, axes)).and_then(|shape| matrix.reshape(&shape).ok()) {
        Some(shaped) => Ok(shaped),
        None => add_leading_axes(matrix, declared),
    }
}
