//! Measures a quantised model against its original.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use sardonyx_graph::{Model, Node};
use sardonyx_passes::quantize::Layers;
use sardonyx_tensor::{DType, Result, Tensor, Value, err};

use super::samples::Sample;
use crate::distance::Distance;
use crate::{ModelData, Session, SessionOptions};

/// Timing goes on for about this long.
const TIMING: Duration = Duration::from_millis(400);

/// The original's results on some samples.
pub struct Reference<'a> {
    /// Those that the error is reported on, and others on which its bound must hold too.
    samples: [&'a [Sample]; 2],
    names: Vec<String>,
    options: SessionOptions,
    results: Vec<Vec<Value>>,
}

/// The error of the worst output.
#[derive(Clone, Default)]
pub struct Outcome {
    pub error: f64,
    /// The error plus two standard errors, which other samples are unlikely to pass.
    pub upper_bound: f64,
    pub output: String,
    pub same_best_class: Option<f64>,
}

impl<'a> Reference<'a> {
    pub fn new(
        model: &Model,
        layers: &Layers,
        floats: &[String],
        samples: [&'a [Sample]; 2],
        options: &SessionOptions,
    ) -> Result<Self> {
        let names = measured_values(model, layers, floats);
        let mut reference =
            Self { samples, options: options.clone().outputs(&names), names, results: Vec::new() };
        reference.results = reference.run(model, usize::MAX)?;
        if reference.results.iter().take(samples[0].len()).flatten().all(is_empty) {
            let error =
                err!(Input, "the model's results on the samples are empty, so its error cannot be measured");
            return Err(error.with_hint("give samples like those that the model will see"));
        }
        Ok(reference)
    }

    fn run(&self, model: &Model, count: usize) -> Result<Vec<Vec<Value>>> {
        let session = Session::with_options(&ModelData::new(model.clone()), &self.options)?;
        self.samples
            .into_iter()
            .flatten()
            .take(count)
            .map(|sample| Ok(session.run(sample.iter().cloned())?.into_values()))
            .collect()
    }

    /// Compares a model on at most `count` of the samples.
    pub fn compare(&self, model: &Model, count: usize) -> Result<Outcome> {
        let (results, mut worst) = (self.run(model, count)?, None::<Outcome>);
        let pairs = |output: usize| {
            self.results.iter().zip(&results).map(move |(wanted, got)| (&wanted[output], &got[output]))
        };
        for (output, name) in self.names.iter().enumerate() {
            let summary = |count: usize| -> Result<[f64; 2]> {
                let filled =
                    pairs(output).take(count).filter(|(wanted, got)| !is_empty(wanted) || !is_empty(got));
                Ok(mean_and_bound(
                    &filled.map(|(wanted, got)| distance(wanted, got)).collect::<Result<Vec<_>>>()?,
                ))
            };
            let [error, upper_bound] = summary(self.samples[0].len())?;
            let upper_bound = upper_bound.max(summary(usize::MAX)?[1]);
            let upper_bound = upper_bound.max(worst.as_ref().map_or(0.0, |worst| worst.upper_bound));
            worst = Some(match worst.filter(|worst| worst.error >= error) {
                Some(worst) => Outcome { upper_bound, ..worst },
                None => Outcome { error, upper_bound, output: name.clone(), same_best_class: None },
            });
        }
        let same_best_class = self.names.first().and_then(|name| {
            let rows = pairs(0).take(self.samples[0].len()).map(|(wanted, got)| {
                Some(best_classes(name, wanted)?.into_iter().zip(best_classes(name, got)?))
            });
            let same = rows
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .flatten()
                .map(|(wanted, got)| wanted == got)
                .collect_vec();
            (!same.is_empty()).then(|| same.iter().filter(|&&same| same).count() as f64 / same.len() as f64)
        });
        Ok(Outcome { same_best_class, ..worst.unwrap_or_default() })
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_tensor().is_ok_and(Tensor::is_empty)
}

/// The mean relative error, and that plus two standard errors.
fn mean_and_bound(distances: &[Distance]) -> [f64; 2] {
    let count = distances.len().max(1) as f64;
    // An output that is nearly zero in some sample would otherwise decide the mean.
    let floor = distances.iter().map(|each| each.norm).sum::<f64>() / count / 10.0;
    let errors = distances.iter().map(|each| Distance { norm: each.norm.max(floor), ..*each }.relative());
    let mean = errors.clone().sum::<f64>() / count;
    let variance = errors.map(|each| (each - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
    [mean, if mean.is_finite() { mean + 2.0 * (variance / count).sqrt() } else { f64::INFINITY }]
}

/// Scores are masked by adding a large negative number, which would make any error look small. This is the distance
/// without such scores.
fn unmasked_distance(wanted: &Tensor, got: &Tensor) -> Result<Distance> {
    const MASK: f64 = -9e3;
    let (wide, other) = (wanted.cast(DType::F64)?, got.cast(DType::F64)?);
    let (exact, other) = (wide.as_slice::<f64>()?, other.as_slice::<f64>()?);
    let usual = exact.iter().filter(|&&x| x > MASK).map(|x| x.abs()).reduce(f64::max);
    let Some(usual) = usual.filter(|_| wanted.shape() == got.shape()) else {
        return Distance::between(wanted, got);
    };
    let is_masked = |&(&a, &b): &(&f64, &f64)| a < MASK.min(-100.0 * usual) && (b / a - 1.0).abs() < 1e-2;
    let (exact, other): (Vec<f64>, Vec<f64>) =
        exact.iter().zip(other).filter(|pair| !is_masked(pair)).unzip();
    Distance::between(&Tensor::vector(exact), &Tensor::vector(other))
}

/// The first model's time over the second's: the median over runs in turn.
pub fn speed(models: [&Model; 2], samples: &[Sample], options: &SessionOptions) -> Result<f64> {
    let [before, after] = models.map(|model| Session::with_options(&ModelData::new(model.clone()), options));
    let (sessions, mut ratios) = ([before?, after?], Vec::new());
    let time = |side: usize, sample: &Sample| {
        let start = Instant::now();
        sessions[side].run(sample.iter().cloned()).map(|_| start.elapsed().as_secs_f64())
    };
    samples.iter().take(1).try_for_each(|sample| time(0, sample).and(time(1, sample)).map(drop))?;
    let start = Instant::now();
    for sample in samples.iter().cycle().take(1000) {
        ratios.push(time(0, sample)? / time(1, sample)?.max(1e-9));
        if ratios.len() >= 3 && start.elapsed() > TIMING {
            break;
        }
    }
    ratios.sort_by(f64::total_cmp);
    Ok(ratios.get(ratios.len() / 2).map_or(1.0, |&median| median))
}

/// The model's outputs. One that is selected by rank or threshold, such as a label or a detector's boxes, jumps with the
/// least change. If no layer follows the selection, the floats that it selects from are measured in its place.
fn measured_values(model: &Model, layers: &Layers, floats: &[String]) -> Vec<String> {
    let floats: HashSet<&str> = floats.iter().map(String::as_str).collect();
    let outputs: HashSet<&str> = layers.layers.iter().map(|layer| &*layer.output).collect();
    let has_layer = |node: &Node| {
        Node::walk(std::slice::from_ref(node))
            .flat_map(Node::named_outputs)
            .any(|name| outputs.contains(name))
    };
    let (mut affected, mut before_layer, mut selected) = (HashSet::new(), HashSet::new(), HashSet::new());
    for node in model.graph.nodes.iter().rev() {
        if has_layer(node) || node.named_outputs().any(|name| before_layer.contains(name)) {
            before_layer.extend(node.used_names());
        }
    }
    let mut sources = Vec::new();
    for node in model.graph.nodes.iter().filter(|node| !node.is("Shape") && !node.is("Size")) {
        let inputs =
            node.used_names().filter(|name| affected.contains(name) && floats.contains(name)).collect_vec();
        let selects = !inputs.is_empty()
            && !has_layer(node)
            && node.named_outputs().any(|name| !floats.contains(name))
            && !node.named_outputs().any(|name| before_layer.contains(name));
        if selects || node.used_names().any(|name| selected.contains(name)) {
            sources.extend(inputs.into_iter().filter(|name| !selected.contains(name)));
            selected.extend(node.named_outputs());
        } else if has_layer(node) || node.used_names().any(|name| affected.contains(name)) {
            affected.extend(node.named_outputs());
        }
    }
    let plain =
        model.graph.outputs.iter().map(|output| &*output.name).filter(|name| !selected.contains(name));
    plain.chain(sources).unique().map(String::from).collect()
}

/// For anything but floats, the gap is the share of the elements that differ.
fn distance(wanted: &Value, got: &Value) -> Result<Distance> {
    let share = match (wanted, got) {
        (Value::Tensor(wanted), Value::Tensor(got)) if wanted.dtype().is_float() => {
            return unmasked_distance(wanted, got);
        }
        (Value::Tensor(wanted), Value::Tensor(got)) if wanted.shape() == got.shape() => {
            let texts = [wanted.cast(DType::String)?, got.cast(DType::String)?];
            let differing = texts[0]
                .as_strings()?
                .iter()
                .zip(texts[1].as_strings()?)
                .filter(|(wanted, got)| wanted != got);
            differing.count() as f64 / wanted.len().max(1) as f64
        }
        (Value::Sequence(wanted), Value::Sequence(got)) if wanted.items().len() == got.items().len() => {
            let each: Vec<Distance> = wanted
                .items()
                .iter()
                .zip(got.items())
                .map(|(wanted, got)| distance(wanted, got))
                .try_collect()?;
            let norm =
                |part: fn(&Distance) -> f64| each.iter().map(|each| part(each).powi(2)).sum::<f64>().sqrt();
            return Ok(Distance { gap: norm(|each| each.gap), norm: norm(|each| each.norm) });
        }
        _ => f64::from(wanted != got),
    };
    Ok(Distance { gap: share, norm: 1.0 })
}

/// The position of the greatest element of each row, for a matrix or a value that is named as scores are.
fn best_classes(name: &str, value: &Value) -> Option<Vec<Option<usize>>> {
    let tensor: &Tensor = value.as_tensor().ok().filter(|tensor| tensor.dtype().is_float())?;
    let is_scores = tensor.rank() == 2
        || ["logit", "prob", "score"].iter().any(|word| name.to_lowercase().contains(word));
    let (classes, floats) =
        (*tensor.shape().last().filter(|&&classes| classes > 1 && is_scores)?, tensor.cast(DType::F32).ok()?);
    Some(
        floats
            .as_slice::<f32>()
            .ok()?
            .chunks(classes)
            .map(|row| row.iter().position_max_by(|a, b| a.total_cmp(b)))
            .collect(),
    )
}
