//! Reads a table a few rows at a time.

use std::io::Read;
use std::sync::Arc;

use sardonyx_tensor::Result;

use super::cells::Body;
use super::layout::{Layout, NO_ROWS};
use super::rows::with_blank_lines;
use crate::Reading;
use crate::json::Json;
use crate::samples::{Block, Kept, SampleReader, Samples};
use crate::text::{Excerpt, TextReader};

/// How much of a table decides its layout. A later row that does not fit is an error.
const HEAD: usize = 1 << 20;

/// Gives `None` if a row is not a sample, as in a table that holds one picture.
pub(crate) fn open(
    source: impl Read + Send + 'static,
    usual_delimiter: u8,
    reading: &mut Reading,
) -> Result<Option<SampleReader>> {
    let mut text = TextReader::new(source, reading.table.encoding);
    let mut len = HEAD;
    let mut layout = loop {
        let (ahead, is_whole) = text.look_ahead(len)?;
        // Very wide rows need a longer head.
        if is_whole || ahead.matches('\n').nth(100).is_some() {
            let head = if is_whole { ahead } else { &ahead[..ahead.rfind('\n').unwrap_or_default()] };
            match Layout::find(head, usual_delimiter, false, reading) {
                Err(error) if error.message() == NO_ROWS && head.trim().lines().count() < 2 => {
                    return Ok(Some(SampleReader::empty(reading)));
                }
                found => break found?.0,
            }
        }
        len = 2 * ahead.len();
    };
    if !layout.selection.takes_rows(reading)? {
        return Ok(None);
    }
    text.skip(layout.start);
    let (filled, mut shared) = (layout.selection.filled(), Arc::new(layout.clone()));
    Ok(Some(SampleReader::new(filled, move |count| {
        let dialect = layout.dialect;
        let Some(excerpt) = text.take(count, |text, is_whole| dialect.first_record(text, is_whole))? else {
            return Ok(None);
        };
        let comma = if dialect.delimiter == b',' { '"' } else { ',' };
        if layout.mark.is_none()
            && !layout.numeric_columns().is_empty()
            && (excerpt.text.contains('.') || excerpt.text.contains(comma))
        {
            layout.find_mark(&Body {
                rows: &dialect.split(&excerpt.text, excerpt.line),
                delimiter: dialect.delimiter,
            })?;
            shared = Arc::new(layout.clone());
        }
        let layout = shared.clone();
        Ok(Some(Box::new(move || Ok(decode(&layout, &excerpt))) as Block))
    })))
}

fn decode(layout: &Layout, excerpt: &Excerpt) -> Samples {
    let (mut rows, delimiter) = (layout.dialect.split(&excerpt.text, excerpt.line), layout.dialect.delimiter);
    if layout.has_one_column {
        rows = with_blank_lines(excerpt.line, rows);
    }
    // A row that lacks even its kept columns stands for nothing, and no other result depends on its place.
    let count = rows.len();
    rows.retain(|row| {
        layout.selection.kept.is_empty() || layout.has_one_column || row.width() > 0 || row.fault.is_some()
    });
    let body = Body { rows: &rows, delimiter };
    let doubt = body.check_end().err().filter(|_| excerpt.is_last);
    let certain =
        rows.iter().rposition(|row| row.width() > 0 || row.fault.is_some()).map_or(0, |last| last + 1);
    let mut samples = Samples::decode(rows.iter().map(|row| row.line).collect(), |range| {
        doubt.clone().filter(|_| range.end > certain).map_or(Ok(()), Err)?;
        let body = Body { rows: &rows[range], delimiter };
        layout.check(&body)?;
        layout.selection.values(|fill| layout.tensor(&body, fill))
    });
    samples.notes.extend((rows.len() < count).then(|| "rows of empty cells were left out".into()));
    if samples.has_nan() {
        samples.notes.extend(body.note_missing(&layout.numeric_columns()));
    }
    let cells = |column: usize| rows.iter().map(|row| Json::Text(row.cell(column).into())).collect();
    samples.kept =
        layout.selection.kept.iter().map(|(name, column)| Kept::of_json(name, cells(*column))).collect();
    samples
}
