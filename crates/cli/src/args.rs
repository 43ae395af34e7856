//! The flags of whatever runs a model or reads a table, and the parsers of numbers.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use sardonyx::{
    DecimalMark, Delimiter, Encoding, Filter, Fit, Inputs, Limit, Normalization, PictureOptions, RunOptions,
    SessionOptions, TableOptions,
};

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// Use at most this many threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Stop a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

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

#[derive(Args)]
pub struct Media {
    /// How to scale a picture's values: imagenet, unit (from 0 to 1, the default), or MEAN:STD of those
    #[arg(long, value_name = "HOW", allow_hyphen_values = true, help_heading = MEDIA)]
    normalize: Option<Normalization>,

    /// How a picture gets the input's proportions: stretch (the default), crop or letterbox
    #[arg(long, value_name = "HOW", help_heading = MEDIA)]
    fit: Option<Fit>,

    /// Resize a picture's shorter side to N, and crop its centre
    #[arg(long, value_name = "N", value_parser = count, help_heading = MEDIA)]
    resize: Option<usize>,

    /// The interpolation: nearest, bilinear (the default), bicubic or lanczos
    #[arg(long, value_name = "NAME", help_heading = MEDIA)]
    filter: Option<Filter>,

    /// The grey of a letterbox's bars, from 0 to 255 [default: 114]
    #[arg(long, value_name = "GREY", help_heading = MEDIA)]
    pad: Option<u8>,

    /// Give the model blue, green and red, as OpenCV does
    #[arg(long, help_heading = MEDIA)]
    bgr: bool,

    /// The rate of the sound that the model takes or gives
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..), help_heading = MEDIA)]
    sample_rate: Option<u32>,
}

const MEDIA: &str = "Pictures and sound (the defaults yield to the model's folder)";

impl Media {
    pub fn apply(&self, inputs: &mut Inputs) {
        let options = self.fit.into_iter().fold(PictureOptions::new().bgr(self.bgr), PictureOptions::fit);
        let options = self.resize.into_iter().fold(options, PictureOptions::resize);
        let options = self.filter.into_iter().fold(options, PictureOptions::filter);
        inputs.set_picture_options(self.pad.into_iter().fold(options, PictureOptions::pad));
        self.normalize.iter().for_each(|normalization| inputs.set_normalization(normalization.clone()));
        self.sample_rate.iter().for_each(|&rate| inputs.set_sample_rate(rate));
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

/// Reads `4G`, where K, M, G and T are powers of 1,024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| known.eq_ignore_ascii_case(unit));
    let size = digits
        .parse::<usize>()
        .ok()
        .zip(power)
        .map(|(count, power)| count.saturating_mul(1024usize.saturating_pow(power as u32)));
    size.ok_or("give a number such as 1000 or 64M")
}

/// Reads `memory=4G`.
pub fn limit(text: &str) -> Result<(Limit, usize), String> {
    const FORM: &str = "give a name and a number, such as rank=80 or memory=4G";
    let (name, value) = text.split_once('=').ok_or(FORM)?;
    let value = size(value).map_err(|_| FORM)?;
    Ok((name.parse().map_err(|error: sardonyx::Error| error.to_string())?, value))
}
