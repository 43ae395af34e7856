//! The samples that a model is calibrated and measured on.

use itertools::{Itertools, izip};
use sardonyx_graph::{Axis, ValueInfo};
use sardonyx_ops::operator::WeightKind;
use sardonyx_passes::quantize::Layers;
use sardonyx_tensor::{DType, Result, Tensor, Value, bail};

use crate::distance::Distance;
use crate::{Inputs, ModelData, Session};

/// The inputs of one run.
pub type Sample = Vec<(String, Value)>;

/// One sample in this many is held out, until there are this many.
const HELD_OUT_PERIOD: usize = 6;
const MAX_HELD_OUT: usize = 16;

/// A batch is cut into about this many samples, unless they would have more elements than this.
const PIECES: usize = 48;
const MAX_PIECE_ELEMENTS: usize = 1 << 18;

/// An error that names the first element of a sample that is `wrong`, if there is one.
pub fn find(sample: &Sample, what: &str, wrong: fn(f64) -> bool) -> Result<()> {
    for (name, value) in sample {
        let Value::Tensor(tensor) = value else { continue };
        if tensor.dtype().is_float()
            && let Some(at) = tensor.cast(DType::F64)?.as_slice::<f64>()?.iter().position(|&x| wrong(x))
        {
            let row = at / (tensor.len() / tensor.shape().first().unwrap_or(&1));
            let error =
                sardonyx_tensor::err!(Input, "input {name:?} has {what}, in row {row} (counting from 0)");
            return Err(error.with_hint("remove such rows from the data, or fill them in"));
        }
    }
    Ok(())
}

pub fn check(sample: &Sample) -> Result<()> {
    find(sample, "a NaN", f64::is_nan)?;
    let has_no_rows = |(_, value): &(String, Value)| {
        value.as_tensor().is_ok_and(|tensor| tensor.shape().first() == Some(&0))
    };
    if sample.iter().any(has_no_rows)
        && sample.iter().all(|entry| has_no_rows(entry) || entry.1.as_tensor().is_ok_and(|x| x.len() == 1))
    {
        bail!(Input, "it has no rows");
    }
    Ok(())
}

/// A sample whose inputs hold many rows.
pub struct Batch<'a> {
    sample: &'a Sample,
    /// Whether each input has the rows.
    has_rows: Vec<bool>,
    rows: usize,
    /// The rows that the model takes at a time, if that is fixed.
    pub fixed: Option<usize>,
}

impl<'a> Batch<'a> {
    /// `None` unless the inputs whose first axis is free, or longer than declared, agree on its size.
    pub fn of(model: &ModelData, sample: &'a Sample) -> Option<Self> {
        let first_axis = |(name, value): &(String, Value)| {
            let input = model.ir().graph.inputs.iter().find(|input| input.name == *name)?;
            let (size, fixed) =
                (*value.as_tensor().ok()?.shape().first()?, input.axes().first().and_then(Axis::fixed));
            fixed.is_none_or(|fixed| fixed > 0 && size > fixed).then_some((size, fixed))
        };
        let axes = sample.iter().map(first_axis).collect_vec();
        let (rows, fixed) =
            axes.iter().flatten().copied().all_equal_value().ok().filter(|&(rows, _)| rows > 1)?;
        Some(Self { sample, has_rows: axes.iter().map(Option::is_some).collect(), rows, fixed })
    }

    fn rows(&self, first: usize, count: usize) -> Result<Sample> {
        let part = |((name, value), &has_rows): (&(String, Value), &bool)| {
            if !has_rows {
                return Ok((name.clone(), value.clone()));
            }
            let tensor = value.as_tensor()?;
            let shape = [&[count], &tensor.shape()[1..]].concat();
            Ok((name.clone(), tensor.window(first * (tensor.len() / self.rows), &shape)?.into()))
        };
        self.sample.iter().zip(&self.has_rows).map(part).collect()
    }

    /// Whether two rows give together what each gives alone, so that the first axis is a batch and not time.
    pub fn has_independent_rows(&self, session: &Session) -> bool {
        let run = |first, count| {
            let values = session.run(self.rows(first, count).ok()?).ok()?.into_values();
            let tensors = values.iter().filter_map(|value| value.as_tensor().ok());
            Some(tensors.filter(|tensor| tensor.dtype().is_float()).take(1).cloned().collect_vec())
        };
        let (Some(both), Some(first), Some(second)) = (run(0, 2), run(0, 1), run(1, 1)) else { return false };
        let is_part = |both: &Tensor, one: &Tensor, index: usize| {
            let part = both.window(index * one.len(), one.shape());
            let distance = part.and_then(|part| Distance::between(one, &part));
            !one.is_empty() && both.len() == 2 * one.len() && distance.is_ok_and(|it| it.relative() < 1e-3)
        };
        izip!(&both, &first, &second)
            .all(|(both, first, second)| is_part(both, first, 0) && is_part(both, second, 1))
    }

