//! A text file with one string on each line.

use std::io::Read;

use sardonyx_tensor::{Result, Tensor};

use super::{Block, Filled, Kept, SampleReader, Samples, no_columns};
use crate::Reading;
use crate::table::shape_column;
use crate::text::{Record, TextReader, check_decoded, line_len};

pub(super) fn open(source: impl Read + Send + 'static, reading: &Reading) -> Result<Option<SampleReader>> {
    let (Some(input), Some(declared)) = (reading.target(), reading.takes_lines()) else { return Ok(None) };
    if !reading.columns.chosen.is_empty() || reading.columns.kept.iter().any(|name| *name != input.name) {
        let hint =
            format!("--keep {} copies each line. To read it as a table, give its --delimiter", input.name);
        return Err(no_columns("a text with one sample on each line").with_hint(hint));
    }
    let is_kept = !reading.columns.kept.is_empty();
    let (name, declared, mut text) =
        (input.name.clone(), declared.clone(), TextReader::new(source, reading.table.encoding));
    let line = |text: &str, is_whole| {
        line_len(text, is_whole).map(|len| Record { len, is_blank: text.starts_with('\n') })
    };
    if reading.table.header == Some(true) {
        text.take(1, |text, is_whole| {
            line(text, is_whole).map(|record| Record { is_blank: false, ..record })
        })?;
    }
    Ok(Some(SampleReader::new(Filled::one(&name), move |count| {
        let (name, declared) = (name.clone(), declared.clone());
        Ok(text.take(count, line)?.map(|excerpt| {
            Box::new(move || {
                let lines: Vec<&str> = excerpt.text.lines().collect();
                let mut samples = Samples::decode((excerpt.line..).take(lines.len()).collect(), |range| {
                    let texts = range.map(|row| {
                        check_decoded(lines[row], excerpt.line + row as u64).map(|()| lines[row].to_owned())
                    });
                    let texts: Vec<String> = texts.collect::<Result<_>>()?;
                    Ok(vec![(
                        name.clone(),
                        shape_column(Tensor::from_strings(&[texts.len()], texts)?, &declared)?,
                    )])
                });
                samples
                    .kept
                    .extend(is_kept.then(|| Kept::of_text(&name, lines.iter().map(|&line| line.to_owned()))));
                Ok(samples)
            }) as Block
        }))
    })))
}
