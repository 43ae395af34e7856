use std::fmt;
use std::str::FromStr;

use sardonyx_tensor::{DType, Error, Result, err};
use serde::Serialize;

use crate::SessionOptions;

/// What a model is quantised to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// 8-bit weights and activations.
    #[default]
    Int8,
    /// 4-bit weights in blocks, for language models. Weights other than matrices get 8 bits.
    Int4,
    /// IEEE half precision, where calibration shows that values fit it.
    Float16,
    /// The upper half of a float32.
    BFloat16,
}

impl Precision {
    pub(super) fn half_type(self) -> Option<DType> {
        match self {
            Self::Float16 => Some(DType::F16),
            Self::BFloat16 => Some(DType::BF16),
            Self::Int8 | Self::Int4 => None,
        }
    }

    /// The relative error above which a model counts as ruined.
    pub(super) fn ruinous_error(self) -> f64 {
        if self == Self::Int4 { 0.5 } else { 0.2 }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = [Self::Int8, Self::Int4, Self::Float16, Self::BFloat16]
            .into_iter()
            .find(|each| each.to_string() == name);
        found.ok_or_else(|| {
            err!(Input, "cannot quantise to {name:?}").with_hint("choose int8, int4, float16 or bfloat16")
        })
    }
}

/// What a [`Quantizer`](super::Quantizer) makes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QuantizeOptions {
    pub(super) to: Precision,
    pub(super) max_error: Option<f64>,
    pub(super) session: SessionOptions,
}

impl QuantizeOptions {
    /// int8, with layers left in float only if the model would otherwise be ruined.
    pub fn new() -> Self {
        Self::default()
    }

    /// The precision of the result.
    pub fn to(self, to: Precision) -> Self {
        Self { to, ..self }
    }

    /// Leaves the most sensitive layers in float, until the relative error of each output is at most this. It needs data.
    pub fn max_error(self, bound: f64) -> Self {
        Self { max_error: Some(bound), ..self }
    }

    /// The threads and custom operators for running the model.
    pub fn session(self, session: SessionOptions) -> Self {
        Self { session, ..self }
    }
}
