//! Quantisation, in terms of [`Model`].

use crate::{IntoValue, Model, QuantizeOptions, QuantizeProgress, QuantizeReport, Result};

impl Model {
    /// The model in int8, calibrated on these samples, each of which is the inputs of a run.
    ///
    /// With no samples, activations are quantised at run time. A [`Quantizer`] has the other choices, and a report.
    pub fn quantize(
        &self,
        samples: impl IntoIterator<Item = impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>>,
    ) -> Result<Model> {
        let mut quantizer = Quantizer::new(self, &QuantizeOptions::new())?;
        samples.into_iter().try_for_each(|inputs| quantizer.add(inputs, |_| Ok(())))?;
        Ok(quantizer.finish(|_| Ok(()))?.0)
    }
}

/// Quantises a model, with calibration on any number of samples, one at a time.
///
/// It holds some samples out, and measures the result on those. If the error is too large, it leaves the most sensitive
/// layers in float. The model's inputs, outputs and metadata stay as they are.
///
/// ```
/// use sardonyx::{Inputs, Model, QuantizeOptions, Quantizer};
///
/// # std::env::set_current_dir("../..").unwrap();
/// let model = Model::load("examples/digits.onnx")?;
/// let mut quantizer = Quantizer::new(&model, &QuantizeOptions::new())?;
/// let mut inputs = Inputs::new(&model);
/// inputs.read("examples/seven.png")?;
/// quantizer.add(inputs.iter(), |_| Ok(()))?;
/// let (small, report) = quantizer.finish(|_| Ok(()))?;
/// assert!(report.bytes < report.original_bytes, "{report}");
/// # Ok::<(), sardonyx::Error>(())
/// ```
pub struct Quantizer(sardonyx_tools::Quantizer);

impl Quantizer {
    /// Finds the model's layers. It fails if there are none.
    pub fn new(model: &Model, options: &QuantizeOptions) -> Result<Self> {
        sardonyx_tools::Quantizer::new(model, options).map(Self)
    }

    /// Adds the inputs of one run. If they hold many rows of a batch, those count as several samples.
    ///
    /// Only statistics and a few held-out samples are kept. `watch` sees the progress, and stops the job with an error.
    pub fn add(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        watch: impl FnMut(&QuantizeProgress) -> Result<()>,
    ) -> Result<()> {
        self.0.add(inputs, watch)
    }

    /// The quantised model, and what was done to it. It fails if no layer can be quantised within the bound on the error.
    pub fn finish(
        self,
        watch: impl FnMut(&QuantizeProgress) -> Result<()>,
    ) -> Result<(Model, QuantizeReport)> {
        self.0.finish(watch).map(|(model, report)| (Model(model), report))
    }
}
