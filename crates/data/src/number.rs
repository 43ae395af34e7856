//! Numbers as people and spreadsheets write them.

use super::DecimalMark as Mark;
use super::scalars::Scalar;

/// Whether the text is one of the spellings of a missing value that pandas knows.
pub(super) fn is_missing(text: &str) -> bool {
    const MARKERS: [&str; 7] = ["", "NA", "N/A", "#N/A", "<NA>", "null", "None"];
    MARKERS.iter().any(|marker| text.trim().eq_ignore_ascii_case(marker))
}

/// Reads a number or a truth value, whose thousands may be grouped.
pub(super) fn parse(text: &str, mark: Mark) -> Option<Scalar<'static>> {
    let text = text.trim();
    if mark == Mark::Point
        && let Some(number) = parse_plain(text)
    {
        return Some(number);
    }
    if let Some(truth) = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Scalar::Bool(truth == 1));
    }
    let (decimal, grouping) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let text = text.replace('\u{2212}', "-");
    let (whole, fraction) = text.split_once(decimal).map_or((&*text, None), |(a, b)| (a, Some(b)));
    let is_separator =
        |c: char| c == grouping || matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '\u{2019}');
    let groups: Vec<&str> = whole.split(is_separator).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let first = first.trim_start_matches(['-', '+']);
        let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !(1..=3).contains(&first.len()) || first.starts_with('0') || !rest.iter().all(is_group) {
            return None;
        }
    }
    parse_plain(&fraction.map_or(groups.concat(), |fraction| format!("{}.{fraction}", groups.concat())))
}

fn parse_plain(text: &str) -> Option<Scalar<'static>> {
    let integer = text.parse().ok().filter(|&value| value != 0 || !text.starts_with('-'));
    let is_in_range = |value: &f64| value.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
    integer.map(Scalar::Int).or_else(|| text.parse().ok().filter(is_in_range).map(Scalar::Float))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_convention_and_no_other() {
        let (int, float) = (|v| Some(Scalar::Int(v)), |v| Some(Scalar::Float(v)));
        let cases = [
            ("1.234", float(1.234), int(1234)),
            ("1,234", int(1234), float(1.234)),
            ("0,125", None, float(0.125)),
            ("1.234,5", None, float(1234.5)),
            ("\u{2212}1\u{a0}234.5", float(-1234.5), None),
            ("1,5E-1", None, float(0.15)),
            ("12 34", None, None),
            ("5%", None, None),
        ];
        for (text, with_point, with_comma) in cases {
            assert_eq!(
                [parse(text, Mark::Point), parse(text, Mark::Comma)],
                [with_point, with_comma],
                "{text}"
            );
        }
    }
}
