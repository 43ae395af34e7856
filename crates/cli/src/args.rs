//! The flags of whatever runs a model or reads a table, and the parsers of numbers.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use sardonyx::{DecimalMark, Delimiter, Encoding, Limit, RunOptions, SessionOptions, TableOptions};

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// Use at most this many threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Stop a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// Turn the optimiser off: no fusions and no changes of layout
    #[arg(long)]
    no_optimize: bool,

    /// Skip the rewrites that change rounding, such as Winograd convolution
    #[arg(long)]
    strict_rounding: bool,
}

impl Running {
    pub fn session_options(&self) -> SessionOptions {
        SessionOptions::new()
            .threads(self.threads.unwrap_or(0))
            .optimize(!self.no_optimize)
            .strict_rounding(self.strict_rounding)
    }

    pub fn run_options(&self) -> RunOptions {
        self.timeout.into_iter().fold(RunOptions::new(), RunOptions::timeout)
    }
}

// Each command writes the help of `rtol` and `atol`, since their defaults differ.
#[derive(Args)]
pub struct Tolerances {
    #[arg(long, value_name = "R", value_parser = tolerance)]
    pub rtol: Option<f64>,

    #[arg(long, value_name = "A", value_parser = tolerance)]
    pub atol: Option<f64>,

    /// Ask for a difference under 1.5 * 10^-N instead, as NumPy's assert_almost_equal does
    #[arg(long, value_name = "N", conflicts_with_all = ["rtol", "atol"], allow_negative_numbers = true)]
    pub decimal: Option<i32>,
}

#[derive(Args)]
pub struct Tables {
    /// The character between a table's cells, or tab or space [default: found in the file]
    #[arg(long, value_name = "CHAR", help_heading = "Tables")]
    delimiter: Option<Delimiter>,

    /// The character before a number's fraction: . or , [default: found in the file]
    #[arg(long, value_name = "CHAR", help_heading = "Tables")]
    decimal_mark: Option<DecimalMark>,

    /// Take a table's first row, under any titles, for a header
    #[arg(long, help_heading = "Tables")]
    header: bool,

    /// Take every row of a table for a sample
    #[arg(long, conflicts_with = "header", help_heading = "Tables")]
    no_header: bool,

    /// The encoding of text files without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", help_heading = "Tables")]
    encoding: Option<Encoding>,
}

impl Tables {
    pub fn options(&self) -> TableOptions {
        let options = TableOptions::new().encoding(self.encoding.unwrap_or_default());
        let options = self.delimiter.into_iter().fold(options, TableOptions::delimiter);
        let options = self.decimal_mark.into_iter().fold(options, TableOptions::decimal_mark);
        if self.header || self.no_header { options.header(self.header) } else { options }
    }
}

/// Fails at once if a long job could not write its result.
pub fn check_folder(output: &Path) -> sardonyx::Result<()> {
    if output.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        let problem = format!("cannot write {}: its folder does not exist", output.display());
        return Err(sardonyx::Error::new(sardonyx::ErrorKind::Io, problem));
    }
    Ok(())
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a positive number")
}

pub fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&limit| limit >= 0.0).ok_or("give a number that is not negative")
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("give a whole number of at least 1")
}

pub fn dim(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.ok_or("give a name and a size, such as batch=4")
}

/// Reads `memory=4G`, where K, M, G and T are powers of 1,024.
pub fn limit(text: &str) -> Result<(Limit, usize), String> {
    const FORM: &str = "give a name and a number, such as rank=80 or memory=4G";
    let (name, value) = text.split_once('=').ok_or(FORM)?;
    let (digits, unit) = value.split_at(value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| known.eq_ignore_ascii_case(unit)).ok_or(FORM)?;
    let value =
        digits.parse::<usize>().map_err(|_| FORM)?.saturating_mul(1024usize.saturating_pow(power as u32));
    Ok((name.parse().map_err(|error: sardonyx::Error| error.to_string())?, value))
}
