use std::fmt;

use sardonyx_graph::wording::counted;
use serde::Serialize;

use super::Precision;

/// The most layers that the text names.
const PRINTED: usize = 10;

/// How far a [`Quantizer`](super::Quantizer) has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QuantizeProgress {
    /// What it is doing, such as `calibrating`.
    pub stage: &'static str,
    /// The samples or layers that this stage has finished.
    pub done: usize,
    /// How many there are, if that is known.
    pub total: Option<usize>,
}

/// What quantisation did to a model. It prints as text for a person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QuantizeReport {
    /// The precision that was asked for.
    pub to: Precision,
    /// The number of layers that have it.
    pub layers: usize,
    /// The layers that were left in float to keep the error down, the most sensitive first.
    pub float_layers: Vec<String>,
    /// The number of runs that calibration saw.
    pub calibration_samples: usize,
    /// The bytes of the weights before.
    pub original_bytes: u64,
    /// The bytes of the weights after.
    pub bytes: u64,
    /// `None` if there was no data, and the model does not run on random inputs.
    pub measurement: Option<Measurement>,
}

/// The quantised model beside the original.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// Where the samples came from.
    pub on: MeasuredOn,
    /// How many there were.
    pub samples: usize,
    /// The norm of the difference over that of the original's output: the mean over the samples, for the worst output.
    pub error: f64,
    /// That output. For one that an ArgMax or its like selects, the value that it selects from.
    pub output: String,
    /// The share of rows with the same best class, if the first output looks like the scores of classes.
    pub same_best_class: Option<f64>,
    /// The original's time over the quantised model's, in sardonyx on this machine.
    pub speed: f64,
}

/// The samples of a [`Measurement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MeasuredOn {
    /// Samples that calibration did not see.
    HeldOut,
    /// The only sample, which calibration saw too.
    Calibration,
    /// Seeded random inputs, since there was no data.
    Random,
}

impl fmt::Display for QuantizeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", counted(self.layers, "layer"), self.to)?;
        match self.calibration_samples {
            0 => write!(f, ", with no calibration")?,
            count => write!(f, ", calibrated on {}", counted(count, "sample"))?,
        }
        let [before, after] = [self.original_bytes, self.bytes].map(|bytes| bytes as f64 / 1e6);
        write!(
            f,
            "\n  size        {:.2} of the original ({after:.2} MB of weights, from {before:.2})",
            after / before
        )?;
        if let Some(Measurement { on, samples, error, output, same_best_class, speed }) = &self.measurement {
            let samples = match on {
                MeasuredOn::HeldOut => counted(*samples, "held-out sample"),
                MeasuredOn::Calibration => {
                    "the calibration sample itself; give more for a fair figure".into()
                }
                MeasuredOn::Random => "random inputs; give data for a figure that holds for yours".into(),
            };
            let digits = (2.0 - error.log10().floor()).clamp(2.0, 8.0) as usize;
            write!(f, "\n  error       {error:.digits$} in {output:?}, on {samples}")?;
            same_best_class
                .iter()
                .try_for_each(|share| write!(f, "\n  best class  the same in {:.1}%", 100.0 * share))?;
            write!(f, "\n  speed       {speed:.2} times the original's")?;
        } else {
            write!(f, "\n  error       not measured: the model does not run on random inputs, so give data")?;
        }
        if !self.float_layers.is_empty() {
            write!(
                f,
                "\n{} left in float, the most sensitive first:",
                counted(self.float_layers.len(), "layer")
            )?;
            self.float_layers.iter().take(PRINTED).try_for_each(|layer| write!(f, "\n  {layer}"))?;
        }
        if self.float_layers.len() > PRINTED {
            write!(f, "\n  and {} more", self.float_layers.len() - PRINTED)?;
        }
        Ok(())
    }
}
