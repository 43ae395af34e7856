//! Results as CSV and as JSON Lines.

use std::borrow::Cow;

use itertools::Itertools;
use sardonyx_tensor::{Result, bail};

use super::{Contents, Output, Rows};
use crate::json::{Elements, Json};
use crate::write::check_distinct;

fn width(output: &Output) -> usize {
    output.tensor.shape()[1..].iter().product()
}

/// Calls `write` with the elements of every output.
fn with_elements(rows: &Rows, write: impl FnOnce(&[Elements], &mut Vec<u8>)) -> Result<Vec<u8>> {
    let widened: Vec<_> = rows.outputs.iter().map(|output| Elements::widen(&output.tensor)).try_collect()?;
    let mut lines = Vec::new();
    write(&widened.iter().map(Elements::of).collect::<Result<Vec<_>>>()?, &mut lines);
    Ok(lines)
}

/// A cell for each element, or one with a JSON list for a ragged output.
pub(super) fn table(rows: &Rows, delimiter: u8) -> Result<Contents> {
    let mut headings = rows.kept.iter().map(|kept| kept.name.clone()).collect_vec();
    for output in &rows.outputs {
        match if output.is_ragged { 1 } else { width(output) } {
            1 => headings.push(output.name.clone()),
            width => headings.extend((0..width).map(|column| format!("{}_{column}", output.name))),
        }
    }
    check_distinct(&headings)?;
    if headings.is_empty() {
        bail!(Input, "there are no values to write");
    }
    let cell = |text: &str, to: &mut Vec<u8>| {
        // A row of one empty cell would be a blank line.
        match text.bytes().any(|byte| [delimiter, b'"', b'\n', b'\r'].contains(&byte))
            || text.is_empty() && headings.len() == 1
        {
            true => to.extend(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes()),
            false => to.extend(text.as_bytes()),
        }
        to.push(delimiter);
    };
    let end_line = |to: &mut Vec<u8>| to.last_mut().into_iter().for_each(|last| *last = b'\n');
    let mut header = Vec::new();
    headings.iter().for_each(|heading| cell(&defuse(heading), &mut header));
    end_line(&mut header);
    let lines = with_elements(rows, |elements, to| {
        for (row, place) in rows.range.clone().enumerate() {
            for value in rows.kept.iter().map(|kept| kept.get(place)) {
                cell(&if let Json::Text(text) = &*value { defuse(text) } else { value.plain() }, to);
            }
            for (output, elements) in rows.outputs.iter().zip(elements) {
                let own = row * width(output)..(row + 1) * width(output);
                match elements {
                    _ if output.is_ragged => {
                        let mut list = Vec::new();
                        elements.write_nested(own.start, &output.tensor.shape()[1..], &mut list);
                        cell(&String::from_utf8_lossy(&list), to);
                    }
                    Elements::Text(strings) => strings[own].iter().for_each(|text| cell(&defuse(text), to)),
                    _ => own.for_each(|index| {
                        elements.write(index, "", to);
                        to.push(delimiter);
                    }),
                }
            }
            end_line(to);
        }
    })?;
    Ok(Contents::Text { header, lines })
}

/// Keeps a spreadsheet from taking text for a formula.
fn defuse(text: &str) -> Cow<'_, str> {
    // Some spreadsheets trim a cell first, and some read full-width signs as plain ones.
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite) || matches!(text, "+" | "-");
    let is_formula = (text.trim_start().starts_with(signs) || text.starts_with(['\t', '\r'])) && !is_number();
    if is_formula { format!("'{text}").into() } else { text.into() }
}

pub(super) fn json_lines(rows: &Rows) -> Result<Contents> {
    let names = rows.kept.iter().map(|kept| &kept.name).chain(rows.outputs.iter().map(|output| &output.name));
    let key = |(index, name): (usize, &String)| {
        format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(name.as_str()))
    };
    let keys = names.enumerate().map(key).collect_vec();
    let lines = with_elements(rows, |elements, to| {
        for (row, place) in rows.range.clone().enumerate() {
            for (kept, key) in rows.kept.iter().zip(&keys) {
                to.extend(key.as_bytes());
                _ = serde_json::to_writer(&mut *to, &*kept.get(place));
            }
            for ((output, elements), key) in rows.outputs.iter().zip(elements).zip(&keys[rows.kept.len()..]) {
                to.extend(key.as_bytes());
                elements.write_nested(row * width(output), &output.tensor.shape()[1..], to);
            }
            to.extend(b"}\n");
        }
    })?;
    Ok(Contents::Text { header: Vec::new(), lines })
}
