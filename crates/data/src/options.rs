//! What a caller can say about a table or a text file that its contents leave open.

use std::str::FromStr;

use derive_setters::Setters;
use sardonyx_tensor::{Error, Result, bail, err};

/// How tables and other text files are read. What is not set is taken from the file, and a file that can
/// be read in two ways is an error that names the choice to make.
#[derive(Clone, Copy, Debug, Default, Setters)]
#[setters(strip_option)]
#[must_use]
pub struct TableOptions {
    /// The character between cells.
    pub(super) delimiter: Option<Delimiter>,
    /// The character before a number's fraction. The other of the two may group thousands.
    pub(super) decimal_mark: Option<DecimalMark>,
    /// Whether the first row under any titles is a header, or every row is a sample.
    pub(super) header: Option<bool>,
    /// The encoding of a file that has no byte-order mark, if it is not UTF-8.
    pub(super) encoding: Encoding,
}

impl TableOptions {
    /// Options that leave every choice to the file's contents.
    pub fn new() -> Self {
        Self::default()
    }
}

/// The character between a table's cells. It parses from itself, or from `tab`, `\t` or `space`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(super) u8);

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(match text.as_bytes() {
            b"tab" | b"\\t" => b'\t',
            b"space" => b' ',
            &[byte] if !b"\"\r\n".contains(&byte) => byte,
            _ => {
                bail!(Input, "a delimiter is one ASCII character such as ';', or tab or space, not {text:?}")
            }
        }))
    }
}

/// The character between a number's whole part and its fraction. It parses from `.` or `,`, or their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl FromStr for DecimalMark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => bail!(Input, "a decimal mark is '.' or ',', not {text:?}"),
        }
    }
}

/// A text encoding. It parses from a label of the WHATWG Encoding Standard, such as `windows-1252`,
/// `shift_jis` or `utf-16le`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        // Python and pandas spell this one with a hyphen.
        let standard = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
        encoding_rs::Encoding::for_label_no_replacement(standard.as_bytes()).map(Self).ok_or_else(|| {
            err!(Input, "{label:?} is no encoding such as utf-8, utf-16le, windows-1252, latin1 or shift_jis")
        })
    }
}
