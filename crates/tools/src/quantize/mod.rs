//! Quantisation: calibrates on a stream of samples, rounds the layers, measures the result on samples that were held out,
//! and leaves the most sensitive layers in float if the error is too large.

mod covariance;
mod encoder;
mod gptq;
mod measure;
mod observers;
mod options;
mod ranges;
mod report;
mod samples;
mod smoothing;
mod weights;

use std::collections::HashMap;

use encoder::Encoder;
use itertools::Itertools;
use measure::{Outcome, Reference};
use observers::{Observed, Statistics};
pub use options::{Precision, QuantizeOptions};
pub use report::{MeasuredOn, Measurement, QuantizeProgress, QuantizeReport};
use samples::{Batch, HeldOut, Sample};
use sardonyx_graph::Model;
use sardonyx_kernels::Cpu;
use sardonyx_passes::quantize::{Layers, Placement, float_values, narrowed, prepare};
use sardonyx_tensor::{Error, Result, bail, err};

use crate::{IntoValue, ModelData, Session};

/// The samples on which each layer's sensitivity is measured.
const PROBES: usize = 4;

/// A bound on the error needs at least this many samples. It is also checked on up to this many of the calibration's,
/// since the error often lies in a few samples that a small share would miss.
const MIN_FOR_BOUND: usize = 6;
const MAX_RECHECKED: usize = 64;

