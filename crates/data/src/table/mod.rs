//! CSV and its relatives: one row for each sample.
//!
//! A header that names the model's inputs fills each from its column. Any other table is one matrix.

mod cells;
mod delimiter;
mod header;
mod rows;
mod write;

use cells::Body;
use header::{Top, input_for};
use itertools::Itertools;
use rows::Row;
use sardonyx_graph::{Axis, TensorType, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, bail, err};
pub(super) use write::encode;

use super::fit::add_leading_axes;
use super::{Contents, DecimalMark, Reading, number};
use sardonyx_graph::fits;

/// Where the rows and columns of a table that was read as one matrix are in its file.
#[derive(Default)]
pub struct Origin {
    /// Empty if the table has no header.
    pub headings: Vec<String>,
    /// Counted from 1.
    pub lines: Vec<u64>,
    /// The number of columns left out before the first.
    pub margin: usize,
}

/// `usual_delimiter` is that of the file's extension.
pub(super) fn read(text: &str, usual_delimiter: u8, reading: &mut Reading) -> Result<Contents> {
    let declared = reading.target_tensor();
    let dtype = declared.and_then(|tensor| tensor.dtype).unwrap_or(DType::F32);
    let (text, delimiter) = match *text.as_bytes() {
        // Excel's way of naming the delimiter. Its line is left blank, so that the others keep their numbers.
        [b's', b'e', b'p', b'=', named, b'\n', ..] => {
            (&text[5..], reading.table.delimiter.map_or(named, |chosen| chosen.0))
        }
        _ => (text, delimiter::find(text, usual_delimiter, dtype != DType::String, reading)),
    };
    let mut above = rows::split(text, delimiter)?;
    let naming = header::find_naming(&above, reading);
    let samples = declared.and_then(|tensor| tensor.shape.as_ref()?.first()?.fixed());
    let top = match naming {
        Some(header) => Top::under(header),
        None if dtype == DType::String => header::find_over_text(&above, reading.table.header, samples)?,
        None => header::find_over_numbers(&above, reading.table.header, samples)?,
    };
    if top.first_sample >= above.len() {
        bail!(Format, "it has no rows of data");
    }
    let mut rows = above.split_off(top.first_sample);
    let header = top.header.map(|at| &above[at]);
    if header.into_iter().chain(&rows).all(|row| row.cells.len() == 1) {
        rows = rows::with_blank_lines(above.last().filter(|_| header.is_some()), rows);
    }
    let body = Body { rows: &rows, delimiter };
    body.check_end()?;
    match header.filter(|_| naming.is_some()) {
        Some(header) => read_columns(header, &body, reading),
        None => read_matrix(&above, header, &body, dtype, reading),
    }
}

/// Reads a string from each line, whatever is in it, for an input that [`takes_one_column`].
pub(super) fn read_lines(text: &str, has_header: bool, declared: &TensorType) -> Result<Tensor> {
    let lines = text.trim_end_matches('\n').lines().skip(has_header.into());
    let lines: Vec<String> = lines.map(str::to_owned).collect();
    shape_column(Tensor::from_strings(&[lines.len()], lines)?, declared)
}

fn read_matrix(
    above: &[Row],
    header: Option<&Row>,
    body: &Body,
    dtype: DType,
    reading: &mut Reading,
) -> Result<Contents> {
    let (first, declared) = (&body.rows[0], reading.target_tensor());
    let sample_len = declared.and_then(sample_len);
    let columns = matrix_columns(header, body, sample_len);
    if reading.table.delimiter.is_none() && sample_len != Some(2) {
        check_numbers_whole(above.last(), body, sample_len)?;
    }
    body.check_width(columns.end, columns.end, header.unwrap_or(first))?;
    if !above.is_empty() || columns.start > 0 {
        reading.notes.push(format!("the data starts at row {}, column {}", first.line, columns.start + 1));
    }
    let heading = |header: &Row, column| header.cell(column).trim_start_matches('#').trim().to_owned();
    reading.origin = Origin {
        headings: header.iter().flat_map(|row| columns.clone().map(|column| heading(row, column))).collect(),
        lines: body.rows.iter().map(|row| row.line).collect(),
        margin: columns.start,
    };
    if let [first, .., last] = &reading.origin.headings[..] {
        reading.notes.push(format!("its columns are taken in the file's order, from {first:?} to {last:?}"));
    }
    let columns: Vec<usize> = columns.collect();
    let mark = decimal_mark(body, if dtype == DType::String { &[] } else { &columns }, reading)?;
    let may_lack_header = header.is_none() && reading.table.header.is_none();
    let matrix = body.tensor(&columns, dtype, mark).map_err(|error| {
        let first_row = Body { rows: &body.rows[..1], ..*body };
        match may_lack_header && error.hint().is_none() && first_row.tensor(&columns, dtype, mark).is_err() {
            true => error.with_hint("if this row is a header, say so with --header"),
            false => error,
        }
    })?;
    Ok(Contents::One(shape_matrix(matrix, declared)?.into()))
}

