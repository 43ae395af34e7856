//! CSV and its relatives: one row for each sample.
//!
//! A header that names the model's inputs fills each from its column. Any other table is one matrix.

mod cells;
mod delimiter;
mod header;
mod layout;
mod rows;
mod stream;

use cells::Body;
use layout::Layout;
use sardonyx_graph::{Axis, TensorType, fits};
use sardonyx_tensor::{Result, Tensor};
pub(super) use stream::open;

use super::fit::add_leading_axes;
use super::{Contents, Reading};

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

/// Reads a whole table. `usual_delimiter` is that of the file's extension.
pub(super) fn read(text: &str, usual_delimiter: u8, reading: &mut Reading) -> Result<Contents> {
    let (layout, rows) = Layout::find(text, usual_delimiter, true, reading)?;
    let body = Body { rows: &rows, delimiter: layout.dialect.delimiter };
    layout.check(&body)?;
    reading.notes.extend(body.note_missing(&layout.numeric_columns()));
    if let Some(fill) = layout.selection.matrix() {
        reading.origin.lines = rows.iter().map(|row| row.line).collect();
        return Ok(Contents::One(shape_matrix(layout.tensor(&body, fill)?, reading.target_tensor())?.into()));
    }
    let values = layout.selection.fills.iter().map(|fill| {
        Ok((fill.name.clone(), shape_column(layout.tensor(&body, fill)?, &fill.declared)?.into()))
    });
    values.collect::<Result<_>>().map(Contents::Named)
}

/// Reads a string from each line, whatever is in it, for an input that [`takes_one_column`].
pub(super) fn read_lines(text: &str, has_header: bool, declared: &TensorType) -> Result<Tensor> {
    let lines = text.trim_end_matches('\n').lines().skip(has_header.into());
    let lines: Vec<String> = lines.map(str::to_owned).collect();
    shape_column(Tensor::from_strings(&[lines.len()], lines)?, declared)
}

/// The number of values in one sample, if the input fixes it.
pub(super) fn sample_len(declared: &TensorType) -> Option<usize> {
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
pub(super) fn shape_matrix(matrix: Tensor, declared: Option<&TensorType>) -> Result<Tensor> {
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
