//! Rows whose fields have names, and may hold lists: JSON Lines, and what Parquet shares with it.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sardonyx_tensor::{Result, Tensor, bail, err};

use super::{Block, Fill, Kept, SampleReader, Samples, Selection};
use crate::Reading;
use crate::json::{self, Json};
use crate::scalars::{Collector, Scalar};
use crate::text::{Excerpt, Record, TextReader, check_decoded, line_len};

/// How much of a file decides its fields.
const HEAD: usize = 1 << 20;

pub(crate) enum Field<'a> {
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    Scalar(Scalar<'a>),
    Json(Cow<'a, Json>),
}

/// One input for some rows, which must be of one shape. A lone column keeps the shape of its lists, and several are joined.
/// `place` names a row and a column for an error.
pub(crate) fn gather<'a>(
    fill: &Fill,
    rows: Range<usize>,
    field: impl Fn(usize, usize) -> Field<'a>,
    place: impl Fn(usize, usize) -> String,
) -> Result<Tensor> {
    let (mut collector, mut shape) = (Collector::new(fill.dtype()), None);
    for row in rows.clone() {
        let (mut len, mut nested) = (0, Vec::new());
        for &column in &fill.columns {
            let pushed = match field(row, column) {
                Field::Scalar(scalar) => collector.push(scalar).map(|()| 1),
                Field::Json(json) => json::collect_all(&json, &mut collector).map(|shape| {
                    nested = shape;
                    nested.iter().product()
                }),
            };
            len += pushed.map_err(|error| error.at(place(row, column)))?;
        }
        let own = if fill.columns.len() == 1 && !nested.is_empty() { &nested[..] } else { &[len] };
        if shape.get_or_insert_with(|| own.to_vec()) != own {
            bail!(Format, "{}: its list is not as long as those before it", place(row, fill.columns[0]));
        }
    }
    collector.finish(&[vec![rows.len()], shape.unwrap_or_default()].concat())
}

/// Gives `None` unless each line is a record.
pub(super) fn open_json_lines(
    source: impl Read + Send + 'static,
    reading: &mut Reading,
) -> Result<Option<SampleReader>> {
    let mut text = TextReader::new(source, reading.table.encoding);
    let (head, is_whole) = text.look_ahead(HEAD)?;
    let head =
        if is_whole || head.trim_start().contains('\n') { head } else { text.look_ahead(64 * HEAD)?.0 };
    if is_whole && head.trim().is_empty() {
        return Ok(Some(SampleReader::empty(reading)));
    }
    let mut records = head
        .lines()
        .filter(|line| !line.trim().is_empty())
        .filter(|line| check_decoded(line, 0).is_ok())
        .map(record)
        .peekable();
    if reading.target_tensor().is_none() || !matches!(records.peek(), Some(Ok(_))) {
        return Ok(None);
    }
    let headings = records.flatten().flatten().map(|(key, _)| key).unique().collect_vec();
    let selection = Selection::by_headings(&headings, &[], reading)?;
    let (filled, shared) = (selection.filled(), Arc::new((selection, headings)));
    Ok(Some(SampleReader::new(filled, move |count| {
        let line = |text: &str, is_whole| {
            line_len(text, is_whole).map(|len| Record { len, is_blank: text[..len].trim().is_empty() })
        };
        let shared = shared.clone();
        Ok(text
            .take(count, line)?
            .map(|excerpt| Box::new(move || Ok(decode(&shared.0, &shared.1, &excerpt))) as Block))
    })))
}

fn record(line: &str) -> Result<Vec<(String, Json)>> {
    match Json::parse(line)? {
        Json::Object(fields) => Ok(fields),
        _ => Err(err!(Format, "it is not a JSON object")),
    }
}

fn decode(selection: &Selection, headings: &[String], excerpt: &Excerpt) -> Samples {
    let filled = (excerpt.line..).zip(excerpt.text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (lines, records): (Vec<u64>, Vec<_>) = filled
        .map(|(number, line)| {
            (
                number,
                check_decoded(line, number)
                    .and_then(|()| record(line).map_err(|error| error.at(format_args!("row {number}")))),
            )
        })
        .unzip();
    // A record that lacks a key has `null` there, as in pandas.
    let field = |row: usize, column: usize| {
        let mut fields = records[row].iter().flatten();
        fields.find(|(key, _)| *key == headings[column]).map_or(&Json::Null, |(_, value)| value)
    };
    let mut samples = Samples::decode(lines.clone(), |range| {
        for row in range.clone() {
            records[row].as_ref().map_err(Clone::clone)?;
        }
        let place = |row: usize, column: usize| format!("row {}, field {:?}", lines[row], headings[column]);
        selection.values(|fill| {
            gather(fill, range.clone(), |row, column| Field::Json(Cow::Borrowed(field(row, column))), place)
        })
    });
    samples.notes.extend(samples.has_nan().then(|| "missing values were read as NaN".into()));
    let values = |column: usize| (0..lines.len()).map(|row| field(row, column).clone()).collect();
    samples.kept = selection.kept.iter().map(|(name, column)| Kept::of_json(name, values(*column))).collect();
    samples
}