    /// Cuts the rows into samples. With a fixed size, the last overlaps the one before it.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = Result<Sample>> {
        let tensors = self.sample.iter().filter_map(|(_, value)| value.as_tensor().ok());
        let most = MAX_PIECE_ELEMENTS / (tensors.map(Tensor::len).sum::<usize>() / self.rows).max(1);
        let size = self.fixed.unwrap_or((self.rows / PIECES).min(most).max(1));
        (0..self.rows).step_by(size).map(move |first| match self.fixed {
            Some(_) => self.rows(first.min(self.rows - size), size),
            None => self.rows(first, size.min(self.rows - first)),
        })
    }
}

/// Keeps a bounded, even share of a stream of samples away from calibration.
pub struct HeldOut {
    pub samples: Vec<Sample>,
    seen: usize,
    generator: fastrand::Rng,
}

impl HeldOut {
    pub fn new() -> Self {
        Self { samples: Vec::new(), seen: 0, generator: fastrand::Rng::with_seed(0) }
    }

    /// Gives back the sample, or one that it has displaced, for calibration.
    pub fn offer(&mut self, sample: Sample) -> Result<Option<Sample>> {
        self.seen += 1;
        if self.seen % HELD_OUT_PERIOD != 2 {
            return Ok(Some(sample));
        } else if self.samples.len() < MAX_HELD_OUT {
            self.samples.push(copied(&sample)?);
            return Ok(None);
        }
        Ok(Some(match self.samples.get_mut(self.generator.usize(..=self.seen / HELD_OUT_PERIOD)) {
            Some(kept) => std::mem::replace(kept, copied(&sample)?),
            None => sample,
        }))
    }
}

/// A copy that does not keep a whole batch alive, or change when a caller reuses its buffers.
pub fn copied(sample: &Sample) -> Result<Sample> {
    let own = |value: &Value| {
        if let Value::Tensor(tensor) = value { tensor.copied().map(Value::from) } else { Ok(value.clone()) }
    };
    sample.iter().map(|(name, value)| Ok((name.clone(), own(value)?))).collect()
}

/// Seeded samples that the model runs on, if any can be found. A text model gets any of its tokens, and an empty cache.
pub fn random(model: &ModelData, layers: &Layers, session: &Session) -> Vec<Sample> {
    let vocabulary = |input: &str| {
        let table = layers
            .layers
            .iter()
            .position(|layer| layer.usage.kind == WeightKind::Table && layer.data == input);
        table.map(|layer| layers.weights_of(layer).channels() as i64)
    };
    let ports = model.ir().graph.required_inputs().collect_vec();
    let takes_tokens = ports.iter().any(|port| vocabulary(&port.name).is_some());
    let sample = |size: usize, cached: usize, seed: u64| -> Result<Sample> {
        let (mut inputs, mut generator) = (Inputs::new(model), fastrand::Rng::with_seed(seed));
        let is_cache = |port: &ValueInfo| takes_tokens && port.axes().len() >= 4;
        // A later size of an axis replaces an earlier one.
        for port in ports.iter().sorted_by_key(|port| !is_cache(port)) {
            let size = if is_cache(port) { cached } else { size };
            port.axes()
                .iter()
                .skip(1)
                .filter_map(Axis::name)
                .try_for_each(|name| inputs.set_dim(name, size))?;
        }
        inputs.fill_random(seed)?;
        let mut sample: Sample =
            inputs.iter().map(|(name, value)| (name.to_owned(), value.clone())).collect();
        for (name, value) in &mut sample {
            let range = vocabulary(name)
                .map(|size| 0..size)
                .or((takes_tokens && name.contains("mask")).then_some(1..2));
            if let (Value::Tensor(tensor), Some(range)) = (value, range) {
                let numbers = (0..tensor.len()).map(|_| generator.i64(range.clone())).collect();
                *tensor = Tensor::new(tensor.shape(), numbers)?.cast(tensor.dtype())?;
            }
        }
        session.run(sample.iter().cloned()).map(|_| sample)
    };
    let samples = |(size, cached)| (0..4).map(|seed| sample(size, cached, seed)).try_collect().ok();
    [(64, 0), (64, 64), (1, 1), (1024, 0)].into_iter().find_map(samples).unwrap_or_default()
}
