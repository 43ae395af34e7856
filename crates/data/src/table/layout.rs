//! Finds from a table's first rows how all of them are to be read.

use itertools::Itertools;
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::cells::Body;
use super::header::{self, Top, input_for};
use super::rows::{Dialect, Row, with_blank_lines};
use super::{Origin, delimiter, sample_len};
use crate::samples::{Fill, Selection, doubtful_column};
use crate::{DecimalMark, Reading, number};

pub(super) const NO_ROWS: &str = "it has no rows of data";

#[derive(Clone)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// Where in the text the samples start.
    pub start: usize,
    /// Whether blank lines are samples.
    pub has_one_column: bool,
    pub selection: Selection,
    /// `None` until a number shows it.
    pub mark: Option<DecimalMark>,
    /// The fewest and the most cells that a row may have, and the line that shows it.
    widths: (usize, usize, u64),
    /// The number of leading columns that were left out for being empty.
    margin: usize,
    /// The first row's line, if that row was taken for a sample without being told so.
    doubtful_line: Option<u64>,
}

impl Layout {
    /// Also gives the rows that hold samples. Unless the text `is_whole`, those that cannot be split are left out.
    pub fn find<'t>(
        text: &'t str,
        usual_delimiter: u8,
        is_whole: bool,
        reading: &mut Reading,
    ) -> Result<(Self, Vec<Row<'t>>)> {
        let declared = reading.target_tensor();
        let is_text = declared.and_then(|tensor| tensor.dtype) == Some(DType::String);
        let (skipped, delimiter) = match *text.as_bytes() {
            // Excel's way of naming the delimiter. Its line is left blank, so that the others keep their numbers.
            [b's', b'e', b'p', b'=', named, b'\n', ..] => {
                (5, reading.table.delimiter.map_or(named, |chosen| chosen.0))
            }
            _ => (0, delimiter::find(text, usual_delimiter, !is_text, reading)),
        };
        let dialect = Dialect::of(&text[skipped..], delimiter);
        let (mut above, faulty): (Vec<_>, Vec<_>) =
            dialect.split(&text[skipped..], 1).into_iter().partition(|row| row.fault.is_none());
        let check_quotes = |before: u64| {
            faulty
                .first()
                .filter(|row| row.line < before)
                .and_then(|row| row.fault.clone())
                .map_or(Ok(()), Err)
        };
        check_quotes(if is_whole { u64::MAX } else { above.first().map_or(u64::MAX, |row| row.line) })?;
        let naming = header::find_naming(&above, reading).filter(|_| reading.columns.chosen.is_empty());
        let samples = declared.and_then(|tensor| tensor.shape.as_ref()?.first()?.fixed());
        let top = match naming.or_else(|| header::find_named(&above, reading)) {
            Some(header) => Top::under(header),
            None if is_text => header::find_over_text(&above, reading.table.header, samples)?,
            None if reading.columns.names().next().is_some() => {
                header::find_beside_labels(&above, reading.table.header)?
            }
            None => header::find_over_numbers(&above, reading.table.header, samples)?,
        };
        if top.first_sample >= above.len() {
            check_quotes(u64::MAX)?;
            bail!(Format, "{NO_ROWS}");
        }
        let mut rows = above.split_off(top.first_sample);
        let (header, (mut first_line, mut start)) =
            (top.header.map(|at| &above[at]), above.last().map_or((1, 0), |row| row.next));
        check_quotes(first_line)?;
        let has_one_column = header.into_iter().chain(&rows).all(|row| row.cells.len() == 1);
        if header.is_none() {
            // Blank lines are no samples before the first, unless a header is over them.
            let blank = text[skipped + start..]
                .split_inclusive('\n')
                .take_while(|line| line.trim_matches([' ', '\n']).is_empty());
            (first_line, start) =
                blank.fold((first_line, start), |(number, at), line| (number + 1, at + line.len()));
        }
        if has_one_column {
            rows = with_blank_lines(first_line, rows);
        }
        let body = Body { rows: &rows, delimiter };
        if is_whole {
            body.check_end()?;
        }
        // One bad row of a stream is skipped or reported, so it must not set the width, even if it is the first.
        let counts = rows.iter().counts_by(|row| row.cells.len());
        let usual = rows
            .iter()
            .rev()
            .max_by_key(|row| counts[&row.cells.len()])
            .filter(|_| !is_whole)
            .unwrap_or(&rows[0]);
        let mut layout = Self {
            dialect,
            start: skipped + start,
            has_one_column,
            selection: Selection::default(),
            mark: reading.table.decimal_mark,
            widths: (0, 0, header.unwrap_or(usual).line),
            margin: 0,
            doubtful_line: (header.is_none() && reading.table.header.is_none()).then_some(rows[0].line),
        };
        match header.filter(|_| naming.is_some()) {
            Some(header) => layout.select_named(header, &body, reading)?,
            None => layout.select_matrix(&above, header, usual.cells.len(), &body, reading)?,
        }
        if is_whole {
            layout.check(&body)?;
        }
        layout.find_mark(&body)?;
        Ok((layout, rows))
    }

    fn select_named(&mut self, header: &Row, body: &Body, reading: &mut Reading) -> Result<()> {
        let headings = header.cells.iter().map(|cell| cell.text.trim().to_owned()).collect_vec();
        let named = headings
            .iter()
            .enumerate()
            .filter_map(|(column, heading)| Some((column, input_for(heading, reading)?.0)));
        self.selection = Selection::named(named.collect(), &headings, reading)
            .map_err(|error| error.at(format_args!("row {}", header.line)))?;
        let fills = &self.selection.fills;
        if reading.table.delimiter.is_none() && fills.iter().all(|fill| fill.dtype() != DType::String) {
            check_numbers_whole(Some(header), body, None)?;
        }
        // A line with no delimiter at all is a footer, or the first half of a text that lacks its quotes.
        let last_read = fills.iter().flat_map(|fill| &fill.columns).max();
        (self.widths.0, self.widths.1) =
            (last_read.map_or(0, |last| last + 1).max(header.width().min(2)), header.width());
        Ok(())
    }

    fn select_matrix(
        &mut self,
        above: &[Row],
        header: Option<&Row>,
        usual_width: usize,
        body: &Body,
        reading: &mut Reading,
    ) -> Result<()> {
        let sample_len = reading.target_tensor().and_then(sample_len);
        let columns = matrix_columns(header, usual_width, body, sample_len);
        if reading.table.delimiter.is_none() && sample_len != Some(2) {
            check_numbers_whole(above.last(), body, sample_len)?;
        }
        (self.widths.0, self.widths.1) = (columns.end, columns.end);
        self.margin = if header.is_none() { columns.start } else { 0 };
        if above.len() > usize::from(header.is_some() && reading.columns.names().next().is_some())
            || columns.start > 0
        {
            reading.notes.push(format!(
                "the data starts at row {}, column {}",
                body.rows[0].line,
                columns.start + 1
            ));
        }
        let heading =
            |column| header.map_or("", |row| row.cell(column)).trim_start_matches('#').trim().to_owned();
        let headings = (0..columns.end).map(heading).collect_vec();
        let origin = header.map_or(Vec::new(), |_| headings[columns.clone()].to_vec());
        reading.origin = Origin { headings: origin, lines: Vec::new(), margin: columns.start };
        self.selection = Selection::in_order(columns.collect(), &headings, reading)?;
        if let Some(Fill { columns, declared, .. }) =
            self.selection.matrix().filter(|_| reading.columns.chosen.is_empty())
            && let (&[only], Some(DType::String), [_, ..]) =
                (&columns[..], declared.dtype, &self.selection.kept[..])
            && body.rows.iter().all(|row| number::parse(row.cell(only), DecimalMark::Point).is_some())
        {
            return Err(doubtful_column(&headings[only]));
        }
        Ok(())
    }

    pub fn numeric_columns(&self) -> Vec<usize> {
        let numeric = self.selection.fills.iter().filter(|fill| fill.dtype() != DType::String);
        numeric.flat_map(|fill| fill.columns.clone()).collect()
    }

    /// Takes the decimal mark from these rows, if no earlier row has shown it.
    pub fn find_mark(&mut self, body: &Body) -> Result<()> {
        if self.mark.is_none() {
            self.mark = body.decimal_mark(&self.numeric_columns())?;
        }
        Ok(())
    }

    /// Refuses a row that cannot be split, or does not have the table's columns.
    pub fn check(&self, body: &Body) -> Result<()> {
        for row in body.rows {
            row.fault.clone().map_or(Ok(()), Err)?;
            if let Some(column) = (0..self.margin).find(|&column| !row.cell(column).trim().is_empty()) {
                let error = err!(
                    Format,
                    "row {}, column {}: the first rows leave this column empty",
                    row.line,
                    column + 1
                );
                return Err(error.with_hint("give the table a header, or name its columns with --column"));
            }
        }
        body.check_width(self.widths.0, self.widths.1, self.widths.2)
    }

    /// The matrix of one input's columns.
    pub fn tensor(&self, body: &Body, fill: &Fill) -> Result<Tensor> {
        let read =
            |body: &Body| body.tensor(&fill.columns, fill.dtype(), self.mark.unwrap_or(DecimalMark::Point));
        read(body).map_err(|error| {
            let may_be_header = self.doubtful_line == Some(body.rows[0].line) && error.hint().is_none();
            match may_be_header && read(&Body { rows: &body.rows[..1], ..*body }).is_err() {
                true => error.with_hint("if this row is a header, say so with --header"),
                false if error.hint().is_none() && sample_len(&fill.declared).is_some_and(|len| len < fill.columns.len()) => {
                    error.with_hint("the table has more columns than the model takes; name those with --column, or the others with --keep")
                }
                false => error,
            }
        })
    }
}

/// Leaves out row labels, which have no heading as pandas and R write them, and empty margins.
fn matrix_columns(
    header: Option<&Row>,
    usual_width: usize,
    body: &Body,
    sample_len: Option<usize>,
) -> std::ops::Range<usize> {
    let width = header.map_or(usual_width, |header| header.cells.len());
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
