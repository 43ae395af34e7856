use derive_setters::Setters;
use sardonyx_tensor::{DType, Result, bail};

use crate::{DiffOptions, RunOptions, SessionOptions, VerifyOptions};

/// The options that verify and diff share. The derive gives each of the two a setter for each field.
#[derive(Clone, Debug, Default, Setters)]
#[setters(generate_delegates(ty = "VerifyOptions", field = "common"))]
#[setters(generate_delegates(ty = "DiffOptions", field = "common"))]
#[setters(strip_option)]
#[allow(clippy::duplicated_attributes, reason = "both delegates have a field of one name")]
pub struct CommonOptions {
    /// The relative tolerance.
    pub(crate) rtol: Option<f64>,
    /// The absolute tolerance.
    pub(crate) atol: Option<f64>,
    /// Asks for a difference under `1.5 * 10^-decimal` instead, as NumPy's `assert_almost_equal` does.
    pub(crate) decimal: Option<i32>,
    /// How each model is prepared. Their choice of outputs is ignored.
    pub(crate) session: SessionOptions,
    /// The limits on each run.
    pub(crate) run: RunOptions,
}

/// The caller's tolerances, with the defaults for floats where the caller gave none.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    rtol: Option<f64>,
    atol: Option<f64>,
    decimal: Option<i32>,
    /// The default `rtol` and `atol`.
    for_floats: (f64, f64),
}

impl CommonOptions {
    pub fn tolerance(&self, for_floats: (f64, f64)) -> Tolerance {
        Tolerance { rtol: self.rtol, atol: self.atol, decimal: self.decimal, for_floats }
    }

    pub fn check(&self) -> Result<()> {
        if let Some(limit) = self.rtol.into_iter().chain(self.atol).find(|limit| !(0.0..).contains(limit)) {
            bail!(Input, "a tolerance cannot be {limit}");
        }
        if self.decimal.is_some() && self.rtol.or(self.atol).is_some() {
            bail!(Input, "give either a number of decimals, or rtol and atol");
        }
        Ok(())
    }
}

impl Tolerance {
    pub fn exact() -> Self {
        Self { rtol: Some(0.0), ..Self::default() }
    }

    /// The largest difference that passes, from an expected value of this size.
    pub fn allowed(&self, dtype: DType, magnitude: f64) -> f64 {
        let (rtol, atol) = match (dtype, self.decimal) {
            (DType::Bool, _) => return 0.0,
            (_, Some(decimal)) => return (1.5 * 10f64.powi(decimal.saturating_neg())).next_down().max(0.0),
            _ if dtype.is_integer() => (0.0, 0.0),
            // Two ULPs of bfloat16, which is what the ONNX project's own test runner allows.
            (DType::BF16, _) => (self.for_floats.0.max(2f64.powi(-6)), self.for_floats.1),
            _ => self.for_floats,
        };
        self.atol.unwrap_or(atol) + self.rtol.unwrap_or(rtol) * magnitude
    }
}