/// Takes a stage, and how far it has come. An error stops the job.
type Watch<'a> = &'a mut dyn FnMut(&'static str, usize, Option<usize>) -> Result<()>;

/// Quantises a model, as `sardonyx::Quantizer` documents.
pub struct Quantizer {
    source: ModelData,
    model: Model,
    layers: Layers,
    floats: Vec<String>,
    options: QuantizeOptions,
    cpu: Cpu,
    /// It is built for the first sample.
    observed: Option<Observed>,
    held_out: HeldOut,
    /// The first samples of the calibration.
    kept: Vec<Sample>,
    /// Whether the first axis of the inputs is a batch, once that has been tried.
    has_batches: Option<bool>,
    calibrated: usize,
}

impl Quantizer {
    pub fn new(source: &ModelData, options: &QuantizeOptions) -> Result<Self> {
        if let Some(bound) = options.max_error.filter(|bound| bound.is_nan() || *bound < 0.0) {
            bail!(Input, "the greatest error cannot be {bound}");
        }
        // Per-channel scales came with opset 13, and bfloat16 convolutions with 22.
        let model = match options.to {
            Precision::BFloat16 => prepare(source.ir(), 22).or_else(|_| prepare(source.ir(), 13)),
            _ => prepare(source.ir(), 13),
        }?;
        let layers = Layers::of(&model, |weight| match options.to.half_type() {
            Some(dtype) => narrowed(weight, dtype).map(|half| half.is_some()),
            None => Ok(weight.tensor()?.as_slice::<f32>()?.iter().fold(true, |all, x| all & x.is_finite())),
        })?;
        if layers.layers.is_empty() {
            let usual = "those are products, convolutions, recurrent layers and embeddings with constant float32 weights";
            let error = err!(Unsupported, "the model has no layer to quantise");
            return Err(error.with_detail(layers.left_out.unwrap_or_else(|| usual.into())));
        }
        let session = options.session.with_declared_outputs().seed(0);
        Ok(Self {
            source: source.clone(),
            floats: float_values(&model)?,
            model,
            layers,
            cpu: Cpu::new(session.thread_limit())?,
            options: options.clone().session(session),
            observed: None,
            held_out: HeldOut::new(),
            kept: Vec::new(),
            has_batches: None,
            calibrated: 0,
        })
    }

    fn statistics(&self) -> Statistics {
        let products = self.layers.layers.iter().positions(|layer| layer.is_product()).collect_vec();
        match self.options.to {
            Precision::Int8 => {
                let placement = Placement::new(&self.model, &self.layers, products.iter().copied());
                Statistics::new(placement.sites(), &[], &self.layers, &products)
            }
            Precision::Int4 => Statistics::new(std::iter::empty(), &[], &self.layers, &products),
            _ => Statistics::new(std::iter::empty(), &self.floats, &self.layers, &[]),
        }
    }

    fn session(&self) -> Result<Session> {
        Session::with_options(&ModelData::new(self.model.clone()), &self.options.session)
    }

    pub fn add(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        mut watch: impl FnMut(&QuantizeProgress) -> Result<()>,
    ) -> Result<()> {
        let sample: Sample = inputs
            .into_iter()
            .map(|(name, value)| Ok::<_, Error>((name.as_ref().into(), value.into_value()?)))
            .try_collect()?;
        samples::check(&sample)?;
        let batch = Batch::of(&self.source, &sample);
        if let (Some(batch @ Batch { fixed: None, .. }), None) = (&batch, self.has_batches) {
            self.has_batches = Some(batch.has_independent_rows(&self.session()?));
        }
        let has_batches = self.has_batches == Some(true);
        let mut add = |sample: Sample| {
            self.calibrate(sample)?;
            watch(&QuantizeProgress {
                stage: "calibrating",
                done: self.calibrated + self.held_out.samples.len(),
                total: None,
            })
        };
        match batch {
            Some(batch) if batch.fixed.is_some() || has_batches => {
                batch.pieces().try_for_each(|piece| add(piece?))
            }
            _ => add(sample.clone()),
        }
        // An infinity may be a mask, so it is blamed only if calibration fails.
        .or_else(|error| samples::find(&sample, "an infinity", f64::is_infinite).and(Err(error)))
    }

    fn calibrate(&mut self, sample: Sample) -> Result<()> {
        let observed = match self.observed.take() {
            Some(observed) => observed,
            None => Observed::new(&self.model, self.statistics(), &self.options.session, self.cpu)?,
        };
        let session = &self.observed.insert(observed).session;
        session.check_inputs(sample.iter().cloned())?;
        if let Some(sample) = self.held_out.offer(sample)? {
            if self.kept.len() < self.options.max_error.map_or(1, |_| MAX_RECHECKED) {
                self.kept.push(samples::copied(&sample)?);
            }
            session.run(sample)?;
            self.calibrated += 1;
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        mut watch: impl FnMut(&QuantizeProgress) -> Result<()>,
    ) -> Result<(ModelData, QuantizeReport)> {
        let watch: Watch = &mut |stage, done, total| watch(&QuantizeProgress { stage, done, total });
        let statistics = self.observed.take().map_or_else(|| self.statistics(), Observed::into_statistics);
        let (held_out, mut kept) =
            (std::mem::take(&mut self.held_out.samples), std::mem::take(&mut self.kept));
        let count = self.calibrated + held_out.len();
        if self.options.max_error.is_some() && count < MIN_FOR_BOUND {
            return Err(err!(Input, "a bound on the error needs data to measure it on")
                .with_hint(format!("give at least {MIN_FOR_BOUND} samples, and not {count}")));
        }
        let (on, samples) = if count == 0 {
            let random = |session| samples::random(&self.source, &self.layers, &session);
            (MeasuredOn::Random, self.session().map_or(Vec::new(), random))
        } else if held_out.is_empty() {
            (MeasuredOn::Calibration, kept.clone())
        } else {
            (MeasuredOn::HeldOut, held_out)
        };
        kept.retain(|_| self.options.max_error.is_some());
        let Self { model, layers, options, cpu, .. } = &self;
        let mut encoder =
            Encoder { model, layers, statistics, to: options.to, cpu: *cpu, rounded: HashMap::new() };
        let all = (0..layers.layers.len()).collect_vec();
        let (mut result, mut in_float, mut measurement) = (encoder.write(&all, watch)?, Vec::new(), None);
        if !samples.is_empty() {
            watch("measuring", 0, None)?;
            let reference = Reference::new(model, layers, &self.floats, [&samples, &kept], &options.session)?;
            let mut outcome = reference.compare(&result, usize::MAX)?;
            if !self.accepts(&outcome) {
                (result, outcome, in_float) = self.search(&mut encoder, &reference, watch)?;
            }
            drop((encoder, reference));
            let (Outcome { error, output, same_best_class, .. }, samples_used) = (outcome, samples.len());
            let speed = measure::speed([model, &result], &samples, &options.session)?;
            measurement =
                Some(Measurement { on, samples: samples_used, error, output, same_best_class, speed });
        }
        let bytes = |model: &Model| {
            model
                .all_graphs()
                .flat_map(|graph| graph.weights())
                .map(|stored| stored.weight.byte_count() as u64)
                .sum()
        };
        let report = QuantizeReport {
            to: options.to,
            layers: all.len() - in_float.len(),
            float_layers: in_float.iter().map(|&layer| layers.layers[layer].label.clone()).unique().collect(),
            calibration_samples: self.calibrated,
            original_bytes: bytes(model),
            bytes: bytes(&result),
            measurement,
        };
        Ok((ModelData::new(result), report))
    }

    fn bound(&self) -> f64 {
        // Random inputs are unlike those that a model was trained on, and overstate its error.
        let slack = if self.calibrated == 0 { 2.0 } else { 1.0 };
        self.options.max_error.unwrap_or(slack * self.options.to.ruinous_error())
    }

    fn accepts(&self, outcome: &Outcome) -> bool {
        self.bound() >= if self.options.max_error.is_some() { outcome.upper_bound } else { outcome.error }
    }

    /// Ranks the layers by the error that each causes alone, and bisects for the fewest to leave in float.
    fn search(
        &self,
        encoder: &mut Encoder,
        reference: &Reference,
        watch: Watch,
    ) -> Result<(Model, Outcome, Vec<usize>)> {
        let (count, mut errors) = (self.layers.layers.len(), Vec::new());
        let mut attempt = |chosen: &[usize], samples: usize, stage, done, total| {
            let model = encoder.write(chosen, &mut |_, _, _| watch(stage, done, total))?;
            reference.compare(&model, samples).map(|outcome| (model, outcome))
        };
        for layer in 0..count {
            errors.push(attempt(&[layer], PROBES, "ranking layers", layer, Some(count))?.1.error);
        }
        let ranked = (0..count).sorted_by(|&a, &b| errors[b].total_cmp(&errors[a])).collect_vec();
        // With `failing` layers in float the error is too large, and with `passing` it is not.
        let (mut failing, mut passing, mut best, mut least) = (0, count, None, errors[ranked[count - 1]]);
        for done in 0.. {
            if passing - failing <= 1 {
                break;
            }
            let middle = failing.midpoint(passing);
            let chosen = ranked[middle..].iter().copied().sorted().collect_vec();
            match attempt(&chosen, usize::MAX, "choosing layers", done, Some(count.ilog2() as usize + 1))? {
                (model, outcome) if self.accepts(&outcome) => {
                    (passing, best) = (middle, Some((model, outcome)))
                }
                (_, outcome) => (failing, least) = (middle, outcome.upper_bound),
            }
        }
        let Some((model, outcome)) = best else {
            let bound = self.bound();
            let error =
                err!(Unsupported, "no layer can be {} with an error of at most {bound}", self.options.to);
            return Err(error
                .with_detail(format!(
                    "the least sensitive, {}, gives up to {least:.2e} by itself",
                    self.layers.layers[ranked[count - 1]].label
                ))
                .with_hint("allow a greater error, give more data, or choose a wider type"));
        };
        Ok((model, outcome, ranked[..passing].to_vec()))
    }
}
