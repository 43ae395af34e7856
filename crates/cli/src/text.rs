//! Printing, and the wording of numbers.

use std::fmt::Display;
use std::io::{self, Write};

use sardonyx::{Error, ErrorKind, Result};

/// Prints a result. A closed pipe, as after `head`, is not an error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{}", printable(&text.to_string())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a report as JSON.
pub fn print_json(report: &impl serde::Serialize) -> Result<()> {
    let failed =
        |error| Error::new(ErrorKind::Unsupported, format!("cannot print the report as JSON: {error}"));
    print(serde_json::to_string(report).map_err(failed)?)
}

/// Prints an error or a note.
pub fn tell(label: &str, text: impl Display) {
    _ = writeln!(io::stderr().lock(), "{label}: {}", printable(&text.to_string()));
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell("warning", warning));
}

/// Escapes control characters, so that a name from a file cannot control the terminal. The escapes are valid in JSON
/// too.
pub fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        let turns_text = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match turns_text || character.is_control() && character != '\n' {
            true => result += &format!("\\u{:04x}", u32::from(character)),
            false => result.push(character),
        }
    }
    result
}

/// Escapes the line breaks in a name.
pub fn one_line(name: &str) -> String {
    name.replace('\n', "\\n")
}

/// Lines up rows in indented columns. `alignment` has `<` or `>` for each column.
pub fn table(alignment: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        rows.into_iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max);
    // One long name should not push every other row off the screen.
    let columns: Vec<_> = alignment.chars().enumerate().map(|(at, side)| (side, width(at).min(60))).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).map(|(cell, &(side, width))| match side {
            '>' => format!("  {cell:>width$}"),
            _ => format!("  {cell:<width$}"),
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Reads `25,530,472`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// Reads `1 thread` or `2 threads`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// Four significant digits, without trailing zeros.
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match value.abs() {
        1e3..1e6 => format!("{value:.0}"),
        0.0 | 1e-4..1e3 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// Reads `12.34 ms`, in the unit that suits it.
pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        short @ ..1.0 => format!("{:.2} µs", short * 1e3),
        long @ 1e4.. => format!("{:.2} s", long / 1e3),
        usual => format!("{usual:.2} ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        let cases = [0.0, 0.5, -0.123456, 12345.678, 1.23456e-7, 3e38, f64::NAN, f64::NEG_INFINITY];
        assert_eq!(cases.map(number), ["0", "0.5", "-0.1235", "12346", "1.235e-7", "3e38", "NaN", "-inf"]);
        assert_eq!([0, 999, 1000, 25_030_472].map(grouped), ["0", "999", "1,000", "25,030,472"]);
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nb"), "a\\u001b[2J\nb");
    }
}
