use std::path::PathBuf;
use std::str::FromStr;

use derive_setters::Setters;
use sardonyx_data::{Columns, PixelRange};
use sardonyx_tensor::{Error, Result, bail};

use crate::{RunOptions, SessionOptions};

/// The choices of a [`BatchJob`](super::BatchJob).
#[derive(Clone, Debug, Default, Setters)]
#[setters(strip_option)]
#[must_use]
pub struct BatchOptions {
    /// The most samples in one run. By default it follows from the size of the model's values.
    pub(super) batch_size: Option<usize>,
    /// Whether each row runs by itself, even if the model may combine the rows of a batch.
    pub(super) row_by_row: bool,
    /// Whether a bad sample is reported and left out. By default it ends the job.
    pub(super) skip_errors: bool,
    /// How many of the best classes take the place of their scores.
    pub(super) top: Option<usize>,
    /// The file that names the classes, if the model's folder does not.
    #[setters(into)]
    pub(super) labels: Option<PathBuf>,
    /// How the vectors of a text's tokens become one.
    pub(super) pool: Option<Pooling>,
    /// The extension of the format to write, such as `jsonl` for a stream or `wav` for a folder.
    #[setters(into)]
    pub(super) format: Option<String>,
    /// The values that written pictures show as black and white.
    pub(super) pixel_range: Option<PixelRange>,
    /// The sample rate of written sounds, if it is not that of the inputs.
    pub(super) output_rate: Option<u32>,
    /// The threads of the whole job, and the values to compute.
    pub(super) session: SessionOptions,
    /// The limits on each run.
    pub(super) run: RunOptions,
    #[setters(skip)]
    pub(super) columns: Columns,
}

impl BatchOptions {
    /// Every output, whole, in batches of a size that suits the model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Copies a table's column to the results. It is named by its heading, or by its number from 1.
    pub fn keep(mut self, column: impl Into<String>) -> Self {
        self.columns.kept.push(column.into());
        self
    }

    /// Names the next of the columns that the model takes. Without any, a table's headings decide.
    pub fn column(mut self, column: impl Into<String>) -> Self {
        self.columns.chosen.push(column.into());
        self
    }
}

/// How an output of `[batch, tokens, width]` becomes `[batch, width]`. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The mean of the tokens' vectors.
    Mean,
    /// The first token's vector, which is that of `[CLS]` in BERT.
    First,
    /// The last token's vector.
    Last,
}

impl FromStr for Pooling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "mean" => Self::Mean,
            "first" => Self::First,
            "last" => Self::Last,
            _ => bail!(Input, "{text:?} is not mean, first or last"),
        })
    }
}