/// Leaves out row labels, which have no heading as pandas and R write them, and empty margins.
fn matrix_columns(header: Option<&Row>, body: &Body, sample_len: Option<usize>) -> std::ops::Range<usize> {
    let width = header.unwrap_or(&body.rows[0]).cells.len();
    let is_unheaded = |column| header.is_none_or(|header| header.cell(column).trim().is_empty());
    let is_margin =
        |column| is_unheaded(column) && body.rows.iter().all(|row| row.cell(column).trim().is_empty());
    if header.is_none() && sample_len == Some(width) {
        return 0..width;
    }
    let end = (1..width).rfind(|&column| !is_margin(column)).map_or(1, |last| last + 1);
    let is_label = |column| header.is_some() && is_unheaded(column);
    (0..end).find(|&column| !is_label(column) && !is_margin(column)).unwrap_or(end - 1)..end
}

/// Refuses rows such as `1,5` or `1 500` where one column is to be expected, since each may be one number.
fn check_numbers_whole(above: Option<&Row>, body: &Body, sample_len: Option<usize>) -> Result<()> {
    let expects_one = above.map_or(sample_len == Some(1) && body.rows.len() > 1, |row| row.cells.len() == 1);
    let (doubt, flags) = match body.delimiter {
        b',' if expects_one => {
            ("comma may divide cells or mark decimals", "--delimiter , or --decimal-mark ,")
        }
        b' ' if expects_one => {
            ("space may divide cells or group thousands", "--delimiter space or --delimiter tab")
        }
        _ => return Ok(()),
    };
    let is_one_number = |row: &Row| {
        let joined = row.filled().join(&char::from(body.delimiter).to_string());
        let mark = if body.delimiter == b',' { DecimalMark::Comma } else { DecimalMark::Point };
        row.filled().count() == 2 && number::parse(&joined, mark).is_some()
    };
    let mut divided = body.rows.iter().filter(|row| row.cells.len() > 1);
    match divided.clone().next() {
        Some(row) if divided.all(is_one_number) => {
            Err(err!(Format, "row {}: its {doubt}", row.line).with_hint(format!("say which with {flags}")))
        }
        _ => Ok(()),
    }
}

fn read_columns(header: &Row, body: &Body, reading: &mut Reading) -> Result<Contents> {
    let (mut named, mut unused) = (Vec::<(usize, &ValueInfo, &TensorType)>::new(), Vec::new());
    for (column, heading) in header.cells.iter().map(|cell| &cell.text).enumerate() {
        match input_for(heading, reading) {
            Some((input, _)) if named.iter().any(|other| other.1.name == input.name) => {
                bail!(Format, "row {}: two columns are headed {:?}", header.line, input.name)
            }
            Some((input, declared)) => named.push((column, input, declared)),
            None if heading.trim().is_empty() => {}
            None => unused.push(format!("{heading:?}")),
        }
    }
    if reading.table.delimiter.is_none() && named.iter().all(|(_, _, to)| to.dtype != Some(DType::String)) {
        check_numbers_whole(Some(header), body, None)?;
    }
    // A line with no delimiter at all is a footer, or the first half of a text that lacks its quotes.
    let needed = named.last().map_or(0, |last| last.0 + 1).max(header.width().min(2));
    body.check_width(needed, header.width(), header)?;
    if !unused.is_empty() {
        reading.notes.push(format!("these columns name no input, and were left out: {}", unused.join(", ")));
    }
    let numeric = named.iter().filter(|(_, _, declared)| declared.dtype != Some(DType::String));
    let mark = decimal_mark(body, &numeric.map(|&(column, ..)| column).collect::<Vec<_>>(), reading)?;
    let values = named.into_iter().map(|(column, input, declared)| {
        let values = body.tensor(&[column], declared.dtype.unwrap_or(DType::F32), mark)?;
        Ok((input.name.clone(), shape_column(values, declared)?.into()))
    });
    values.collect::<Result<_>>().map(Contents::Named)
}

/// The decimal mark of the columns that hold numbers. It also notes their missing values.
fn decimal_mark(body: &Body, numeric: &[usize], reading: &mut Reading) -> Result<DecimalMark> {
    reading.notes.extend(body.note_missing(numeric));
    reading.table.decimal_mark.map_or_else(|| body.decimal_mark(numeric), Ok)
}

/// The number of values in one sample, if the input fixes it.
fn sample_len(declared: &TensorType) -> Option<usize> {
    declared.shape.as_ref()?.iter().skip(1).try_fold(1usize, |len, axis| len.checked_mul(axis.fixed()?))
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

/// Reshapes a matrix to the declared rank: as a vector, as one flattened sample in each row, or as one sample.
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
