use sardonyx_tensor::{Result, Tensor, bail, err};

use crate::scalars::{Scalar, scalars};
use crate::write::check_distinct;

/// Writes tensors side by side, with a row for each position on their first axis.
pub(crate) fn encode(tensors: &[(String, Tensor)], delimiter: u8) -> Result<Vec<u8>> {
    let rows_of = |tensor: &Tensor| tensor.shape().first().copied().unwrap_or(1);
    let rows = tensors.first().map_or(0, |(_, tensor)| rows_of(tensor));
    let (mut header, mut blocks) = (Vec::new(), Vec::new());
    for (name, tensor) in tensors {
        if rows_of(tensor) != rows {
            let error =
                err!(Input, "{name:?} has {} rows, but {:?} has {rows}", rows_of(tensor), tensors[0].0);
            return Err(error.with_hint("write them to .npz or .json, or choose one with --fetch"));
        }
        let width = tensor.len().checked_div(rows).unwrap_or(1);
        let heading = |column| if width == 1 { name.clone() } else { format!("{name}_{column}") };
        header.extend((0..width).map(|column| defuse(&heading(column))));
        blocks.push((scalars(tensor)?, width));
    }
    check_distinct(&header)?;
    if header.is_empty() {
        bail!(Input, "there are no values to write");
    }
    let failed = |error: &dyn std::error::Error| err!(Io, "{error}");
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(header).map_err(|error| failed(&error))?;
    for row in 0..rows {
        let cells = blocks.iter().flat_map(|(values, width)| &values[row * width..][..*width]);
        let cells = cells.map(|cell| if let Scalar::Text(text) = cell { defuse(text) } else { cell.plain() });
        writer.write_record(cells).map_err(|error| failed(&error))?;
    }
    writer.into_inner().map_err(|error| failed(&error))
}

/// Keeps a spreadsheet from taking text for a formula.
fn defuse(text: &str) -> String {
    // Some spreadsheets trim a cell first, and some read full-width signs as plain ones.
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite) || matches!(text, "+" | "-");
    let is_formula = !is_number && (text.trim_start().starts_with(signs) || text.starts_with(['\t', '\r']));
    let guard = if is_formula { "'" } else { "" };
    format!("{guard}{text}")
}
