use sardonyx_tensor::{DType, Result, bail};

/// What the caller asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub decimal: Option<i32>,
}

/// The caller's tolerances, with the defaults for floats where the caller gave none.
#[derive(Clone, Copy)]
pub struct Tolerance {
    asked: Limits,
    rtol: f64,
    atol: f64,
}

impl Limits {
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
    pub fn new(asked: Limits, (rtol, atol): (Option<f64>, Option<f64>)) -> Self {
        Self { asked, rtol: rtol.unwrap_or(1e-3), atol: atol.unwrap_or(1e-7) }
    }

    /// The largest difference that passes, from an expected value of this size.
    pub fn allowed(&self, dtype: DType, magnitude: f64) -> f64 {
        let (rtol, atol) = match (dtype, self.asked.decimal) {
            (DType::Bool, _) => return 0.0,
            (_, Some(decimal)) => return (1.5 * 10f64.powi(decimal.saturating_neg())).next_down().max(0.0),
            _ if dtype.is_integer() => (0.0, 0.0),
            // Two ULPs of bfloat16, which is what the ONNX project's own test runner allows.
            (DType::BF16, _) => (self.rtol.max(2f64.powi(-6)), self.atol),
            _ => (self.rtol, self.atol),
        };
        self.asked.atol.unwrap_or(atol) + self.asked.rtol.unwrap_or(rtol) * magnitude
    }
}
