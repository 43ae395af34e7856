//! Whether a model's samples may be run in batches of any size, and which size suits it.

use itertools::Itertools;
use sardonyx_data::Feed;
use sardonyx_graph::{Axis, Model, ValueInfo};
use sardonyx_passes::{Dependent, prove_rows_independent};

use super::BatchOptions;

/// How many elements the largest value of a batch should have: enough to fill the kernels, and few enough for the caches.
const BATCH_ELEMENTS: usize = 1 << 21;

const MAX_ROWS: usize = 4096;

/// The rows that a thread takes at a time, if the declared shapes do not show their size. Those of one shape are joined.
const USUAL_CHUNK: usize = 256;

pub(super) enum Splitting {
    /// The rows are proved independent. `growth` is the size of the largest value over that of the inputs.
    Free { growth: f64, limit: Option<usize>, row_len: Option<usize> },
    /// Each run takes exactly so many rows, which are independent. The last batch is padded.
    Fixed(usize),
    /// The rows of a file run together, since the results may depend on that.
    Never(Dependent),
}

impl Splitting {
    pub fn of(model: &Model, inputs: &[&ValueInfo], outputs: &[&str], options: &BatchOptions) -> Self {
        let first_axes = inputs.iter().map(|input| input.axes().first().map(Axis::fixed));
        let fixed = first_axes.clone().all_equal_value().ok().flatten().flatten();
        let can_be_one = first_axes.clone().all(|axis| matches!(axis, Some(None | Some(1))));
        if can_be_one && (options.row_by_row || first_axes.clone().contains(&Some(Some(1)))) {
            return Self::Fixed(1);
        }
        let names = inputs.iter().map(|input| input.name.as_str()).collect_vec();
        match (prove_rows_independent(model, &names, outputs), fixed) {
            (Err(why), _) => Self::Never(why),
            (Ok(_), Some(rows)) => Self::Fixed(rows),
            (Ok(proof), None) => {
                let row_axes = || inputs.iter().map(|input| input.axes().iter().skip(1).map(Axis::fixed));
                let least = row_axes()
                    .map(|axes| axes.flatten().fold(1, usize::saturating_mul))
                    .fold(0, usize::saturating_add);
                let row_len = row_axes().flatten().all(|size| size.is_some()).then_some(least);
                Self::Free {
                    growth: proof.widest_row as f64 / least.max(1) as f64,
                    limit: options.batch_size,
                    row_len,
                }
            }
        }
    }

    pub fn unproved(reason: &str) -> Self {
        Self::Never(Dependent { reason: reason.into(), is_certain: false })
    }

    /// The most rows in a run of these inputs.
    pub fn batch_size(&self, feed: &Feed) -> usize {
        match *self {
            Self::Free { limit: Some(limit), .. } => limit.max(1),
            Self::Free { growth, .. } => {
                suited(growth, feed.iter().map(|(_, tensor)| tensor.len() / tensor.shape()[0]).sum())
            }
            Self::Fixed(rows) => rows,
            Self::Never(_) => usize::MAX,
        }
    }

    /// How many rows of a table a thread takes at a time. It does not depend on the threads, and so neither do results.
    pub fn chunk_rows(&self) -> usize {
        let whole_batches =
            |rows: usize, batch: usize| rows.div_ceil(batch).saturating_mul(batch).min(usize::MAX - 1);
        match *self {
            Self::Free { growth, limit, row_len } => whole_batches(
                row_len.map_or(USUAL_CHUNK, |len| suited(growth, len)),
                limit.unwrap_or(1).max(1),
            ),
            Self::Fixed(rows) => whole_batches(USUAL_CHUNK / 4, rows),
            Self::Never(_) => usize::MAX,
        }
    }

    /// The same for texts, each of which is a sample by itself.
    pub fn chunk_texts(&self) -> usize {
        if matches!(self, Self::Never(_)) { USUAL_CHUNK / 4 } else { self.chunk_rows() }
    }

    /// The same for pictures and sounds.
    pub fn chunk_files(&self) -> usize {
        match *self {
            Self::Free { limit: Some(limit), .. } | Self::Fixed(limit) => limit.max(1),
            Self::Free { growth, row_len: Some(len), .. } => suited(growth, len).min(USUAL_CHUNK / 4),
            _ => 1,
        }
    }
}

fn suited(growth: f64, row_len: usize) -> usize {
    ((BATCH_ELEMENTS as f64 / (growth * row_len as f64)) as usize).clamp(1, MAX_ROWS)
}
