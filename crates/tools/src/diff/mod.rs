//! Compares two models: `pairing` matches their nodes, `structure` compares what the files hold, and `values` compares
//! what the models compute. `rank` finds the layers that add the most error.

mod body;
mod interface;
mod pairing;
mod rank;
mod report;
mod structure;
mod values;

pub use report::{Change, ChangeKind, Diff, Gap, RankedLayer, RunDiff};
use sardonyx_tensor::{Result, Value, bail};

use crate::ModelData;
use crate::verify::CommonOptions;

/// The default tolerances for a run. They are looser than verify's, because an inner value near zero carries the
/// rounding error of much larger sums.
const VALUE_RTOL: f64 = 1e-3;
const VALUE_ATOL: f64 = 1e-5;

/// What `Model::diff_with` compares, and how closely.
///
/// Two numbers agree if `|second - first| <= atol + rtol * |first|`, and a NaN agrees with a NaN. Unless a
/// tolerance is set here, weights and integers must be equal, and computed floats have an `rtol` of 1e-3
/// and an `atol` of 1e-5. A tolerance that is set applies to weights too.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DiffOptions {
    inputs: Option<Vec<(String, Value)>>,
    outputs_only: bool,
    rank: bool,
    pub(crate) common: CommonOptions,
}

impl DiffOptions {
    /// What `Model::diff` does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also runs both models on these, and compares every value that has a counterpart.
    ///
    /// Inputs have the first model's names, except those that only the second has. Floats are cast to the second
    /// model's precision.
    pub fn inputs(mut self, inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>) -> Self {
        let owned = inputs.into_iter().map(|(name, value)| (name.as_ref().to_owned(), value.into()));
        self.inputs = Some(owned.collect());
        self
    }

    /// Compares only the outputs for the [`inputs`](Self::inputs), however the models arrive at them.
    pub fn outputs_only(mut self, outputs_only: bool) -> Self {
        self.outputs_only = outputs_only;
        self
    }

    /// Ranks the layers by the error that each adds on the [`inputs`](Self::inputs), in place of listing what differs in the
    /// files and in the inner values.
    pub fn rank(mut self, rank: bool) -> Self {
        self.rank = rank;
        self
    }
}

/// Compares two models, as `Model::diff_with` documents.
pub fn diff(first: &ModelData, second: &ModelData, options: &DiffOptions) -> Result<Diff> {
    let CommonOptions { rtol, atol, decimal, .. } = options.common;
    options.common.check()?;
    if options.outputs_only && options.inputs.is_none() {
        bail!(Input, "comparing only the outputs needs inputs to run the models on");
    }
    if options.rank && options.inputs.is_none() {
        bail!(Input, "ranking the layers needs inputs to run the models on");
    }
    let options = &options.clone().outputs_only(options.outputs_only || options.rank);
    let main = pairing::Pairing::of_models(first.ir(), second.ir());
    let mut changes = Vec::new();
    if !options.outputs_only {
        let is_exact = rtol.or(atol).is_none() && decimal.is_none();
        let tolerance = (!is_exact).then(|| options.common.tolerance((0.0, 0.0)));
        changes = interface::changes(first, second);
        changes.extend(structure::changes(first.ir(), second.ir(), &main, tolerance)?);
        changes.sort_by_key(|change| change.kind);
    }
    let tolerance = options.common.tolerance((VALUE_RTOL, VALUE_ATOL));
    let run = |inputs: &Vec<_>| {
        let compared = values::compare([first, second], &main, inputs, tolerance, options)?;
        let ranking = options.rank.then(|| rank::rank([first, second], &main, inputs, options)).transpose();
        ranking.map(|ranking| RunDiff { ranking, ..compared })
    };
    Ok(Diff { changes, run: options.inputs.as_ref().map(run).transpose()? })
}
